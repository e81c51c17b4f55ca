"""Staging of uploaded files, and their mapping to essays."""

import pytest
from assignment_helpers import build_document, build_table

from data_tat.errors import InputError
from essay_tat.services.uploads import stage_uploads


def read_uploads(*files):
    """Read `(name, content)` uploads. The content is a text, or a table's list of file names."""
    uploads = [
        build_document(name, content)
        if isinstance(content, str)
        else build_table([{"id": f"s{row}", "file": file} for row, file in enumerate(content)], name=name)
        for name, content in files
    ]
    with stage_uploads(uploads) as staged_uploads:
        return list(staged_uploads.read_essays(None, None))


def test_each_document_is_read_once():
    table = ("marks.csv", ["ANNA.txt", "essays\\ben.txt"])
    essays = read_uploads(("anna.txt", "Hers."), ("cy.txt", "Extra."), table, ("ben.txt", "His."), ("cy.txt", "Extra."))
    assert [(essay.id, essay.text) for essay in essays] == [("s0", "Hers."), ("s1", "His."), ("cy.txt", "Extra.")]


def test_ambiguous_upload_is_assigned_to_no_row():
    essays = read_uploads(("marks.csv", ["anna/essay.txt", "ben/essay.txt"]), ("essay.txt", "Whose?"))
    assert [essay.text for essay in essays] == [None, None, "Whose?"]


def test_different_files_with_the_same_name_raise():
    with pytest.raises(InputError, match=r"both called essay\.txt"):
        read_uploads(("essay.txt", "Hers."), ("essay.txt", "His."))


def test_table_cannot_reference_files_outside_the_uploads(tmp_path):
    (secret := tmp_path / "secret.txt").write_text("Not uploaded.")
    essays = read_uploads(("marks.csv", [str(secret), "../secret.txt"]))
    assert all(essay.text is None and "outside" in essay.error for essay in essays)


def test_upload_name_cannot_escape_the_staging_directory():
    assert [essay.id for essay in read_uploads(("../anna.txt", "Hers."))] == ["anna.txt"]
    for name in ("", ".."):
        with pytest.raises(InputError, match="cannot be used as a file's name"):
            read_uploads((name, "Hers."))
