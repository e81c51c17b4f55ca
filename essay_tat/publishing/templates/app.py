"""Serve the essay-tat app for the model in this Space."""

import sys
import tempfile
import zipfile
from pathlib import Path

SPACE_DIRECTORY = Path(__file__).resolve().parent

# The image installs requirements.txt before it copies the other files, so that a new push reuses that layer.
with tempfile.TemporaryDirectory(prefix="essay-tat-code-") as code_directory:
    (wheel_path,) = SPACE_DIRECTORY.glob("essay_tat-*.whl")
    with zipfile.ZipFile(wheel_path) as archive:
        archive.extractall(code_directory)
    sys.path.insert(0, code_directory)

    from essay_tat.app import serve_space

    serve_space(str(SPACE_DIRECTORY / "model"))
