"""Write both checkpoint formats: a full checkpoint, and a built-in model's head and adapter."""

import io
import json
import zipfile
from pathlib import Path

from safetensors.torch import save_file

from data_tat.atomic_io import check_output_directory, write_directory_atomically
from data_tat.temporary_directories import create_private_directory
from essay_tat.checkpoints.loading import Checkpoint
from essay_tat.checkpoints.manifest import (
    ADAPTER_FILE,
    BUILT_IN_FILES,
    CARD_FILE,
    CHECKPOINT_FILES,
    CONFIG_FILE,
    FINGERPRINTS_FILE,
    HEAD_FILE,
)
from essay_tat.checkpoints.model_card import render_model_card
from essay_tat.library_logging import suppress_transformers_logging
from hub_tat import TOKENIZER_FILE, make_tokenizer_portable
from pipeline_tat import EssayScoringPipeline


def save_checkpoint(checkpoint: Checkpoint, path: str | Path, overwrite: bool = False) -> None:
    """Write a full checkpoint atomically. Loading it requires only torch and transformers.

    Args:
        checkpoint: The model to save. It is switched to evaluation mode to score the card's widget examples.
        path: The output directory.
        overwrite: Whether to replace a checkpoint that is already at `path`.

    Raises:
        InputError: If `path` is not writable, contains other files, or contains a checkpoint and `overwrite` is False.
    """
    with (
        write_directory_atomically(Path(path), CHECKPOINT_FILES, overwrite) as staging_directory,
        suppress_transformers_logging(),
    ):
        checkpoint.model.save_pretrained(staging_directory)
        checkpoint.tokenizer.save_pretrained(staging_directory)
        make_tokenizer_portable(staging_directory)
        save_fingerprints(checkpoint, staging_directory)
        model = checkpoint.model.eval()
        scorer = EssayScoringPipeline(model, checkpoint.tokenizer, device=model.device)
        card = render_model_card([scorer], Path(path).resolve().name)
        (staging_directory / CARD_FILE).write_text(card, encoding="utf-8")


def save_built_in(checkpoint: Checkpoint, directory: Path) -> None:
    """Write a built-in model atomically: its config, head, LoRA adapter and fingerprints, but no encoder weights.

    Args:
        checkpoint: A model that was just trained from the default encoder, so that `checkpoint.adapter` contains
            every change to the encoder's weights.
        directory: The output directory. A built-in model that is already there is replaced.

    Raises:
        InputError: If `directory` is not writable or contains other files.
    """
    with write_directory_atomically(directory, BUILT_IN_FILES, overwrite=True) as staging_directory:
        checkpoint.model.config.to_json_file(staging_directory / CONFIG_FILE)
        save_file(checkpoint.model.head.state_dict(), staging_directory / HEAD_FILE)
        save_file(checkpoint.adapter or {}, staging_directory / ADAPTER_FILE)
        save_fingerprints(checkpoint, staging_directory)


def build_model_archive(checkpoint: Checkpoint, directory_name: str) -> bytes:
    """Return a ZIP file of a model in the built-in format, with its tokenizer, which `Checkpoint.load` reads.

    Args:
        checkpoint: As for `save_built_in`.
        directory_name: The directory in the archive that holds the files.
    """
    buffer = io.BytesIO()
    with create_private_directory() as parent, zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        save_built_in(checkpoint, directory := parent / "model")
        checkpoint.tokenizer.backend_tokenizer.save(str(directory / TOKENIZER_FILE), pretty=False)
        for path in sorted(directory.iterdir()):
            # An entry without a timestamp makes the bytes depend only on the model.
            archive.writestr(zipfile.ZipInfo(f"{directory_name}/{path.name}"), path.read_bytes(), zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def save_fingerprints(checkpoint: Checkpoint, directory: Path) -> None:
    """Write the hashes of the training essays to `directory`, if `checkpoint` has them."""
    if checkpoint.fingerprints is not None:
        (directory / FINGERPRINTS_FILE).write_text(json.dumps(sorted(checkpoint.fingerprints)) + "\n", encoding="utf-8")


def export(model: str | Path, folder: str | Path, overwrite: bool = False) -> None:
    """Write any model as a full, self-contained checkpoint.

    Args:
        model: A built-in model's name, a checkpoint directory or a Hub id.
        folder: The output directory.
        overwrite: Whether to replace a checkpoint that is already in `folder`.

    Raises:
        InputError: If `model` cannot be loaded, or `folder` cannot be written or replaced.
    """
    check_output_directory(Path(folder), CHECKPOINT_FILES, overwrite)  # before a download that may take minutes
    save_checkpoint(Checkpoint.load(model), folder, overwrite)
