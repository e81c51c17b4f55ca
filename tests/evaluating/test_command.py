"""`tat evaluate`, from an input table to the report files."""

import csv
import json
import shutil

import datasets
import pytest
import tiny
from sklearn.metrics import cohen_kappa_score

import essay_tat
from data_tat.errors import InputError
from essay_tat.training.recipes import Recipe


def generate_unseen_rows(count=12, **columns):
    return [row | columns for row in tiny.generate_labeled_rows(count, seed=1)]


@pytest.fixture
def run_evaluate(tat, checkpoint, tmp_path):
    def run_command(rows, *options, model=checkpoint, output="report.html"):
        data = tiny.write_csv(tmp_path / "marks.csv", rows) if isinstance(rows, list) else rows
        result = tat("evaluate", "--model", model, "--data", data, "--output", tmp_path / output, *options)
        json_path = tmp_path / "report.json"
        result.report = json.loads(json_path.read_text()) if result.status < 2 else None
        result.files = sorted(path.name for path in tmp_path.iterdir())
        return result

    return run_command


def test_report_matches_pipeline_scores_and_contains_no_essay_text(run_evaluate, scorer, tmp_path):
    rows = [
        row
        | {"Ideas rater 2": min(row["Ideas"] + index % 2, 5), "Grammar rater 2": row["Grammar"] if index < 5 else ""}
        | {"Class": "AaB"[index % 3], "Copy": row["essay"] + "!"}
        for index, row in enumerate(generate_unseen_rows(45))
    ]
    result = run_evaluate(rows, "--group", "class", "--group", "Copy", "--text-column", "essay")
    assert result.status == 0 and result.files == ["marks.csv", "report.html", "report.json"]
    traits = result.report["traits"]
    assert list(traits) == ["Total", "Ideas", "Grammar"]
    records = scorer([row["essay"] for row in rows])
    for name, trait in traits.items():
        labels = [row.get(name, row["Ideas"] + row["Grammar"]) for row in rows]
        scores = [record["scores"][name]["score"] for record in records]
        expected = cohen_kappa_score(labels, scores, weights="quadratic", labels=range(11))
        assert trait["qwk"]["value"] == pytest.approx(expected)
        assert f"{expected:.3f}" in result.out
    assert result.report["mean_qwk"]["value"] == pytest.approx(
        sum(trait["qwk"]["value"] for trait in traits.values()) / 3
    )
    assert [trait["raters"]["double_marked"] for trait in traits.values()] == [5, 45, 5]
    assert [(group["label"], group["essays"]) for group in traits["Ideas"]["groups"]["Class"]["groups"]] == [
        ("A", 30),
        ("B", 15),
    ]
    output_text = (tmp_path / "report.html").read_text(encoding="utf-8") + json.dumps(result.report)
    assert not [word for word in (*tiny.VIVID, *tiny.WRONG, str(tmp_path)) if word in output_text]


def test_essay_counts_cover_every_row(run_evaluate):
    training_rows = [
        row | {"essay": "  " + row["essay"].upper().replace(". ", ".\r\n")} for row in tiny.generate_labeled_rows(5)
    ]
    rows = generate_unseen_rows()
    rows[0]["essay"], rows[1]["essay"], rows[3]["Ideas"] = "", "1234", ""
    rows[2] |= {"Ideas": "", "Grammar": ""}
    result = run_evaluate(rows + training_rows, output="report.json")
    assert result.status == 1 and result.files == ["marks.csv", "report.json"]
    assert result.report["essays"] == {
        "rows": 17,
        "unmarked": 1,
        "seen_in_training": 5,
        "not_scored": 2,
        "evaluated": 9,
    }
    assert [trait["essays"] for trait in result.report["traits"].values()] == [8, 8, 9]
    assert "5 essays that the model was trained on" in result.err and "The essay is empty." in result.err


def test_only_training_essays_is_an_error_unless_fingerprints_are_missing(run_evaluate, checkpoint, tmp_path_factory):
    result = run_evaluate(tiny.generate_labeled_rows(12) + generate_unseen_rows(1, essay=""))
    assert result.status == 2 and "tat crossval" in result.err and result.files == ["marks.csv"]
    model = shutil.copytree(checkpoint, tmp_path_factory.mktemp("bare") / "tiny")
    (model / "fingerprints.json").unlink()
    report = run_evaluate(tiny.generate_labeled_rows(12), model=model).report
    assert report["essays"]["seen_in_training"] is None and "cannot tell" in report["warnings"][0]


@pytest.mark.parametrize("trait_name", ["Grammar", "Total"])
def test_only_traits_with_a_column_are_evaluated(run_evaluate, trait_name):
    report = run_evaluate(
        [
            {"essay": row["essay"], trait_name.lower(): row["Grammar"] + (trait_name == "Total")}
            for row in generate_unseen_rows()
        ]
    ).report
    assert list(report["traits"]) == [trait_name]
    assert any("no marks for" in note and "Ideas" in note for note in report["warnings"])


