"""What the command imports before its first score, and that the library leaves the process's settings alone."""

import json
import subprocess
import sys
from pathlib import Path

import tiny

import essay_tat

CHECKPOINT = Path(__file__).parents[1] / "checkpoints" / "format-3" / "model"
TIMEOUT_SECONDS = 300
UNUSED_MODULES = {
    *("accelerate", "bs4", "openpyxl", "pandas", "peft", "scipy", "sklearn"),
    "essay_tat.feedback_generation.generator",
}
PRINT_STATE = """
import gc, json, sys
settings = [sys.get_lazy_imports(), sys.get_lazy_imports_filter(), gc.isenabled()]
print(json.dumps([settings, gc.get_freeze_count(), list(sys.modules)]))
"""


def run_and_read_state(code, *arguments):
    command = [sys.executable, "-c", code + PRINT_STATE, *map(str, arguments)]
    process = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT_SECONDS)
    assert process.returncode == 0, process.stderr
    return list(map(json.loads, process.stdout.splitlines()))


def test_score_skips_unused_libraries_and_gives_the_same_record(tmp_path):
    (path := tmp_path / "essay.txt").write_text(essay := tiny.generate_essay())
    code = "from essay_tat.cli import main; main()"
    record, (settings, frozen_count, modules) = run_and_read_state(
        code, "score", path, "--model", CHECKPOINT, "--output", "-"
    )
    assert record == {"id": "essay.txt", **essay_tat.load(CHECKPOINT)(essay)}
    assert UNUSED_MODULES & set(modules) == set()
    assert settings == ["normal", None, True] and frozen_count > 100_000


def test_library_changes_no_process_setting():
    code = "import sys, essay_tat; essay_tat.load(sys.argv[1])('An essay.')"
    ((settings, frozen_count, _),) = run_and_read_state(code, CHECKPOINT)
    assert (settings, frozen_count) == (["normal", None, True], 0)
