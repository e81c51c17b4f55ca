"""Run the speed benchmark on tiny models. The tests check what it runs and reports, and never how fast that is."""

import os
import sys
from pathlib import Path

import pytest
import tiny
import torch

from benchmarks.speed import scoring, timing
from benchmarks.speed.__main__ import PARTS, main
from benchmarks.speed.peers import Peer
from benchmarks.speed.timing import CommandMeasurement, EncoderSpec, format_speedup, time_call, time_process
from essay_tat import cli

ESSAY_COUNT = 100
TINY_TAT_CODE = """
import pathlib, sys, pytest, tiny_built_ins, essay_tat.cli
tiny_built_ins.redirect_models(pytest.MonkeyPatch(), *map(pathlib.Path, sys.argv[1:4]))
essay_tat.cli.main(sys.argv[4:])
"""


@pytest.fixture
def run_benchmark(monkeypatch, capsys, tmp_path, tiny_models, tiny_model_directories):
    """A function that runs some parts, and returns the rows of their tables. Only a server gets its own process."""
    lines = ["essay_id\tessay_set\tessay\tdomain1_score"]
    for index in range(ESSAY_COUNT):
        label, sentence_count = index % 5, 60 if index % 50 == 0 else 3
        lines.append(f"{index}\t6\t{tiny.generate_essay(label + 1, 3, sentence_count, seed=index)}\t{label}")
    (data_path := tmp_path / "training_set_rel3.tsv").write_text("\n".join(lines))

    def run_command(command, on_pause):
        statuses = []
        seconds = time_call(lambda: statuses.append(cli.main(command[len(timing.TAT_COMMAND) :])))
        assert statuses == [0], capsys.readouterr().err
        if on_pause:
            on_pause()
        return CommandMeasurement(seconds, peak_megabytes=1)

    monkeypatch.setattr(timing, "time_process", run_command)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(map(str, Path(__file__).parents[:2])))
    tiny_tat_command = sys.executable, "-c", TINY_TAT_CODE, *map(str, tiny_model_directories)
    for module in ("app_client", "serving"):
        monkeypatch.setattr(f"benchmarks.speed.{module}.TAT_COMMAND", tiny_tat_command)

    def run_parts(*names, size=0.2):
        options = "--size", size, "--output", tmp_path / "tables", "--cache", tmp_path / "cache", "--only", *names
        monkeypatch.setattr(sys, "argv", ["speed", *map(str, (data_path, *options))])
        main()
        return [line[2:-2].split(" | ") for line in capsys.readouterr().out.splitlines() if line.startswith("| ")]

    return run_parts


def test_every_feature_and_format_is_timed_through_each_interface(run_benchmark):
    rows = run_benchmark("features", "files", "interfaces", "evidence")
    tasks = {tuple(row[:2]) for row in rows}
    assert {(task, "Python") for task in ("feedback", "selection", "fitting")} <= tasks
    assert {("selection", "`tat select`"), ("refit and open the class", "app"), ("save a mark", "app")} <= tasks
    assert {(f"read {name}", "20") for name in ("txt", "docx", "odt", "rtf", "html", "pdf", "zip of docx")} <= tasks
    assert {(f"read {name}", "100") for name in ("csv", "xlsx", "jsonl", "parquet")} <= tasks
    assert {("write xlsx", "200"), ("write html", "20")} <= tasks
    assert {"`pipeline`", "`AutoModel`", "handler", "`tat score`, with start-up"} <= {row[0] for row in rows}
    explanation_rows = [row for row in rows if row[0] in ("evidence", "attention")]
    assert len(explanation_rows) == 2
    assert all(map(all, explanation_rows))


def test_serving_reports_throughput_overload_and_latency(run_benchmark):
    rows = run_benchmark("serving", size=0.01)
    assert any("16 clients" in row[0] and row[2].endswith("×") for row in rows)
    overload_rows = [row for row in rows if row[0].endswith(" s")]
    assert [row[3] for row in overload_rows] == ["0"] * 7
    assert all(int(row[1]) > 0 for row in overload_rows[1:])
    assert {"One essay", "One essay, with feedback"} <= {row[0] for row in rows}


