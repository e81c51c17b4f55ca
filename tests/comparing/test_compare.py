"""`tat compare`, on simulated runs and on real ones."""

import base64
import csv
import json
import re
from xml.etree import ElementTree

import numpy as np
import pytest
import tiny
from scipy import stats
from sklearn.metrics import cohen_kappa_score

from data_tat.errors import InputError
from data_tat.gradebook import escape_formula
from essay_tat.comparing import compare
from evaluate_tat.significance import apply_holm_correction

TRAITS = ("Ideas", "Grammar")


def write_run(directory, noise=1.0, seeds=(0, 1), folds=range(5), traits=TRAITS, shuffle=False, step=1, edit_rows=None):
    """Write a run of 150 essays. `shuffle` gives each seed its own folds, and `edit_rows` mutates the rows."""
    labels = np.random.default_rng(0).integers(0, 7, (150, len(traits)))
    rows = []
    for seed in seeds:
        fold_ids = (np.random.default_rng(seed).permutation(150) if shuffle else np.arange(150)) % 5
        raw = labels + np.random.default_rng([seed, round(100 * noise)]).normal(0, noise, labels.shape)
        for (essay_index, trait_index), label in np.ndenumerate(labels):
            if fold_ids[essay_index] in folds:
                key_cells = {
                    "id": f"{essay_index:03}",
                    "seed": seed,
                    "fold": fold_ids[essay_index],
                    "trait": escape_formula(traits[trait_index]),
                }
                score = np.clip(raw[essay_index, trait_index].round(), 0, 6)
                rows.append(
                    key_cells
                    | {"human": label * step, "score": score * step, "raw": raw[essay_index, trait_index] * step}
                )
    if edit_rows:
        edit_rows(rows)
    directory.mkdir(parents=True)
    tiny.write_csv(directory / "predictions.csv", rows)
    (directory / "summary.json").write_text(
        json.dumps({"settings": {"noise": noise}, "traits": {trait: {} for trait in traits}})
    )
    return directory


def compute_fold_qwks(directory, trait):
    """Return each fold's QWK from scikit-learn, averaged over the seeds."""
    pairs_by_fold = {}
    with (directory / "predictions.csv").open() as file:
        for row in csv.DictReader(file):
            if row["trait"] == trait:
                pairs = pairs_by_fold.setdefault(row["fold"], {}).setdefault(row["seed"], [])
                pairs.append([int(float(row[key])) for key in ("human", "score")])
    options = {"weights": "quadratic", "labels": range(7)}
    fold_qwks = [
        [cohen_kappa_score(*np.transpose(pairs), **options) for pairs in pairs_by_fold[fold].values()]
        for fold in sorted(pairs_by_fold)
    ]
    return np.mean(fold_qwks, axis=1)


@pytest.fixture
def run_compare(tat):
    def run_command(*directories):
        result = tat("compare", *directories)
        assert result.status == 0, result.err
        return " ".join(result.out.split())

    return run_command


def test_statistics_match_scikit_learn_and_scipy_after_averaging_seeds(tmp_path):
    directories = (
        write_run(tmp_path / "a"),
        write_run(tmp_path / "b", 0.4, seeds=[3, 4, 5]),
        write_run(tmp_path / "c", 1.01),
    )
    reference_run, *other_runs = compare(directories)["runs"]
    assert "t_test" not in reference_run["mean"]
    reference_qwks, results = np.array([compute_fold_qwks(directories[0], trait) for trait in TRAITS]), []
    for run, directory in zip(other_runs, directories[1:], strict=True):
        run_qwks = np.array([compute_fold_qwks(directory, trait) for trait in TRAITS])
        results += [*run["traits"].values(), run["mean"]]
        for result, qwks, baseline_qwks in zip(
            results[-3:], [*run_qwks, run_qwks.mean(0)], [*reference_qwks, reference_qwks.mean(0)], strict=True
        ):
            assert (result["qwk"], result["difference"]["qwk"]) == pytest.approx(
                (qwks.mean(), (qwks - baseline_qwks).mean())
            )
            assert result["t_test"]["p"] == pytest.approx(stats.ttest_rel(qwks, baseline_qwks).pvalue)
            assert result["bootstrap"]["low"] < result["difference"]["qwk"] < result["bootstrap"]["high"]
    for test in ("t_test", "bootstrap"):
        adjusted_p_values = [result[test]["p_holm"] for result in results]
        assert adjusted_p_values == pytest.approx(apply_holm_correction([result[test]["p"] for result in results]))
        assert [p < 0.05 for p in adjusted_p_values] == [True] * 3 + [False] * 3