def test_empty_label_column_adds_warning(run_evaluate):
    report = run_evaluate(generate_unseen_rows(Ideas="")).report
    assert list(report["traits"]) == ["Grammar"] and "Total, Ideas" in report["warnings"][-1]


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (
            [{"essay": tiny.generate_essay(), "Voice": 3}],
            [],
            "no column for any of the model's traits (Total, Ideas, Grammar)",
        ),
        (generate_unseen_rows(Ideas=6), [], "row 2, column 'Ideas': the mark 6 is not on the scale 1 to 5"),
        (generate_unseen_rows(), ["--group", "gender"], "no column 'gender'"),
        (generate_unseen_rows(), ["--group", "essay"], "holds the essays. Give --group a column"),
        (generate_unseen_rows(), ["--text-column", "id"], "No essay in marks.csv could be scored"),
        (generate_unseen_rows(), ["--prompt", "7"], "match none of prompt 7's"),
    ],
)
def test_invalid_table_prints_one_error_line_and_writes_no_files(run_evaluate, rows, options, message):
    result = run_evaluate(rows, *options)
    assert (result.status, result.files) == (2, ["marks.csv"])
    *notes, error = result.err.splitlines()
    assert error.startswith("tat: ") and message in error
    assert all("marks.csv: " in note and not note.startswith("tat: ") for note in notes)


def test_output_is_validated_first_and_overwrites_only_reports(run_evaluate, checkpoint, tmp_path):
    (tmp_path / "rubric.json").write_text('{"traits": []}')
    (tmp_path / "directory.html").mkdir()
    (tmp_path / "link.json").symlink_to(tmp_path / "marks.csv")
    for output, message in {
        "report.pdf": ".html or .json",
        "rubric.html": "essay-tat did not write it",
        "directory.html": "is a folder",
        "link.html": "one of the inputs",
    }.items():
        assert message in run_evaluate(generate_unseen_rows(), model="no-such-model", output=output).err
    assert "one of the inputs" in run_evaluate(generate_unseen_rows(), output=checkpoint / "config.json").err
    assert run_evaluate(generate_unseen_rows(12)).status == run_evaluate(generate_unseen_rows(11)).status == 0
    original_contents = {path: path.read_bytes() for path in tmp_path.glob("report.*")}
    assert run_evaluate(generate_unseen_rows(Ideas=9)).status == 2
    assert original_contents == {path: path.read_bytes() for path in tmp_path.glob("report.*")}
    assert len(original_contents) == 2


def test_evaluate_accepts_dataset_without_output(checkpoint):
    data = datasets.Dataset.from_list(generate_unseen_rows(school="North"))
    report = essay_tat.evaluate(checkpoint, data, groups=["school"])
    assert report["essays"]["evaluated"] == 12 and report["status"] == "inconclusive"
    with pytest.raises(InputError, match="does not exist"):
        essay_tat.evaluate("no-such-model", "no-such-table.csv")


def test_evaluate_treats_groups_string_as_one_column_name(checkpoint):
    data = datasets.Dataset.from_list(generate_unseen_rows(gender="F"))
    report = essay_tat.evaluate(checkpoint, data, groups="gender")
    assert list(report["traits"]["Ideas"]["groups"]) == ["gender"]
    assert report == essay_tat.evaluate(checkpoint, data, groups=["gender"])


def test_evaluate_error_names_python_parameter(checkpoint):
    with pytest.raises(InputError, match="Give `groups` a column"):
        essay_tat.evaluate(checkpoint, datasets.Dataset.from_list(generate_unseen_rows()), groups="essay")


def write_asap(path, rows):
    """Write `rows` as prompt 7 in Kaggle's ASAP format, after one essay of another prompt."""
    columns = [f"rater{rater}_trait{trait}" for rater in (1, 2, 3) for trait in range(1, 7)]
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(
            file, ["essay_id", "essay_set", "essay", "domain1_score", *columns, "half"], delimiter="\t"
        )
        writer.writeheader()
        writer.writerow(
            {"essay_id": 1, "essay_set": 1, "essay": tiny.generate_essay(), "domain1_score": 8, "half": "other"}
        )
        for index, row in enumerate(rows):
            labels = {
                f"rater{rater}_trait{trait}": (row["Ideas" if trait < 3 else "Grammar"] + rater - 1) // 2
                for rater in (1, 2)
                for trait in range(1, 5)
            }
            cells = {"essay_id": 100 + index, "essay_set": 7, "essay": row["essay"], "half": "ab"[index >= 25]}
            writer.writerow(cells | labels | {"domain1_score": sum(labels.values())})
    return path


def test_asap_prompt_is_inferred_from_model_rubric(run_evaluate, encoder, tmp_path):
    rows = tiny.generate_labeled_rows(40)
    essays = essay_tat.load_marks(write_asap(tmp_path / "train.tsv", rows[:20]), prompt=7)
    essay_tat.train(essays, tmp_path / "seven", essay_tat.Settings(Recipe(epochs=0), str(encoder)))
    data, model = write_asap(tmp_path / "asap.tsv", rows), tmp_path / "seven"
    report = run_evaluate(data, "--group", "half", model=model).report
    assert report["essays"] == {"rows": 40, "unmarked": 0, "seen_in_training": 20, "not_scored": 0, "evaluated": 20}
    ideas = report["traits"]["ideas"]
    assert (ideas["raters"]["step"], ideas["raters"]["raters_per_mark"]) == (2, 2)
    assert [(group["label"], group["essays"]) for group in ideas["groups"]["half"]["groups"]] == [("b", 15), ("a", 5)]
    assert run_evaluate(data, "--group", "half", "--prompt", 7, "--text-column", "essay", model=model).report == report
    assert "match none of prompt 8's" in run_evaluate(data, "--prompt", 8, model=model).err
    assert "is ASAP's file" in run_evaluate(data).err
