"""An assignment service on tiny models."""

import tempfile

import pytest

from essay_tat.services.assignments.service import AssignmentService
from essay_tat.services.models import ModelRuntime


@pytest.fixture(scope="session")
def runtime():
    return ModelRuntime()


@pytest.fixture
def service(tiny_models, runtime, tmp_path, monkeypatch):
    """A service whose data directory and temporary files are both under `tmp_path`."""
    (temporary_directory := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary_directory))
    with AssignmentService.open(tmp_path / "data", runtime) as opened_service:
        yield opened_service