@pytest.mark.parametrize("per_seed_folds", [False, True])
def test_duplicate_seeds_do_not_increase_significance(tmp_path, per_seed_folds):
    def duplicate_seeds(rows):
        rows += [
            row | {"seed": seed, "fold": (row["fold"] + seed * per_seed_folds) % 5}
            for row in rows
            for seed in (1, 2, 3)
        ]

    def compare_mean_qwk(name, edit_rows):
        directories = [write_run(tmp_path / f"{name}{noise}", noise, [0], edit_rows=edit_rows) for noise in (1, 0.9)]
        return compare(directories)["runs"][1]["mean"]

    single_seed, repeated_seeds = compare_mean_qwk("single", None), compare_mean_qwk("repeated", duplicate_seeds)
    assert repeated_seeds["t_test"] == pytest.approx(single_seed["t_test"])
    widths = [result["bootstrap"]["high"] - result["bootstrap"]["low"] for result in (single_seed, repeated_seeds)]
    assert widths[1] == pytest.approx(widths[0], rel=0.15)


def test_footnotes_explain_single_fold_and_per_seed_partitions(tmp_path, run_compare):
    single_fold_runs = [write_run(tmp_path / f"single{noise}", noise, folds=[2]) for noise in (1, 0.3)]
    result = compare(single_fold_runs)["runs"][1]["mean"]
    assert result["t_test"]["p"] is None and result["bootstrap"]["p"] < 0.05
    assert "The t-test is undefined: it needs two folds" in run_compare(*single_fold_runs)
    assert "in 2 different ways" in run_compare(
        *(write_run(tmp_path / f"own{noise}", noise, shuffle=True) for noise in (1, 0.3))
    )


def test_identical_runs_have_zero_difference_and_unique_names(tmp_path):
    first_directory = write_run(tmp_path / "x/run")
    second_directory = write_run(tmp_path / "y/run", edit_rows=list.reverse)
    _, *runs = compare([first_directory, second_directory, first_directory])["runs"]
    assert [run["name"] for run in runs] == [str(second_directory), f"{first_directory} (2)"]
    assert runs[0]["mean"]["bootstrap"] == {"low": 0, "high": 0, "p": 1, "p_holm": 1}


def test_adjacent_agreement_uses_scale_step(tmp_path):
    integer_run, half_point_run = (write_run(tmp_path / str(step), step=step) for step in (1, 0.5))
    integer_result, half_point_result = (
        compare([directory] * 2)["runs"][0]["mean"] for directory in (integer_run, half_point_run)
    )
    assert integer_result == half_point_result
    (integer_run / "summary.json").write_text(json.dumps({"traits": {trait: {"step": 0.5} for trait in TRAITS}}))
    assert compare([integer_run] * 2)["runs"][0]["mean"]["adjacent"] == integer_result["exact"]


