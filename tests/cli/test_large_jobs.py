"""Scoring jobs that are killed, and scoring and training under `accelerate launch`."""

import json
import os
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
import tiny
from filelock import FileLock
from processes import TIMEOUT_SECONDS, start_process, wait_until
from safetensors.torch import load_file, save_file

import essay_tat
from data_tat.errors import InputError
from essay_tat.distributed import get_distributed_state, is_main_process
from essay_tat.journal import get_journal_path
from pipeline_tat import EssayScoringPipeline

ROOT = Path(__file__).parents[2]
# Each process runs the commands, then writes the world size and each command's status and encoded window count.
RANK_PROGRAM = """
import json, os, sys
from accelerate import PartialState
from transformers.models.roberta.modeling_roberta import RobertaEmbeddings
from essay_tat.cli import main
windows, forward = [], RobertaEmbeddings.forward
RobertaEmbeddings.forward = lambda *args, **kwargs: windows.append(1) or forward(*args, **kwargs)
outcomes = []
for command in json.loads(sys.argv[1]):
    windows.clear()
    outcomes.append([main([part.replace("RANK", os.environ["RANK"]) for part in command]), len(windows)])
state = PartialState()
open(f"rank{state.process_index}.json", "w").write(json.dumps([state.num_processes, outcomes]))
"""


@pytest.fixture
def scored_texts(monkeypatch):
    """The texts that this process has scored. Scoring is interrupted at the index `interrupt_index`, if it is set."""

    class ScoredTexts(list):
        interrupt_index = None

    essays, preprocess = ScoredTexts(), EssayScoringPipeline.preprocess

    def record_and_preprocess(self, text):
        if len(essays) == essays.interrupt_index:
            raise KeyboardInterrupt
        essays.append(text)
        return preprocess(self, text)

    monkeypatch.setattr(EssayScoringPipeline, "preprocess", record_and_preprocess)
    return essays


@pytest.mark.parametrize("extension", ["jsonl", "csv"])
def test_killed_job_resumes_without_lost_or_duplicate_rows(tat, checkpoint, scored_texts, tmp_path, extension):
    rows = [row | ({} if index % 7 else {"essay": ""}) for index, row in enumerate(tiny.generate_labeled_rows(300))]
    arguments = "score", tiny.write_csv(tmp_path / "in.csv", rows), "--model", checkpoint, "--output"
    with start_process([sys.executable, "-m", "essay_tat", *arguments, tmp_path / f"killed.{extension}"]) as process:
        wait_until(lambda: any(path.stat().st_size > 5000 for path in tmp_path.glob(".*.resume")), process, 0.002)
        process.kill()
    (journal,) = tmp_path.glob(".*.resume")
    assert not any(word in journal.read_text() for word in tiny.VIVID)
    journal.write_bytes(journal_bytes := journal.read_bytes()[:-20])  # truncate the last entry

    assert tat(*arguments, tmp_path / f"killed.{extension}").status == 1
    assert len(scored_texts) == len(rows) - journal_bytes.count(b"\n") < len(rows)
    tat(*arguments, tmp_path / f"uninterrupted.{extension}")
    assert (tmp_path / f"killed.{extension}").read_bytes() == (tmp_path / f"uninterrupted.{extension}").read_bytes()
    assert {path.name for path in tmp_path.iterdir()} == {"in.csv", f"killed.{extension}", f"uninterrupted.{extension}"}


@pytest.mark.parametrize(
    ("changed", "expected_count"), [("nothing", 4), ("an essay", 7), ("the model", 10), ("the method", 10)]
)
def test_resumed_job_rescores_only_invalidated_essays(tat, checkpoint, scored_texts, tmp_path, changed, expected_count):
    rows, scored_texts.interrupt_index = tiny.generate_labeled_rows(10), 6
    table, output = tiny.write_csv(tmp_path / "in.csv", rows), tmp_path / "out.jsonl"
    assert tat("score", table, "--model", checkpoint, "--output", output).status == 130
    assert not output.exists()
    scored_texts.clear()
    scored_texts.interrupt_index = None
    if changed == "an essay":
        tiny.write_csv(table, [*rows[:3], rows[3] | {"essay": tiny.generate_essay(seed="new")}, *rows[4:]])
    model = ROOT / "tests/checkpoints/format-2/model" if changed == "the model" else checkpoint
    arguments = "explain" if changed == "the method" else "score", table, "--model", model, "--output"
    tat(*arguments, output)
    assert len(scored_texts) == expected_count
    assert output.read_text() == tat(*arguments, "-").out


