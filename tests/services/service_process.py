"""A process for a test to kill. Its arguments are a data directory, an assignment's id and `tiny_model_directories`.

It analyzes three essays and blocks in the fourth. Then it edits without end, and prints each edit once it is saved.
"""

import sys
from itertools import count
from pathlib import Path
from threading import Event

import pytest
import tiny_built_ins

from essay_tat.services.assignments.analysis import EssayAnalyzer
from essay_tat.services.assignments.service import AssignmentService


def main():
    data_directory, assignment_id, *model_directories = sys.argv[1:]
    monkeypatch, call_counts, analyze_essay = pytest.MonkeyPatch(), count(), EssayAnalyzer.analyze_essay
    is_blocked = Event()

    def analyze_or_block(analyzer, essay):
        if next(call_counts) == 3:
            is_blocked.set()
            Event().wait()
        return analyze_essay(analyzer, essay)

    tiny_built_ins.redirect_models(monkeypatch, *map(Path, model_directories))
    monkeypatch.setattr(EssayAnalyzer, "analyze_essay", analyze_or_block)
    with AssignmentService.open(Path(data_directory)) as service:
        service.jobs.resume_job(assignment_id)
        is_blocked.wait()
        essay_ids = [essay.id for essay in service.get_assignment(assignment_id).essays]
        for index in count():
            essay_id = essay_ids[index % len(essay_ids)]
            service.edits.set_label(assignment_id, essay_id, "Ideas", 1 + essay_id % 5)
            service.edits.add_comment(assignment_id, essay_id, f"c{index}", "strength", f"Comment {index}.")
            print(essay_id, index, flush=True)


if __name__ == "__main__":
    main()
