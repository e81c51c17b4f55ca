"""Extract a model from a ZIP file that may come from anyone."""

import shutil
import zipfile
from pathlib import Path, PurePosixPath

from data_tat.atomic_io import translate_space_errors
from data_tat.errors import InputError, translate_read_errors
from essay_tat.checkpoints.manifest import BUILT_IN_FILES, CONFIG_FILE, MODEL_FILES, PEFT_CONFIG_FILE
from hub_tat import WEIGHTS_FILE

EXTRACTED_FILES = frozenset({*BUILT_IN_FILES, *MODEL_FILES, PEFT_CONFIG_FILE})  # loading rejects the last one
MAX_FILE_BYTES = 64 << 20
MAX_WEIGHTS_BYTES = 4 << 30
MAX_WEIGHTS_COMPRESSION_RATIO = 4  # above `MAX_FILE_BYTES`; real weights barely compress


def extract_model_archive(archive_path: Path, directory: Path, archive_name: str) -> None:
    """Extract a model's JSON and safetensors files, and no code. No path in the archive determines where a file goes.

    Args:
        archive_path: A ZIP file with one model in either format, at its root or in a directory.
        directory: An empty directory, which receives owner-only files.
        archive_name: The archive's name in error messages.

    Raises:
        InputError: If the archive is damaged, does not hold exactly one model, or has a file that is too large.
    """
    with translate_read_errors(archive_name, "a ZIP file of a model"), zipfile.ZipFile(archive_path) as archive:
        entries = {PurePosixPath(info.filename.replace("\\", "/")): info for info in archive.infolist()}
        roots = [path.parent for path in entries if path.name == CONFIG_FILE]
        if len(roots) != 1:
            raise InputError(f"{archive_name} must hold one model, and it has {len(roots)} files named {CONFIG_FILE}.")
        for name in sorted(EXTRACTED_FILES):
            if info := entries.get(roots[0] / name):
                _validate_entry(info, name, archive_name)
                (path := directory / name).touch(mode=0o600)
                # zipfile stops at the size that the entry declares.
                with translate_space_errors(directory), archive.open(info) as source, path.open("wb") as destination:
                    shutil.copyfileobj(source, destination)


def _validate_entry(info: zipfile.ZipInfo, name: str, archive_name: str) -> None:
    if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # others have no bound on memory
        raise InputError(f"{archive_name}: {name} has an unsupported compression method. Use Deflate or none.")
    max_bytes = MAX_FILE_BYTES
    if name == WEIGHTS_FILE:
        max_bytes = max(max_bytes, min(MAX_WEIGHTS_COMPRESSION_RATIO * info.compress_size, MAX_WEIGHTS_BYTES))
    if info.file_size > max_bytes:
        raise InputError(f"{archive_name}: {name} expands to {info.file_size:,} bytes, and the limit is {max_bytes:,}.")