@pytest.mark.parametrize(("expected_length", "expected_count"), [(40, 4), (60, 10)])
def test_journal_is_valid_only_for_its_expected_length(
    tat, any_prompt_checkpoint, scored_texts, tmp_path, expected_length, expected_count
):
    table, scored_texts.interrupt_index = tiny.write_csv(tmp_path / "in.csv", tiny.generate_labeled_rows(10)), 6
    arguments = "score", table, "--model", any_prompt_checkpoint, "--output", tmp_path / "out.jsonl"
    assert tat(*arguments, "--expected-length", 40).status == 130
    scored_texts.clear()
    scored_texts.interrupt_index = None
    assert tat(*arguments, "--expected-length", expected_length).status == 0
    assert len(scored_texts) == expected_count


def test_locked_output_exits_with_status_2(tat, checkpoint, marks_csv, tmp_path):
    with FileLock(f"{get_journal_path(tmp_path / 'out.csv')}.lock"):
        result = tat("score", marks_csv, "--model", checkpoint, "--output", tmp_path / "out.csv")
    assert (result.status, "Another job is writing" in result.err) == (2, True)


def find_free_port():
    with socket.socket() as port_probe:
        port_probe.bind(("127.0.0.1", 0))
        return str(port_probe.getsockname()[1])


@pytest.mark.skipif(sys.platform != "linux", reason="the loopback interface has another name")
def test_mpi_ranks_write_one_complete_output_and_exit_with_status_1(tat, checkpoint, tmp_path):
    table = tiny.write_csv(tmp_path / "in.csv", [*tiny.generate_labeled_rows(5), {"id": "empty", "essay": ""}])
    arguments = "score", table, "--model", checkpoint, "--output"
    environment = os.environ | {"ACCELERATE_USE_CPU": "true", "GLOO_SOCKET_IFNAME": "lo"}
    environment |= {"OMPI_COMM_WORLD_SIZE": "2", "OMPI_COMM_WORLD_LOCAL_SIZE": "2", "MASTER_PORT": find_free_port()}
    with ExitStack() as stack:
        main_process, worker = (
            stack.enter_context(
                start_process(
                    [sys.executable, "-m", "essay_tat", *arguments, tmp_path / "out.jsonl"],
                    env=environment | {"OMPI_COMM_WORLD_RANK": rank, "OMPI_COMM_WORLD_LOCAL_RANK": rank},
                    stderr=subprocess.PIPE,
                    text=True,
                )
            )
            for rank in "01"
        )
        assert "essay" not in worker.communicate(timeout=TIMEOUT_SECONDS)[1]
        output = (tmp_path / "out.jsonl").read_text()  # a launcher would kill the main process at this point
        assert "The output is complete" in main_process.communicate(timeout=TIMEOUT_SECONDS)[1]
    assert (main_process.returncode, worker.returncode) == (1, 1)
    assert output == tat(*arguments, "-").out


@pytest.mark.parametrize("prefix", ["PMI", "OMPI_COMM_WORLD", "MV2_COMM_WORLD"])
def test_mpi_launch_on_several_machines_requires_master_address(monkeypatch, prefix):
    monkeypatch.delenv("MASTER_ADDR", raising=False)
    monkeypatch.setenv(f"{prefix}_SIZE", "2")
    monkeypatch.setenv(f"{prefix}_RANK", "1")
    assert not is_main_process()
    with pytest.raises(InputError, match="MASTER_ADDR is not set"):
        get_distributed_state()


def launch_two_ranks(directory, commands, preamble=""):
    (directory / "rank.py").write_text(preamble + RANK_PROGRAM)
    address = "--main_process_ip", "127.0.0.1", "--main_process_port", find_free_port()
    launcher = sys.executable, "-m", "accelerate.commands.launch", "--multi_gpu", "--num_processes", "2", *address
    environment = {"ACCELERATE_USE_CPU": "true", "GLOO_SOCKET_IFNAME": "lo", "PYTHONPATH": str(ROOT)}
    process = subprocess.run(
        [*launcher, "rank.py", json.dumps(commands, default=str)],
        cwd=directory,
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=TIMEOUT_SECONDS,
    )
    assert process.returncode == 0, process.stderr
    return process, [json.loads((directory / f"rank{rank}.json").read_text()) for rank in range(2)]


@pytest.mark.skipif(sys.platform != "linux", reason="the loopback interface has another name")
def test_two_ranks_give_the_feedback_of_one_process(
    tat, checkpoint, encoder, silent_tagger_directory, error_detector, tmp_path, monkeypatch
):
    preamble = f"""
from pathlib import Path
from essay_tat.feedback_generation.errors import detector, encoding
encoding.download_encoder = lambda: Path({str(encoder)!r})
detector.TAGGER_DIRECTORY = Path({str(silent_tagger_directory)!r})
"""
    monkeypatch.chdir(tmp_path)
    for name, seed in ("first.csv", 0), ("second.csv", 1):
        tiny.write_csv(name, tiny.generate_labeled_rows(5, seed))
    arguments = ["feedback", "second.csv", "--previous", "first.csv", "--model", checkpoint]
    launch_two_ranks(tmp_path, [[*arguments, "--output", "two.jsonl", "--handouts", "two.html"]], preamble)
    assert tat(*arguments, "--output", "one.jsonl", "--handouts", "one.html").status == 0
    assert Path("one.jsonl").read_text().count('"revision": {') == 5
    for extension in "jsonl", "html":
        assert Path(f"two.{extension}").read_bytes() == Path(f"one.{extension}").read_bytes()


