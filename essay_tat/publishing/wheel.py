"""Build a wheel from the installed essay-tat, for which there may be no source tree."""

import hashlib
import zipfile
from base64 import urlsafe_b64encode
from importlib.metadata import distribution
from pathlib import Path

from data_tat.extras import DISTRIBUTION
from essay_tat.checkpoints.manifest import (
    BUILT_IN_DIRECTORIES,
    BUILT_IN_FILES,
    REMOTE_CODE_FILES,
    TAGGER_DIRECTORY,
    TAGGER_FILES,
)
from essay_tat.resources import DISCOURSE_MODEL_PATHS, SAMPLE_PATHS, TEXTS_DIRECTORY

PROJECT_ROOT = Path(__file__).parents[2]  # the clone, or site-packages
PACKAGE_NAMES = ("data_tat", "datasets_asap", "essay_tat", "evaluate_tat")
# An allowlist, because a clone's package directories may also contain a user's files.
TEMPLATE_PATTERNS = ("*.css", "*.html", "*.js", "*.md", "Dockerfile")
PACKAGE_FILE_PATTERNS = ("**/*.py", "py.typed", *(f"*/templates/{pattern}" for pattern in TEMPLATE_PATTERNS))
WHEEL_METADATA = "Wheel-Version: 1.0\nGenerator: essay-tat\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def write_wheel(output_directory: Path) -> Path:
    """Write a reproducible wheel of the installed package.

    Args:
        output_directory: An existing directory.

    Returns:
        The wheel's path.
    """
    contents = {path.relative_to(PROJECT_ROOT).as_posix(): path.read_bytes() for path in _list_package_files()}
    installed_package = distribution(DISTRIBUTION)
    stem = f"essay_tat-{installed_package.version}"
    dist_info_files = {  # an allowlist, because the files that an installer adds contain local paths
        "METADATA": installed_package.read_text("METADATA") or installed_package.read_text("PKG-INFO"),
        "entry_points.txt": installed_package.read_text("entry_points.txt"),
        "licenses/LICENSE": installed_package.read_text("licenses/LICENSE") or installed_package.read_text("LICENSE"),
        "WHEEL": WHEEL_METADATA,
    }
    contents |= {f"{stem}.dist-info/{name}": text.encode() for name, text in dist_info_files.items() if text}
    record_name = f"{stem}.dist-info/RECORD"
    record_lines = [f"{name},sha256={_compute_record_hash(data)},{len(data)}\n" for name, data in contents.items()]
    contents[record_name] = "".join([*record_lines, f"{record_name},,\n"]).encode()

    wheel_path = output_directory / f"{stem}-py3-none-any.whl"
    with zipfile.ZipFile(wheel_path, "w") as archive:
        for name, data in contents.items():
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)  # a bare ZipInfo has a fixed timestamp
    return wheel_path


def _list_package_files() -> list[Path]:
    """Return the sorted paths of the distribution's code and data files."""
    paths = [PROJECT_ROOT / name for name in REMOTE_CODE_FILES]
    for package_name in PACKAGE_NAMES:
        paths += [path for pattern in PACKAGE_FILE_PATTERNS for path in (PROJECT_ROOT / package_name).glob(pattern)]
    paths += [directory / name for directory in BUILT_IN_DIRECTORIES.values() for name in BUILT_IN_FILES]
    paths += [TAGGER_DIRECTORY / name for name in TAGGER_FILES]
    return sorted([*paths, *DISCOURSE_MODEL_PATHS, *SAMPLE_PATHS, *TEXTS_DIRECTORY.glob("*.txt")])


def _compute_record_hash(data: bytes) -> str:
    """Return the SHA-256 of `data` in unpadded URL-safe Base64, as a wheel's RECORD file requires."""
    return urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
