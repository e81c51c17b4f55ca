"""Test the ASAP reader and builder on a generated file with the real file's columns and defects."""

import random

import datasets
import openpyxl
import pytest
import tiny

from data_tat.errors import InputError
from datasets_asap import export_parquet, load_asap
from datasets_asap.corpus import read_essays

RATER_COLUMNS = [f"rater{rater}_trait{trait}" for rater in (1, 2, 3) for trait in range(1, 7)]
HEADER = ["essay_id", "essay_set", "essay", "domain1_score", *RATER_COLUMNS]
MALFORMED_TEXTS = [
    '"He said ""wait” and it’s a café.\x9d"',
    '"This quote is never closed.',
    "I didnâ€™t see the ??? there.",
]


def generate_kaggle_rows():
    rng, rows = random.Random(0), [["1", "1", "Another prompt's essay.", "8", *[""] * 18]]
    for index in range(60):
        prompt, weights, min_label, max_label = (7, [1] * 4, 0, 3) if index < 30 else (8, [1, 1, 0, 0, 1, 2], 1, 6)
        raters = [[rng.randint(min_label, max_label) for _ in weights] for _ in range(3 if index > 50 else 2)]
        labels = [a + b for a, b in zip(*(raters[2:] * 2 or raters), strict=True)]
        rater_cells = [label for rater in raters for label in (rater + [""] * 2)[:6]]
        total = sum(weight * label for weight, label in zip(weights, labels, strict=True))
        text = MALFORMED_TEXTS[index] if index < len(MALFORMED_TEXTS) else tiny.generate_essay(seed=index)
        rows.append(
            [str(cell) for cell in (100 + index, prompt, text, total, *rater_cells, *[""] * (18 - len(rater_cells)))]
        )
    return rows


def write_tsv(path, rows, encoding="sloppy-windows-1252"):
    path.write_bytes("".join("\t".join(row) + "\r\n" for row in [HEADER, *rows]).encode(encoding))
    return path


@pytest.fixture
def tsv_path(tmp_path):
    return write_tsv(tmp_path / "training_set_rel3.tsv", generate_kaggle_rows())


def get_ids_by_split(dataset):
    return {name: list(split["essay_id"]) for name, split in dataset.items()}


def test_malformed_rows_are_kept_and_transcription_artifacts_removed(tsv_path):
    essays = read_essays(tsv_path, 7)
    assert len(essays) == 30
    assert essays[0].text.startswith('He said "wait” and it’s a café.')
    assert essays[2].text == "I didn’t see the there."


def test_labels_are_rater_sum_or_third_rater_doubled(tsv_path):
    for essay in read_essays(tsv_path, 8):
        first, second, third = essay.raters
        rater_sum = [a + b for a, b in zip(first, second, strict=True)]
        assert essay.labels == ([2 * label for label in third] if int(essay.id) > 150 else rater_sum)
        holistic, ideas, organization, _, _, fluency, conventions = essay.labels
        assert holistic == ideas + organization + fluency + 2 * conventions


def test_utf8_and_xlsx_copies_give_the_same_essays(tsv_path, tmp_path):
    workbook = openpyxl.Workbook()
    for row in [HEADER, *generate_kaggle_rows()]:
        text = row[2][1:-1].replace('""', '"') if row[2].endswith('"') else row[2]
        workbook.active.append([int(cell) if cell.isdigit() else cell or None for cell in (*row[:2], text, *row[3:])])
    workbook.save(tmp_path / "copy.xlsx")
    for copy_path in (tmp_path / "copy.xlsx", write_tsv(tmp_path / "copy.tsv", generate_kaggle_rows(), "utf-8")):
        assert read_essays(copy_path, 7) == read_essays(tsv_path, 7)


def test_inconsistent_total_raises_with_row_number(tmp_path):
    rows = generate_kaggle_rows()
    rows[5][3] = "23"
    with pytest.raises(InputError, match="row 7: domain1_score is 23"):
        read_essays(write_tsv(tmp_path / "bad.tsv", rows), 7)


def test_missing_file_error_has_download_url(tmp_path):
    with pytest.raises(InputError, match=r"kaggle\.com/c/asap-aes"):
        load_asap(tmp_path / "absent.tsv", 7)


def test_seeded_split_is_60_20_20_and_round_trips_through_parquet(tsv_path, tmp_path):
    dataset = load_asap(tsv_path, 8)
    assert dataset.num_rows == {"train": 18, "validation": 6, "test": 6}
    assert (
        get_ids_by_split(dataset)
        == get_ids_by_split(load_asap(tsv_path, 8))
        != get_ids_by_split(load_asap(tsv_path, 8, seed=1))
    )
    row = next(row for row in dataset["train"] if row["rater3_voice"] is None)
    assert row["voice"] == row["labels"][3] == row["rater1_voice"] + row["rater2_voice"]
    export_parquet(dataset, tmp_path / "parquet")
    reloaded_dataset = datasets.load_dataset(str(tmp_path / "parquet"))
    assert {name: split.to_list() for name, split in reloaded_dataset.items()} == {
        name: split.to_list() for name, split in dataset.items()
    }


def test_export_parquet_deletes_stale_split(tsv_path, tmp_path):
    dataset = load_asap(tsv_path, 8)
    export_parquet(dataset, tmp_path / "parquet")
    del dataset["validation"]
    export_parquet(dataset, tmp_path / "parquet")
    assert sorted(file.stem for file in (tmp_path / "parquet").iterdir()) == ["test", "train"]


def test_folds_table_and_directory_give_the_same_splits(tsv_path, tmp_path):
    ids_by_subset = {"train": range(100, 120), "dev": range(120, 125), "test": range(125, 140)}
    table = [
        {"essay_id": essay_id, "fold": 2, "split": subset}
        for subset, essay_ids in ids_by_subset.items()
        for essay_id in essay_ids
    ]
    (fold_directory := tmp_path / "data" / "fold_2").mkdir(parents=True)
    for subset, essay_ids in ids_by_subset.items():
        (fold_directory / f"{subset}_ids.txt").write_text("\n".join(map(str, essay_ids)))
    expected = {"train": [*range(100, 120)], "validation": [*range(120, 125)], "test": [*range(125, 130)]}
    for folds in (tiny.write_csv(tmp_path / "folds.csv", table), fold_directory.parent):
        assert get_ids_by_split(load_asap(tsv_path, 7, folds=folds, fold=2)) == expected


def test_changed_file_invalidates_cache(tsv_path):
    load_asap(tsv_path, 7)
    rows = generate_kaggle_rows()
    rows[9][2] = "A changed essay."
    changed_dataset = load_asap(write_tsv(tsv_path, rows), 7)
    assert "A changed essay." in [text for split in changed_dataset.values() for text in split["essay"]]


def test_cli_trains_on_a_prompt(tat, tsv_path, encoder, tmp_path):
    assert tat("train", "--data", tsv_path, "--prompt", 8, "--encoder", encoder, "--output", tmp_path / "m").status == 0
    (essay_path := tmp_path / "essay.txt").write_text(tiny.generate_essay())
    output = tat("score", essay_path, "--model", tmp_path / "m").out
    assert "grade 10 stories about laughter" in output
    assert "sentence_fluency" in output