def compute_raw_scores(model):
    records = essay_tat.load(model)([row["essay"] for row in tiny.generate_labeled_rows(9, seed=5)])
    return [score["raw"] for record in records for score in record["scores"].values()]


@pytest.mark.skipif(sys.platform != "linux", reason="the loopback interface has another name")
def test_two_ranks_split_the_work_and_match_one_process(tat, checkpoint, encoder, scored_texts, tmp_path, monkeypatch):
    rows = [row | ({} if index != 40 else {"essay": ""}) for index, row in enumerate(tiny.generate_labeled_rows(141))]
    score_arguments = ["score", tiny.write_csv(tmp_path / "in.csv", rows), "--model", checkpoint, "--output"]
    labels_path = tiny.write_csv(tmp_path / "marks.csv", tiny.generate_labeled_rows(31))
    fold_rows = [
        {"id": f"{index:03}", "fold": 0, "split": ["test", "dev", "train"][min(index % 5, 2)]} for index in range(31)
    ]
    training_options = ["--data", labels_path, "--traits", "Ideas,Grammar", "--encoder", encoder, "--precision", "fp32"]
    fold_options = [*training_options, "--folds", tiny.write_csv(tmp_path / "folds.csv", fold_rows), "--fold", "0"]
    recipes = {
        "fast": fold_options,
        "best": fold_options,
        "roberta-tat": [*fold_options, "--epochs=2", "--learning-rate=3e-3"],
    }
    commands = [
        [*score_arguments, "scores.jsonl"],
        [*score_arguments, "-"],
        ["crossval", *fold_options, "--output", "summaries"],
    ]
    commands += [["train", *options, "--recipe", name, "--output", name] for name, options in recipes.items()]
    for directory in (single_directory := tmp_path / "single"), (distributed_directory := tmp_path / "distributed"):
        directory.mkdir()
    scored_texts.interrupt_index = 5  # the two ranks then resume a single-process job
    assert tat(*score_arguments, distributed_directory / "scores.jsonl").status == 130
    scored_texts.interrupt_index = None

    for name, table_rows in ("only0.csv", rows), ("other0.csv", rows), ("other1.csv", rows[:-1]):
        tiny.write_csv(distributed_directory / name, table_rows)
    invalid_commands = [["score", table, *score_arguments[2:], "no.csv"] for table in ("onlyRANK.csv", "otherRANK.csv")]
    shutil.copytree(encoder, distributed_directory / "encoder0")
    weights = load_file(file := shutil.copytree(encoder, distributed_directory / "encoder1") / "model.safetensors")
    save_file({name: 2 * weight for name, weight in weights.items()}, file)
    invalid_commands.append(["train", *training_options, "--encoder", "encoderRANK", "--output", "no"])

    process, ((world_size_0, outcomes_0), (world_size_1, outcomes_1)) = launch_two_ranks(
        distributed_directory, commands + invalid_commands
    )
    for expected_message in ("Process 1: only1.csv does not exist", "the same essays.", "the same encoder"):
        assert process.stderr.count(expected_message) == 2
    assert not list(distributed_directory.glob("no*"))
    assert world_size_0 == world_size_1 == 2
    for outcomes in outcomes_0, outcomes_1:
        assert [status for status, _ in outcomes] == [1] * 2 + [0] * 4 + [2] * 3
    assert all(
        0.6 < window_count_1 / window_count_0 < 1.4
        for (_, window_count_0), (_, window_count_1) in zip(outcomes_0[:6], outcomes_1[:6], strict=True)
    )

    monkeypatch.chdir(single_directory)
    single_process_outputs = [tat(*command).out for command in commands]
    assert process.stdout.startswith(single_process_outputs[1])
    assert process.stdout.count("Agreement with the marks") == len(recipes)
    assert (distributed_directory / "scores.jsonl").read_text() == (single_directory / "scores.jsonl").read_text()
    summaries = [
        json.loads((directory / "summaries" / "summary.json").read_text())["mean"]
        for directory in (single_directory, distributed_directory)
    ]
    assert summaries[0] == pytest.approx(summaries[1])
    for name in recipes:
        assert compute_raw_scores(distributed_directory / name) == pytest.approx(
            compute_raw_scores(single_directory / name), abs=1e-3
        )