def test_trait_is_undefined_when_a_fold_has_no_labels(tmp_path, run_compare):
    def drop_labels(rows):
        rows[:] = [row for row in rows if (row["fold"], row["trait"]) != (0, "Grammar")]

    directories = [write_run(tmp_path / str(noise), noise, edit_rows=drop_labels) for noise in (1, 0.3)]
    traits = compare(directories, tmp_path / "chart.svg")["runs"][1]["traits"]
    assert traits["Grammar"]["qwk"] is None and traits["Ideas"]["t_test"]["p"] < 0.05
    assert "a fold has no QWK" in run_compare(*directories)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"traits": (*TRAITS, "Voice")}, "only b has the trait 'Voice'"),
        ({"folds": [0, 2, 3, 4]}, "test essays differ, and only a tests essay '001'"),
        ({"shuffle": True}, r"folds differ. Essay '\d+' is in fold 0 of a \(seed 0\), but not of b.* Without `folds`"),
        ({"edit_rows": lambda rows: rows[2].update(human=9)}, r"essay '001' for 'Ideas' is \d in a, but 9 in b"),
        ({"edit_rows": list.pop}, r"essay '149' for 'Grammar' is \d in a, but missing in b \(seed 1\)"),
        ({"edit_rows": lambda rows: rows[2].update(score="nan")}, "row 4: .* must be numbers"),
        ({"edit_rows": lambda rows: rows[2].update(trait="Voice")}, "row 4: the trait 'Voice'"),
    ],
)
def test_compare_raises_on_mismatched_or_malformed_runs(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        compare([write_run(tmp_path / "a"), write_run(tmp_path / "b", **options)], tmp_path / "out.json")
    assert not (tmp_path / "out.json").exists()


def test_compare_raises_on_invalid_arguments(tmp_path):
    valid_run, malformed_run = write_run(tmp_path / "a"), write_run(tmp_path / "b")
    (malformed_run / "summary.json").write_text("[]")
    for arguments, message in [
        (([valid_run],), "at least two"),
        (([valid_run, tmp_path],), "predictions.csv: no such file"),
        (([valid_run, malformed_run],), "summary.json is damaged"),
        (([valid_run, valid_run], tmp_path / "out.pdf"), "extension"),
        (([valid_run, valid_run], valid_run / "summary.json"), "one of the inputs"),
    ]:
        with pytest.raises(InputError, match=message):
            compare(*arguments)


def test_every_output_format_escapes_names(tmp_path, run_compare):
    names, traits = ("_$\\bad{$", "<b>[red]&"), ("=$x^$", "<i>文\x1b")
    directories = [
        write_run(tmp_path / name, noise, traits=traits) for name, noise in zip(names, (1, 0.5), strict=True)
    ]
    assert compare(directories, tmp_path / "c.json") == json.loads((tmp_path / "c.json").read_text())
    compare(directories, tmp_path / "c.svg")
    compare(directories, tmp_path / "c.html")
    with pytest.warns(UserWarning, match="Glyph"):
        compare(directories, tmp_path / "c.PNG")
    assert (tmp_path / "c.PNG").read_bytes().startswith(b"\x89PNG")
    expected_names = {*names, "=$x^$", "<i>文"}
    assert expected_names <= set(ElementTree.parse(tmp_path / "c.svg").getroot().itertext())
    page = (tmp_path / "c.html").read_text(encoding="utf-8")
    assert "&lt;b&gt;[red]&amp;" in page and "<b>" not in page and "<i>" not in page
    assert base64.b64decode(re.search(r'base64,([^"]+)', page)[1]) == (tmp_path / "c.svg").read_bytes()
    text = run_compare(*directories)
    assert all(name in text for name in expected_names) and "\x1b" not in text


def test_compare_matches_crossval_summary(tmp_path, tat, marks_csv):
    directories = [tmp_path / recipe for recipe in ("huber", "svr")]
    for directory in directories:
        options = "--traits", "Ideas,Grammar", "--recipe", directory.name, "--output", directory
        result = tat("crossval", "--data", marks_csv, *options)
        assert result.status == 0, result.err
    assert tat("compare", *directories, "--output", tmp_path / "c.json").status == 0
    for run, directory in zip(json.loads((tmp_path / "c.json").read_text())["runs"], directories, strict=True):
        for trait, expected in json.loads((directory / "summary.json").read_text())["traits"].items():
            assert all(
                run["traits"][trait][key] == pytest.approx(expected[key]) for key in ("qwk", "exact", "adjacent")
            )


def shift_odd_essays(rows, column="prompt"):
    """Move every second essay to a prompt whose scale is 20 points higher, and record the prompts in `column`."""
    for row in rows:
        prompt = int(row["id"]) % 2
        row.update({column: prompt, "human": row["human"] + 20 * prompt, "score": row["score"] + 20 * prompt})


@pytest.mark.parametrize("reference_column", ["prompt", "unrecorded"])
def test_qwk_is_within_prompts_if_any_run_records_them(tmp_path, run_compare, reference_column):
    directories = [
        write_run(tmp_path / "a", 3, edit_rows=lambda rows: shift_odd_essays(rows, reference_column)),
        write_run(tmp_path / "b", 1, edit_rows=shift_odd_essays),
    ]
    comparison = compare(directories)
    for directory, run in zip(directories, comparison["runs"], strict=True):
        pairs_by_sample = {}
        for row in csv.DictReader((directory / "predictions.csv").read_text().splitlines()):
            pair = [int(float(row[key])) for key in ("human", "score")]
            pairs_by_sample.setdefault((row["trait"], row["seed"], int(row["id"]) % 2), []).append(pair)
        qwks = [
            cohen_kappa_score(*np.transpose(pairs), weights="quadratic", labels=range(27))
            for pairs in pairs_by_sample.values()
        ]
        assert run["mean"]["qwk"] == pytest.approx(np.mean(qwks))
    result = comparison["runs"][1]["mean"]
    assert 0.2 < result["bootstrap"]["low"] < result["difference"]["qwk"] < result["bootstrap"]["high"]
    assert result["t_test"]["p"] < 0.01
    assert "QWK is computed within each of 2 prompts" in run_compare(*directories)


def test_runs_with_different_prompts_raise(tmp_path):
    def rename_prompts(rows):
        shift_odd_essays(rows)
        for row in rows:
            row["prompt"] = int(row["id"]) % 3

    with pytest.raises(InputError, match="differ in the prompt of essay '002'"):
        compare(
            [write_run(tmp_path / "a", edit_rows=shift_odd_essays), write_run(tmp_path / "b", edit_rows=rename_prompts)]
        )
