"""Choosing a device."""

import pytest
import torch

import essay_tat
from data_tat.errors import InputError
from pipeline_tat import EssayScoringPipeline


@pytest.fixture
def unusable_gpu(monkeypatch):
    """Make torch report a GPU on which every operation fails, as it does for a card that is too old for its build."""
    create_ones = torch.ones

    def create_ones_on_cpu_only(*size, device=None, **options):
        if torch.device(device or "cpu").type == "cuda":
            raise RuntimeError("CUDA error: no kernel image is available for execution on the device\nMore text.")
        return create_ones(*size, device=device, **options)

    monkeypatch.setattr(torch, "ones", create_ones_on_cpu_only)
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda *_, **__: torch.device("cuda"))
    for module in (torch.accelerator, torch.cuda):
        monkeypatch.setattr(module, "is_available", lambda: True)
        monkeypatch.setattr(module, "device_count", lambda: 1)


def test_unusable_gpu_is_never_the_default(checkpoint, unusable_gpu, caplog):
    scorer = essay_tat.load(checkpoint)
    assert scorer.device == EssayScoringPipeline(scorer.model, scorer.tokenizer).device == torch.device("cpu")
    assert "cuda:0 is not used" in caplog.text
    assert scorer("We waited for the bus.")["scores"]
    with pytest.raises(InputError, match=r"'cuda': CUDA error: no kernel image is available .* device\. Use"):
        essay_tat.load(checkpoint, device="cuda")


@pytest.mark.parametrize(
    ("device", "message"), [("gpu", "Unknown device 'gpu'"), ("meta", "cannot compute"), ("cuda:99", "cannot compute")]
)
@pytest.mark.parametrize("command", ["score", "explain", "feedback", "select", "evaluate", "train", "crossval", "app"])
def test_every_command_rejects_an_invalid_device(tat, checkpoint, marks_csv, tmp_path, command, device, message):
    training_arguments = "--data", marks_csv, "--traits", "Ideas", "--output", tmp_path / "model"
    arguments = {
        "select": (marks_csv, "--count", 3, "--output", tmp_path / "sheet.csv"),
        "evaluate": ("--model", checkpoint, "--data", marks_csv, "--output", tmp_path / "report.json"),
        "train": training_arguments,
        "crossval": training_arguments,
        "app": ("--data-dir", tmp_path),
    }
    result = tat(command, *arguments.get(command, [marks_csv]), "--device", device)
    assert (result.status, message in result.err, "--device auto" in result.err) == (2, True, True)


@pytest.mark.parametrize("function", [essay_tat.explain, essay_tat.feedback])
def test_device_is_an_error_with_a_loaded_model(scorer, function):
    with pytest.raises(InputError, match="already loaded"):
        function("We waited.", scorer, device="cpu")
