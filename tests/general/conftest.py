"""A tiny `general`, which the rebuild command fits on generated corpora and on the tiny encoder."""

import sys

import pytest
import tiny
import tiny_corpora

from essay_tat.builtin import __main__ as rebuild_command
from essay_tat.checkpoints import encoders
from essay_tat.checkpoints.manifest import BUILT_IN_DIRECTORIES
from essay_tat.resources import DEFAULT_ENCODER


def redirect_general(monkeypatch, encoder, project_directory):
    """Make `encoder` the default encoder, and `project_directory`/general the built-in model."""
    resolve_model_directory = encoders.resolve_model_directory
    monkeypatch.setattr(
        encoders,
        "resolve_model_directory",
        lambda name, *args: encoder if name == DEFAULT_ENCODER else resolve_model_directory(name, *args),
    )
    monkeypatch.setitem(BUILT_IN_DIRECTORIES, "general", project_directory / "general")


@pytest.fixture(scope="session")
def run_rebuild(encoder):
    """A function that runs `python -m essay_tat.builtin` in this process, writing only to `project_directory`."""

    def run_in_directory(project_directory, *arguments):
        with pytest.MonkeyPatch.context() as monkeypatch:
            redirect_general(monkeypatch, encoder, project_directory)
            monkeypatch.setattr(rebuild_command, "BUILT_IN_DIRECTORIES", {"general": project_directory / "general"})
            monkeypatch.setattr(rebuild_command, "PROJECT_ROOT", project_directory)
            # The real strength suits 10,000 essays, and these corpora have 150.
            monkeypatch.setattr("essay_tat.builtin.general_head.RIDGE_ALPHA", 1)
            monkeypatch.setattr(sys, "argv", ["builtin", *map(str, arguments)])
            monkeypatch.chdir(project_directory)
            rebuild_command.main()

    return run_in_directory


@pytest.fixture(scope="session")
def corpus_arguments(tmp_path_factory):
    return tiny_corpora.write_corpora(tmp_path_factory.mktemp("corpora"))


@pytest.fixture(scope="session")
def rebuilt_project(tmp_path_factory, run_rebuild, corpus_arguments):
    """The directory that holds the tiny `general`, model_card.md and the cache."""
    directory = tmp_path_factory.mktemp("project")
    run_rebuild(directory, *corpus_arguments, "--cache", directory / "cache")
    return directory


@pytest.fixture
def tiny_general(monkeypatch, encoder, rebuilt_project):
    """Substitute the tiny encoder and the tiny `general` for the real ones, so that default settings use a prior."""
    redirect_general(monkeypatch, encoder, rebuilt_project)


@pytest.fixture
def run_command(tat, tiny_general, tmp_path):
    """A function that runs `tat train` or `tat crossval` on `rows`, with the output directory `tmp_path`/`output`."""

    def run_on_rows(command, rows, *options, traits="Ideas,Grammar", output="out"):
        data_options = "--data", tiny.write_csv(tmp_path / "marks.csv", rows), "--traits", traits, "--scale", "1-5"
        return tat(command, *data_options, "--output", tmp_path / output, *options)

    return run_on_rows
