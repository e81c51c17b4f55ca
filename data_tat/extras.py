"""Checks for optional dependencies."""

from importlib.metadata import requires
from importlib.util import find_spec

from packaging.requirements import Requirement

DISTRIBUTION = "essay-tat"


class MissingExtraError(ImportError):
    """A feature needs a package that is not installed. The message contains the command that installs it."""


def get_requirements(extra: str | None = None) -> list[Requirement]:
    """Read requirements from the metadata of the installed distribution.

    Args:
        extra: The name of an extra, or None for the core requirements.

    Returns:
        The requirements that `extra` adds, or the core requirements, without their environment markers.
    """
    requirements = []
    for requirement in map(Requirement, requires(DISTRIBUTION) or []):
        marker, requirement.marker = requirement.marker, None
        if marker.evaluate({"extra": extra or ""}) if marker else extra is None:
            requirements.append(requirement)
    return requirements


def require_extra(module: str, extra: str) -> None:
    """Check that an optional dependency is installed, without importing it.

    Args:
        module: The name of the top-level module that the feature imports.
        extra: The extra that provides `module`.

    Raises:
        MissingExtraError: If `module` is not installed.
    """
    if find_spec(module) is None:
        # essay-tat is not on PyPI, so the command lists the extra's packages, which works for any installation method.
        packages = " ".join(f'"{requirement}"' for requirement in get_requirements(extra)) or module
        raise MissingExtraError(
            f'This needs {module}. Run: pip install {packages} (or, in a clone of essay-tat: pip install ".[{extra}]")'
        )
