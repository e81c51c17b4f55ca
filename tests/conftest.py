"""Fixtures that every test may use. Tests run offline, and never touch the user's Hugging Face cache."""

import os
import tempfile
from types import SimpleNamespace

import pytest
from hypothesis import settings

HF_HOME = tempfile.TemporaryDirectory(prefix="essay-tat-tests-")
for name in ("HF_HUB_CACHE", "HF_DATASETS_CACHE", "HF_MODULES_CACHE"):
    os.environ.pop(name, None)
os.environ.update(HF_HOME=HF_HOME.name, HF_HUB_OFFLINE="1", OMP_NUM_THREADS="1")  # threads only slow tiny models
settings.register_profile("quick", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def encoder(tmp_path_factory):
    import tiny

    return tiny.write_encoder(tmp_path_factory.mktemp("encoder"))


@pytest.fixture(scope="session")
def marks_csv(tmp_path_factory):
    """120 rows of id, essay, Ideas and Grammar."""
    import tiny

    return tiny.write_csv(tmp_path_factory.mktemp("marks") / "marks.csv", tiny.generate_labeled_rows(120))


@pytest.fixture(scope="session")
def checkpoint(tmp_path_factory, encoder, marks_csv):
    """The directory of a model named "tiny", trained on `marks_csv`, with the traits Total, Ideas and Grammar."""
    import tiny

    import essay_tat

    directory = tmp_path_factory.mktemp("model")
    (directory / "rubric.yaml").write_text(tiny.RUBRIC)
    marks = essay_tat.load_marks(marks_csv, rubric=directory / "rubric.yaml")
    essay_tat.train(marks, directory / "tiny", essay_tat.Settings(encoder=str(encoder)))
    return directory / "tiny"


@pytest.fixture(scope="session")
def any_prompt_checkpoint(tmp_path_factory, checkpoint):
    """A copy of `checkpoint` named "any-prompt", with a `reference_length` of 50, a strong length term and no topic."""
    import torch

    from essay_tat.checkpoints.loading import Checkpoint
    from essay_tat.checkpoints.saving import save_checkpoint

    loaded_checkpoint = Checkpoint.load(checkpoint)
    model = loaded_checkpoint.model
    model.config.model_name, model.config.reference_length, model.config.flags["topic"] = "any-prompt", 50, None
    model.head.set_length_term(torch.tensor([[0.5, 0.05]]).expand(3, -1), torch.full([3], 2.5))
    model.record_evaluated_revision()  # so that saving keeps the verdict and the margins
    save_checkpoint(loaded_checkpoint, directory := tmp_path_factory.mktemp("model") / "any-prompt")
    return directory


@pytest.fixture(scope="session")
def any_prompt_built_in(tmp_path_factory, any_prompt_checkpoint):
    """`any_prompt_checkpoint` in the format of a built-in model, whose pinned encoder would be `encoder`."""
    from essay_tat.checkpoints.loading import Checkpoint
    from essay_tat.checkpoints.saving import save_built_in

    save_built_in(Checkpoint.load(any_prompt_checkpoint), directory := tmp_path_factory.mktemp("built-in") / "model")
    return directory


@pytest.fixture(scope="session")
def scorer(checkpoint):
    import essay_tat

    return essay_tat.load(checkpoint)


@pytest.fixture(scope="session")
def silent_tagger_directory(tmp_path_factory):
    """The files of an error tagger for `encoder` that finds nothing."""
    from essay_tat.feedback_generation.errors.edits import EDIT_INDICES, KEEP
    from essay_tat.feedback_generation.errors.tagger import ErrorTagger

    tagger = ErrorTagger(hidden_size=32, width=4).requires_grad_(False)
    tagger.edit_output.bias[EDIT_INDICES[KEEP]] = 100
    tagger.save(directory := tmp_path_factory.mktemp("tagger") / "tagger", "")
    return directory


@pytest.fixture
def error_detector(monkeypatch, encoder, silent_tagger_directory):
    """Make `ErrorDetector.load` work offline, and return its result. Only the dictionary and the rules find errors."""
    from essay_tat.feedback_generation.errors import detector, encoding

    monkeypatch.setattr(encoding, "download_encoder", lambda: encoder)
    monkeypatch.setattr(detector, "TAGGER_DIRECTORY", silent_tagger_directory)
    return detector.ErrorDetector.load()


@pytest.fixture(scope="session")
def tiny_model_directories(tmp_path_factory, encoder, silent_tagger_directory):
    """The arguments of `tiny_built_ins.redirect_models`, after its `monkeypatch`."""
    import tiny_built_ins

    return encoder, tiny_built_ins.write_general(tmp_path_factory.mktemp("built-in"), encoder), silent_tagger_directory


@pytest.fixture
def tiny_models(monkeypatch, tiny_model_directories):
    """Make `general` and the feedback work offline, on the tiny encoder."""
    import tiny_built_ins

    tiny_built_ins.redirect_models(monkeypatch, *tiny_model_directories)


@pytest.fixture
def enable_onednn(monkeypatch):
    """Enable the oneDNN kernels on any x86 CPU. They are correct on all of them, but faster only with AVX-512."""
    import torch

    monkeypatch.setattr("onednn_tat.has_avx512", lambda: torch.backends.cpu.get_cpu_capability().startswith("AVX"))


@pytest.fixture
def require_onednn(enable_onednn):
    """A function that skips the test if the oneDNN kernels cannot run in the given dtype."""
    import torch

    from onednn_tat import is_onednn_available

    def skip_if_unavailable(dtype):
        is_available = is_onednn_available(torch.device("cpu"), dtype)
        if dtype == torch.float32 and torch.backends.cpu.get_cpu_capability().startswith("AVX"):
            assert is_available, "The probe of torch's private oneDNN operators failed."
        if not is_available:
            pytest.skip(f"This CPU has no oneDNN kernels for {dtype}.")

    return skip_if_unavailable


@pytest.fixture
def two_threads():
    import torch

    torch.set_num_threads(2)
    yield
    torch.set_num_threads(1)


@pytest.fixture
def tat(capsys):
    """Run a command in this process. The result has `status`, `out` and `err`."""
    from essay_tat.cli import main

    def run(*arguments):
        capsys.readouterr()
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as error:
            status = error.code
        out, err = capsys.readouterr()
        return SimpleNamespace(status=status, out=out, err=err)

    return run
