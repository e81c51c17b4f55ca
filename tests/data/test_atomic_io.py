"""Atomic writes: permissions, a full disk, and recovery after a killed process."""

import os
import stat
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
import torch
from processes import TIMEOUT_SECONDS
from resource_limits import limit_file_size
from safetensors.torch import save_file

from data_tat.atomic_io import (
    check_output_directory,
    recover_interrupted_writes,
    write_directory_atomically,
    write_file_atomically,
)
from data_tat.errors import InputError
from data_tat.temporary_directories import create_private_directory

MANIFEST = ("weights", "card")
# `os._exit` runs no cleanup, like SIGKILL.
KILLED_PROGRAM = """
import os, sys
from pathlib import Path
from data_tat.atomic_io import write_directory_atomically, write_file_atomically
from data_tat.temporary_directories import create_private_directory

def rename_and_exit(source, destination, rename=Path.rename):
    rename(source, destination)
    if sys.argv[1] == ("after_backup" if source.name == "model" else "after_swap"):
        os._exit(9)

Path.rename = rename_and_exit
with write_file_atomically("out.csv"), create_private_directory():
    with write_directory_atomically(Path("model"), ["weights"], True) as directory:
        (directory / "weights").write_text("new")
        if sys.argv[1] == "during_write":
            os._exit(9)
"""
requires_modes = pytest.mark.skipif(os.name != "posix", reason="Windows has no modes")


@pytest.fixture
def shared_umask():
    previous_umask = os.umask(0o002)
    yield
    os.umask(previous_umask)


def get_mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def list_names(directory):
    return sorted(path.name for path in directory.iterdir())


def write_private_file(path):
    """Write as safetensors does, by renaming a file of mode 0o600."""
    path.with_name("partial").touch(0o600)
    path.with_name("partial").replace(path)


def run_killed_writer(directory, phase):
    (directory / "model").mkdir()
    (directory / "model" / "weights").write_text("old")
    environment = os.environ | {"TMPDIR": str(directory), "PYTHONPATH": str(Path(__file__).parents[2])}
    command = [sys.executable, "-c", KILLED_PROGRAM, phase]
    assert subprocess.run(command, cwd=directory, env=environment, timeout=TIMEOUT_SECONDS).returncode == 9


@requires_modes
@pytest.mark.parametrize(("is_cache", "expected_mode"), [(False, 0o664), (True, 0o600)])
def test_new_file_follows_the_umask_unless_it_is_a_cache(tmp_path, shared_umask, is_cache, expected_mode):
    with write_file_atomically(tmp_path / "out", is_cache=is_cache) as temporary_path:
        temporary_path.write_text("x") if is_cache else write_private_file(temporary_path)
    assert get_mode(tmp_path / "out") == expected_mode


@requires_modes
def test_staging_is_not_owner_only_but_hides_a_private_file(tmp_path, shared_umask):
    (tmp_path / "out").touch(0o600)
    with write_file_atomically(tmp_path / "out") as temporary_path:
        # On Windows, a directory of mode 0o700 would give the file an owner-only ACL.
        assert {get_mode(directory) for directory in temporary_path.parents[:2]} == {0o775}
        assert get_mode(temporary_path) == 0o600


@requires_modes
def test_replaced_directory_and_files_keep_their_modes(tmp_path, shared_umask):
    (model := tmp_path / "model").mkdir(0o750)
    (model / "weights").touch(0o440)
    with write_directory_atomically(model, MANIFEST, overwrite=True) as directory:
        for name in MANIFEST:
            write_private_file(directory / name)
    assert [get_mode(path) for path in (model, model / "weights", model / "card")] == [0o750, 0o440, 0o664]


@pytest.mark.parametrize(
    "write_data",
    [
        pytest.param(lambda path: path.write_bytes(bytes(10**6)), id="python"),
        pytest.param(lambda path: np.save(path, np.zeros(10**6)), id="numpy"),
        pytest.param(lambda path: torch.save(torch.zeros(10**6), path), id="torch"),
        pytest.param(lambda path: save_file({"weight": torch.zeros(10**6)}, path), id="safetensors"),
    ],
)
def test_full_disk_names_the_file_and_keeps_its_content(tmp_path, write_data):
    (path := tmp_path / "out.npy").write_text("old")
    with (
        pytest.raises(InputError, match=r"out\.npy cannot be written \(File too large\)"),
        limit_file_size(200_000),
        write_file_atomically(path) as temporary_path,
    ):
        write_data(temporary_path)
    assert (list_names(tmp_path), path.read_text()) == (["out.npy"], "old")


@pytest.mark.parametrize("error", [RuntimeError("bug"), FileNotFoundError(2, "missing")])
def test_unrelated_error_is_not_reported_as_a_full_disk(tmp_path, error):
    with pytest.raises(type(error)), write_file_atomically(tmp_path / "out"):
        raise error
    assert list_names(tmp_path) == []


@pytest.mark.parametrize(
    ("phase", "expected_content"), [("during_write", "old"), ("after_backup", "old"), ("after_swap", "new")]
)
def test_next_run_cleans_up_after_a_kill_and_keeps_one_output(tmp_path, monkeypatch, phase, expected_content):
    run_killed_writer(tmp_path, phase)
    assert (len(list(tmp_path.glob(".tat-*/"))), len(list(tmp_path.glob("essay-tat-*/")))) == (2, 1)
    with pytest.raises(InputError, match="already exists"):
        check_output_directory(tmp_path / "model", MANIFEST, overwrite=False)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with create_private_directory():
        pass
    assert (list_names(tmp_path), (tmp_path / "model" / "weights").read_text()) == (["model"], expected_content)


def test_backup_is_kept_beside_a_directory_that_took_its_name(tmp_path):
    run_killed_writer(tmp_path, "after_backup")
    (tmp_path / "model").mkdir()
    recover_interrupted_writes(tmp_path)
    assert (tmp_path / "model.recovered" / "weights").read_text() == "old"


def test_cleanup_keeps_live_and_unrelated_directories(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    for name in (unrelated_names := [".tat-notes", "essay-tat-0123456789abcdef", "essay-tat-main"]):
        (tmp_path / name).mkdir()
    with write_file_atomically(tmp_path / "out") as first_path, create_private_directory() as private_directory:
        first_path.write_text("first")
        with write_file_atomically(tmp_path / "out") as second_path, create_private_directory():
            second_path.write_text("second")
        assert private_directory.is_dir()
    assert (list_names(tmp_path), (tmp_path / "out").read_text()) == ([*unrelated_names, "out"], "first")
