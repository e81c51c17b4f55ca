"""Steps that the tests of the assignment service share."""

import csv
import io
import time

import tiny
from processes import TIMEOUT_SECONDS

from essay_tat.services.assignments.rubrics import TraitForm, build_rubric
from essay_tat.services.uploads import UploadedFile

RUBRIC = build_rubric([TraitForm("Ideas"), TraitForm("Grammar")])
CLASS_ROWS = tiny.generate_labeled_rows(18, seed=7)
ROWS_BY_ID = {row["id"]: row for row in CLASS_ROWS}


def build_table(rows, columns=None, name="class.csv"):
    buffer = io.StringIO()
    writer = csv.DictWriter(buffer, columns or list(rows[0]), extrasaction="ignore")
    writer.writeheader()
    writer.writerows(rows)
    return UploadedFile(name, buffer.getvalue().encode())


def build_document(name, text):
    return UploadedFile(name, text.encode())


def wait_until_idle(service):
    """Wait until the background thread has no work. A job's status cannot tell, as it is cancelled before it stops."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while service.jobs._has_work.is_set() or service.jobs._is_busy:
        assert time.monotonic() < deadline, f"A job was still running after {TIMEOUT_SECONDS} seconds."
        time.sleep(0.005)


def import_files(service, assignment_id, *files, **options):
    """Import `files`, wait for their analysis, and return the new essays' ids."""
    service.imports.set_options(assignment_id, **options)
    service.imports.add_files(assignment_id, files)
    essay_ids = service.imports.commit_import(assignment_id)
    wait_until_idle(service)
    return essay_ids


def create_class(service, rows=CLASS_ROWS, columns=("id", "essay"), rubric=RUBRIC, **settings):
    """Create an analyzed assignment, and return its id."""
    assignment_id = service.create_assignment("Year 8: Harbours", rubric, **settings)
    import_files(service, assignment_id, build_table(rows, columns))
    return assignment_id


def label_essay(service, assignment_id, essay_id):
    """Give an essay of `CLASS_ROWS` its true labels."""
    row = ROWS_BY_ID[service.get_essay(assignment_id, essay_id).summary.source_id]
    for name in RUBRIC.names:
        service.edits.set_label(assignment_id, essay_id, name, row[name])


def label_requested_essays(service, assignment_id):
    """Label each requested essay in turn, reloading the class after each as a page does, and return the last view."""
    while (view := service.get_assignment(assignment_id)).requested_ids:
        label_essay(service, assignment_id, view.requested_ids[0])
    return view


def get_summary(service, assignment_id, essay_id):
    return next(essay for essay in service.get_assignment(assignment_id).essays if essay.id == essay_id)


def read_gradebook(service, assignment_id):
    return list(csv.DictReader(io.StringIO(service.export_file(assignment_id, "csv").content.decode("utf-8-sig"))))


def find_files_containing(directory, text):
    return [path for path in directory.rglob("*") if path.is_file() and text.encode() in path.read_bytes()]
