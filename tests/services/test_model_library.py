"""Models that are imported from ZIP files, and assignments that are scored with them."""

import json
import stat
import zipfile

import pytest
import torch
from assignment_helpers import CLASS_ROWS, RUBRIC, create_class, wait_until_idle

from data_tat.errors import InputError
from essay_tat.checkpoints import archives
from essay_tat.services.errors import NotFoundError
from essay_tat.services.models import ModelRuntime

TEXT = CLASS_ROWS[0]["essay"]


def write_archive(path, directory, replacements=(), compression=zipfile.ZIP_STORED):
    """Archive the files of `directory` under "tiny/". `replacements` adds or replaces entries, and None removes one."""
    entries = {f"tiny/{file.name}": file.read_bytes() for file in directory.iterdir()} | dict(replacements)
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, content in entries.items():
            if content is not None:
                archive.writestr(name, content)
    return path


def test_full_checkpoint_is_imported_once_without_its_code_or_foreign_paths(service, checkpoint, scorer, tmp_path):
    replacements = {"tiny/modeling_tat.py": "raise SystemExit", "../escaped.json": "{}", "tiny/../../out.json": "{}"}
    path = write_archive(tmp_path / "tiny.zip", checkpoint, replacements)
    info = service.models.import_archive(path, "tiny.zip")
    assert service.models.import_archive(path, "again.zip") == info == service.models.list_models()[-1]
    assert (info.name, info.is_imported) == ("tiny", True)
    paths = list(service.data_directory.rglob("*"))
    assert {path.suffix for path in paths if path.is_file()} == {".json", ".safetensors", ".sqlite3"}
    assert not [*tmp_path.rglob("escaped.json"), *tmp_path.rglob("out.json")]
    assert not any(stat.S_IMODE(path.stat().st_mode) & 0o077 for path in [service.data_directory, *paths])

    assert service.models.load_scorer(info.id)(TEXT) == scorer(TEXT)
    service.delete_model(info.id)
    assert [model.id for model in service.models.list_models()] == ["general", "asap7", "asap8"]


def test_cached_model_is_on_the_device_before_another_shares_its_encoder(checkpoint):
    runtime = ModelRuntime()
    runtime.device = torch.device("meta")
    assert all(tensor.is_meta for tensor in runtime.load_checkpoint(checkpoint).model.state_dict().values())


def test_invalid_archive_is_refused_by_its_name_and_leaves_nothing(
    service, checkpoint, tiny_model_directories, tmp_path
):
    general_directory = tiny_model_directories[1]
    config = json.loads((checkpoint / "config.json").read_text())
    cases = [
        (checkpoint, {"tiny/config.json": None}, "one model"),
        (checkpoint, {"other/config.json": "{}"}, "one model"),
        (checkpoint, {"tiny/model.safetensors": None}, "no model.safetensors"),
        (checkpoint, {"tiny/model.safetensors": "damaged"}, "weights"),
        (checkpoint, {"tiny/adapter_config.json": "{}"}, "PEFT"),
        (checkpoint, {"tiny/config.json": json.dumps(config | {"format_version": 99})}, "Upgrade"),
        (general_directory, {"tiny/config.json": json.dumps(config)}, "match its config"),
    ]
    for directory, replacements, cause in cases:
        with pytest.raises(InputError, match=rf"^mine\.zip.*{cause}"):
            service.models.import_archive(write_archive(tmp_path / "upload", directory, replacements), "mine.zip")
    with pytest.raises(InputError, match=r"^mine\.zip is damaged"):
        service.models.import_archive(checkpoint / "config.json", "mine.zip")
    assert not list((service.data_directory / "imported-models").iterdir())


def test_archive_that_expands_too_far_is_refused(service, checkpoint, tmp_path, monkeypatch):
    monkeypatch.setattr(archives, "MAX_FILE_BYTES", 1 << 20)
    replacements = {"tiny/model.safetensors": bytes(2 << 20)}
    for compression, cause in ((zipfile.ZIP_DEFLATED, "the limit is"), (zipfile.ZIP_LZMA, "compression method")):
        with pytest.raises(InputError, match=cause):
            path = write_archive(tmp_path / "upload", checkpoint, replacements, compression)
            service.models.import_archive(path, "mine.zip")


def test_saved_model_scores_another_class_without_being_refitted(service, checkpoint):
    info = service.save_model(create_class(service, columns=None))
    assignment_id = create_class(service, CLASS_ROWS[:4], rubric=None, model=info.id)
    view = service.get_assignment(assignment_id)
    assert (view.info.rubric, view.requested_ids, view.can_export_model) == (RUBRIC, [], False)
    for essay in view.essays[1:]:
        service.edits.set_label(assignment_id, essay.id, "Ideas", 1)
    expected_score = service.models.load_scorer(info.id)(TEXT)["scores"]["Ideas"]["score"]
    assert service.get_assignment(assignment_id).essays[0].scores["Ideas"].value == expected_score
    with pytest.raises(InputError, match="Year 8"):
        service.delete_model(info.id)
    with pytest.raises(InputError, match="Ideas 1 for 001"):
        service.set_model(assignment_id, "general")
    with pytest.raises(NotFoundError):
        service.set_model(assignment_id, str(checkpoint))
    service.set_model(assignment_id, None)
    wait_until_idle(service)
    assert service.get_assignment(assignment_id).can_export_model
