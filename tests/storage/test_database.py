"""The database's permissions, transactions and schema versions."""

import sqlite3
import stat
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from assignment_helpers import wait_until_idle
from processes import start_process

from data_tat.errors import Message, Parameter
from essay_tat.services.assignments.service import AssignmentService
from essay_tat.storage.database import DATABASE_FILE, Database, StorageError, get_default_data_directory
from essay_tat.storage.schema import SCHEMA_VERSION

ASSIGNMENT = {"id": "a", "name": "Zyxword", "rubric": {}, "created_at": ""}
# It changes more pages than the cache holds, so that the database file has uncommitted changes when it is killed.
INTERRUPTED_WRITE = """
import sys
from pathlib import Path
from essay_tat.storage.database import Database
with Database(Path(sys.argv[1])).begin_write() as transaction:
    transaction.update_rows("assignments", {}, name="Uncommitted", handout=bytes(8 << 20))
    print(flush=True)
    input()
"""


def create_database(directory):
    with (database := Database(directory)).begin_write() as transaction:
        transaction.insert_row("assignments", **ASSIGNMENT)
    return database


def run_script(directory, script):
    with closing(sqlite3.connect(directory / DATABASE_FILE)) as connection:
        connection.executescript(script)


def get_modes(directory):
    return {path.name: stat.S_IMODE(path.stat().st_mode) for path in (directory, *directory.iterdir())}


def test_kill_inside_a_transaction_leaves_a_private_journal_that_restores_the_last_commit(tmp_path):
    (directory := tmp_path / "my data?#%20").mkdir(mode=0o755)
    create_database(directory)
    command = [sys.executable, "-c", INTERRUPTED_WRITE, directory]
    with start_process(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, umask=0) as process:
        assert process.stdout.readline()
    assert get_modes(directory) == {directory.name: 0o700, DATABASE_FILE: 0o600, f"{DATABASE_FILE}-journal": 0o600}
    assert (directory / DATABASE_FILE).stat().st_size > 1 << 20
    with Database(directory).begin_read() as transaction:
        assert transaction.select_rows("assignments", "name, handout") == [{"name": "Zyxword", "handout": None}]
    assert [path.name for path in directory.iterdir()] == [DATABASE_FILE]


def test_directory_with_other_files_keeps_its_mode(tmp_path):
    (tmp_path / "notes.txt").touch()
    tmp_path.chmod(0o755)
    Database(tmp_path)
    assert get_modes(tmp_path).items() >= {(tmp_path.name, 0o755), (DATABASE_FILE, 0o600)}


@pytest.mark.skipif(sys.platform != "linux", reason="XDG_DATA_HOME is Linux's convention")
def test_default_directory_is_in_the_users_data_directory(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    assert get_default_data_directory() == tmp_path / "essay-tat"


def test_full_disk_is_reported_and_changes_nothing(tmp_path):
    database = create_database(tmp_path)
    with pytest.raises(StorageError, match=r"disk is full.*Nothing was changed"), database.begin_write() as transaction:
        transaction.execute("PRAGMA max_page_count = 50")
        transaction.update_rows("assignments", {}, name="Changed")
        transaction.update_rows("assignments", {}, handout=bytes(1 << 20))
    with database.begin_read() as transaction:
        assert transaction.select_row("assignments")["name"] == "Zyxword"


def test_erasure_that_was_interrupted_is_finished_on_opening(tmp_path):
    path = create_database(tmp_path).path
    run_script(tmp_path, "PRAGMA secure_delete = OFF; DELETE FROM assignments; INSERT INTO pending_vacuums VALUES (1)")
    assert b"Zyxword" in path.read_bytes()
    Database(tmp_path)
    assert b"Zyxword" not in path.read_bytes()


def test_message_keeps_its_parameters(tmp_path):
    notes = [Message(t"Set {Parameter('scale', '1-5')}."), {"$message": "a cell"}]
    with create_database(tmp_path).begin_write() as transaction:
        transaction.update_rows("assignments", {}, notes=notes)
        stored_notes = transaction.select_row("assignments")["notes"]
    assert stored_notes == notes and stored_notes[0].render(lambda parameter: parameter.value) == "Set 1-5."


def test_newer_foreign_and_damaged_files_are_refused_unchanged(tmp_path):
    database = create_database(tmp_path)
    run_script(tmp_path, f"PRAGMA user_version = {SCHEMA_VERSION + 1}")
    with pytest.raises(StorageError, match="Upgrade essay-tat"), database.begin_write():
        pass
    for damage_file, cause in (
        (lambda: None, f"schema version {SCHEMA_VERSION + 1}"),
        (lambda: run_script(tmp_path, "PRAGMA application_id = 7"), "not a database of essay-tat"),
        (lambda: database.path.write_text("Not SQLite. " * 100), "not a database"),
    ):
        damage_file()
        content = database.path.read_bytes()
        with pytest.raises(StorageError, match=cause):
            Database(tmp_path)
        assert database.path.read_bytes() == content


@pytest.mark.usefixtures("tiny_models")
@pytest.mark.parametrize("version", range(1, SCHEMA_VERSION + 1))
def test_every_schema_version_opens_whole(tmp_path, version):
    run_script(tmp_path, Path(__file__).with_name(f"schema-{version}.sql").read_text("utf-8"))
    with AssignmentService.open(tmp_path) as service:
        (info,) = service.list_assignments()
        assert (info.name, info.expected_length, info.handout_name) == ("Harbour stories", 40, "handout.txt")
        assert info.rubric["Ideas"].get_level_description(3) == "Rich details."
        service.get_assignment(info.id)
        wait_until_idle(service)
        view = service.get_assignment(info.id)
        assert [(essay.name, essay.draft_number) for essay in view.essays] == [
            *[(name, 1) for name in ("Ana Núñez", "Ben", "Cy", "Di", "Ed")],
            ("Ana Núñez", 2),
        ]
        labels = [
            {name: score.value for name, score in essay.scores.items() if score.source == "teacher"}
            for essay in view.essays
        ]
        expected_labels = [
            {"Ideas": ideas, "Grammar": grammar} for ideas, grammar in ((1, 1.5), (2, 3), (3, 4), (2, 2))
        ]
        assert labels == [*expected_labels, {}, {}]
        assert (view.requested_ids, view.can_export_model) == ([view.essays[4].id], True)
        assert view.essays[3].scores["Ideas"].predicted == 3 and view.essays[2].is_reviewed

        detail = service.get_essay(info.id, view.essays[0].id)
        comments = {comment.id: comment for comment in detail.comments}
        assert (comments["own"].record["text"], comments["own"].origin) == ("A strong opening.", "teacher")
        assert comments["next_step-spelling"].record["text"] == "Check “believe”."
        assert comments["next_step-capitalization"].is_deleted
        assert [error.record["start"] for error in detail.errors if error.is_dismissed] == [3]
        assert service.get_essay(info.id, view.essays[5].id).revision["changes"]
        preview = service.imports.get_preview(info.id)
        assert [(essay.name, essay.text.strip()) for essay in preview.essays] == [("Flo", "The late boat came in.")]
        assert preview.options.is_revision
        gradebook = service.export_file(info.id, "csv").content.decode()
        assert "8B" in gradebook and "A strong opening." in gradebook