def test_training_compares_each_fold_with_the_papers_recipe(run_benchmark):
    rows = {label: cells for label, *cells in run_benchmark("training")}
    for label in ("`tat train` with `fast`, one fold", "`tat crossval` with `fast`, 5 folds"):
        essay_count, _, speedup, _ = rows[label]
        assert essay_count == "30"
        assert "×" in speedup
    assert rows["`tat evaluate`"][0] == "50"


def test_a_faster_peer_counts_only_within_the_error_limit(run_benchmark, monkeypatch):
    def create_peers(encoder, spec):
        """Stand in for a runtime that the tests do not install. Its int8 is inaccurate."""

        def compute_states(windows):
            states = [encoder(window["input_ids"][None]).last_hidden_state[0] for window in windows]
            return [torch.zeros_like(tensor) for tensor in states] if spec.precision == "int8" else states

        yield Peer("runtime", "slow", spec, compute_states)
        yield Peer("runtime", "fast", spec, compute_states)

    def get_seconds(peer, window):
        return len(window["input_ids"]) / (1 + (peer.setting == "fast")) / (1 + 3 * (peer.spec.precision == "int8"))

    monkeypatch.setattr(Peer, "time_window", get_seconds)
    monkeypatch.setattr(scoring, "has_native_bf16", lambda: False)
    monkeypatch.setattr(scoring, "export_onnx", lambda encoder, _: encoder)
    monkeypatch.setattr(scoring, "quantize_onnx", lambda encoder, _: (encoder, encoder))
    monkeypatch.setattr(scoring, "create_onnxruntime_peers", create_peers)
    monkeypatch.setattr(scoring, "create_openvino_peers", create_peers)
    monkeypatch.setattr("benchmarks.speed.context.BenchmarkContext.measure_score_throughput", lambda *_, **__: 1.0)
    rows = run_benchmark("scoring")

    assert not any(row[0] == "runtime, slow" for row in rows)
    raw_changes = {row[2]: float(row[4]) for row in rows if row[0] == "runtime, fast" and row[4]}
    assert raw_changes["fp32"] == 0
    assert raw_changes["int8"] > 1
    references = {label.rpartition("runtime ")[2]: cells for label, *cells in rows}
    (accurate_peer, accurate_ratio), (fastest_peer, fastest_ratio) = references["within 1%"], references["at any error"]
    assert (accurate_peer[-4:], fastest_peer[-4:]) == ("fp32", "int8")
    accurate_speedup, fastest_speedup = (float(ratio.partition("×")[0]) for ratio in (accurate_ratio, fastest_ratio))
    assert accurate_speedup == pytest.approx(4 * fastest_speedup, rel=0.01)


def test_only_finished_parts_are_saved_and_skipped(run_benchmark, monkeypatch):
    sizes = []

    def measure_size(context):
        sizes.append(context.scale_count(10))
        yield [["size"], [str(sizes[-1])]]

    def measure_until_interrupted(context):
        yield [["first table"]]
        raise KeyboardInterrupt

    monkeypatch.setitem(PARTS, "files", measure_size)
    monkeypatch.setitem(PARTS, "growth", measure_until_interrupted)
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            run_benchmark("files", "growth")
    assert run_benchmark("files")[-1] == ["2"]
    assert run_benchmark("files", size=3)[-1] == ["30"]
    assert sizes == [2, 30]


def test_time_process_resumes_after_a_pause_and_reports_a_failure(monkeypatch, tmp_path):
    monkeypatch.setattr(timing, "PAUSE_INTERVAL_SECONDS", 0.05)
    code = "import os, sys, time\nwhile not os.path.exists(sys.argv[1]): time.sleep(0.01)"
    measurement = time_process([sys.executable, "-c", code, str(tmp_path / "paused")], (tmp_path / "paused").touch)
    assert measurement.peak_megabytes > 0
    with pytest.raises(SystemExit, match="status 1:\nno model"):
        time_process([sys.executable, "-c", "raise SystemExit('no ' + 'model')"])


def test_speedup_states_depth_and_precision_only_if_they_differ():
    spec = EncoderSpec(6, 1024, "bf16")
    assert format_speedup(2, spec, EncoderSpec(12, 3072, "fp32")) == "2× (6 × 1,024 in bf16 vs. 12 × 3,072 in fp32)"
    assert format_speedup(1.85, spec, spec, decimals=2) == "1.85×"
