"""Run the benchmarks on tiny models and generated data, so that a change to the library cannot break them silently."""

import importlib
import pkgutil
import sys
from functools import partial

import pytest
import tiny
import tiny_corpora

import benchmarks
import essay_tat
from benchmarks.labeled_errors import MISSPELLINGS_PER_ESSAY, inject_misspellings, read_jfleg
from essay_tat.builtin.general_corpora import ELLIPSE_TRAITS

MODULE_NAMES = [module.name for module in pkgutil.walk_packages(benchmarks.__path__, "benchmarks.")]
ASAP_TRAITS = ["holistic", "ideas", "organization", "style", "conventions"]
TRAINING_COUNT, HELD_OUT_COUNT, OTHER_PROMPT_COUNT = 40, 6, 4
# Three annotators edit "go". "to" has three edits, but from only two annotators.
M2_TEXT = """S She go to school .
A 1 2|||R|||goes|||REQUIRED|||-NONE-|||0
A 1 3|||R|||attends|||REQUIRED|||-NONE-|||1
A 2 3|||R|||into|||REQUIRED|||-NONE-|||1
A 1 3|||R|||attends|||REQUIRED|||-NONE-|||2
"""


@pytest.fixture(scope="module")
def asap_path(tmp_path_factory):
    """A file in ASAP's format, with essays for prompts 7 and 1."""
    lines = []
    rater_columns = [f"rater{rater}_trait{trait}" for rater in (1, 2, 3) for trait in (1, 2, 3, 4)]
    for index, prompt in enumerate([7] * (TRAINING_COUNT + HELD_OUT_COUNT) + [1] * OTHER_PROMPT_COUNT):
        ideas, grammar = index % 4, index // 4 % 4
        rater_labels = [ideas, ideas, grammar, grammar] * 2
        text = f"@PERSON1 went. {tiny.generate_essay(ideas + 1, grammar + 1, sentences=2, seed=index)}"
        lines.append([index, prompt, text, sum(rater_labels), *rater_labels, *[""] * 4])
    lines.insert(0, ["essay_id", "essay_set", "essay", "domain1_score", *rater_columns])
    path = tmp_path_factory.mktemp("asap") / "training_set_rel3.tsv"
    path.write_text("".join("\t".join(map(str, cells)) + "\n" for cells in lines))
    return path


@pytest.fixture(scope="module")
def asap_checkpoint(tmp_path_factory, asap_path, encoder):
    """A model of prompt 7, for which the last `HELD_OUT_COUNT` essays are held out."""
    essays = essay_tat.load_marks(asap_path, prompt=7).select_rows(list(range(TRAINING_COUNT)))
    directory = tmp_path_factory.mktemp("asap-model") / "tiny"
    essay_tat.train(essays, directory, essay_tat.Settings(encoder=str(encoder)))
    return directory


@pytest.fixture
def jfleg_path(tmp_path):
    (path := tmp_path / "dev.m2").write_text(M2_TEXT)
    return path


@pytest.fixture
def run_benchmark(monkeypatch, capsys, encoder):
    """A function that runs a module's `main` on the tiny encoder, and returns each printed row by its first cell."""
    monkeypatch.setattr(essay_tat, "Settings", partial(essay_tat.Settings, encoder=str(encoder)))

    def run_main(module_name, *arguments):
        monkeypatch.setattr(sys, "argv", [module_name, *map(str, arguments)])
        importlib.import_module(f"benchmarks.{module_name}").main()
        lines = [line for line in capsys.readouterr().out.splitlines() if line.startswith("| ")]
        return {label: cells for label, *cells in (line[2:-2].split(" | ") for line in lines)}

    return run_main


@pytest.mark.parametrize("module_name", MODULE_NAMES)
def test_module_imports_without_the_peer_runtimes(module_name, monkeypatch):
    for runtime in ("onnx", "onnxruntime", "openvino"):
        monkeypatch.setitem(sys.modules, runtime, None)
    assert importlib.import_module(module_name).__doc__


def test_inject_misspellings_labels_exactly_the_changed_words():
    essay = tiny.generate_essay()
    labeled_text = inject_misspellings(essay)
    assert sum(labeled_text.error_mask) == MISSPELLINGS_PER_ESSAY
    for word, original, is_error in zip(labeled_text.words, essay.split(), labeled_text.error_mask, strict=True):
        assert (word != original) == is_error
    assert inject_misspellings(essay) == labeled_text


