"""Virtual environments for the tests marked `installs`. uv links packages from its cache, so torch is unpacked once."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
UV_COMMAND = (sys.executable, "-m", "uv", "--quiet")


def create_environment(directory, *requirements):
    """Create an environment with the current Python and the project's constraints, and return its interpreter."""
    python = create_empty_environment(directory, sys.executable)
    install_packages(python, "--constraint", ROOT / "constraints.txt", *requirements)
    return python


def create_empty_environment(directory, python_request):
    """Return the interpreter of a new environment. `python_request` is a path, or a version for uv to resolve."""
    subprocess.run([*UV_COMMAND, "venv", "--no-project", "--python", python_request, directory], check=True)
    return directory / "bin" / "python"


def install_packages(python, *arguments):
    find_links = [f"--find-links={location}" for location in os.environ.get("PIP_FIND_LINKS", "").split()]
    command = [*UV_COMMAND, "pip", "install", "--python", python, *find_links, *arguments]
    subprocess.run(command, cwd=python.parents[2], check=True)


def run_pip(*arguments, python=None):
    options = ["--python", python] if python else []
    subprocess.run([sys.executable, "-m", "pip", *options, "--quiet", *arguments], check=True)