def test_read_jfleg_counts_one_vote_per_annotator(jfleg_path):
    (labeled_text,) = read_jfleg(jfleg_path)
    assert labeled_text.text == "She go to school ."
    assert labeled_text.error_mask == [False, True, False, False, False]


def test_paper_tables_prints_correlations_and_saves_three_figures(run_benchmark, asap_path, tmp_path):
    rows = run_benchmark("paper_tables", asap_path, "--images", tmp_path)
    assert rows["Pearson's r"] == ASAP_TRAITS
    assert rows["holistic"][0] == "1.00"
    assert len(list(tmp_path.glob("asap7-*.png"))) == 3


def test_faithfulness_resumes_from_cached_results(run_benchmark, asap_checkpoint, asap_path, jfleg_path, tmp_path):
    arguments = "--model", asap_checkpoint, "--data", asap_path, "--jfleg", jfleg_path, "--work", tmp_path / "cache"
    rows = run_benchmark("faithfulness", *arguments, "--essays", 2)
    assert {"evidence", "attention", "ig", "shap", "rarity", "random", "ig and shap"} <= rows.keys()
    modification_times = {path: path.stat().st_mtime_ns for path in (tmp_path / "cache").iterdir()}
    assert len(modification_times) == 2 * 6
    assert run_benchmark("faithfulness", *arguments, "--essays", 2) == rows
    assert modification_times == {path: path.stat().st_mtime_ns for path in (tmp_path / "cache").iterdir()}


def test_ellipse_reports_every_group(run_benchmark, tmp_path):
    data_rows = [
        {"id": row["id"], "essay": row["essay"], "gender": ("Female", "Male")[index % 2], "race_ethnicity": "Other"}
        | dict.fromkeys(ELLIPSE_TRAITS, row["Ideas"])
        for index, row in enumerate(tiny.generate_labeled_rows(30))
    ]
    rows = run_benchmark("ellipse", tiny.write_csv(tmp_path / "ellipse.csv", data_rows), "--output", tmp_path / "out")
    assert [rows[group][0] for group in ("Female", "Male", "Other")] == ["15", "15", "30"]
    assert (tmp_path / "out" / "report.html").is_file()


def test_accuracy_prints_every_table_and_resumes(run_benchmark, encoder, tmp_path, monkeypatch):
    monkeypatch.setattr("benchmarks.accuracy.cross_prompt.TABLE_ROWS", ((0, None), (4, None)))
    monkeypatch.setattr("benchmarks.accuracy.cross_prompt.COVERAGE_LABEL_COUNTS", (4,))
    monkeypatch.setattr("benchmarks.accuracy.cross_prompt.CURVE_LABEL_COUNTS", (0, 4))
    monkeypatch.setattr("benchmarks.accuracy.cross_prompt.MIN_CURVE_TEST_ESSAYS", 1)
    ellipse_test_path = tiny.write_csv(tmp_path / "ellipse-test.csv", tiny_corpora.generate_ellipse_rows("test"))
    arguments = [
        *tiny_corpora.write_corpora(tmp_path),
        *("--ellipse-test", ellipse_test_path, "--asap-plus-plus", tiny_corpora.write_asap_plus_plus(tmp_path)),
        *("--encoder", encoder, "--draws", 1, "--output", tmp_path / "out", "--plot", tmp_path / "curve.png"),
    ]
    rows = run_benchmark("accuracy.__main__", *arguments)
    assert float(rows["0"][8]) > 0.2  # the mean over ASAP's prompts
    assert rows["mean QWK"] == [rows["0"][8], rows["4"][8]]
    assert rows["4"][10].endswith("%")
    assert len(rows["QWK"]) == 9
    assert [rows[name][0] for name in ("ELLIPSE", "ASAP 2.0")] == ["30", "60"]
    assert {"Prompt 0", "Prompt 1"} <= rows.keys()
    assert (tmp_path / "curve.png").is_file()

    monkeypatch.delattr("essay_tat.training.closed_form._build_terms")  # any new fit would fail
    assert run_benchmark("accuracy.__main__", *arguments) == rows
