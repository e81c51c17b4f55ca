"""Test label parsing, rubric files and data splits."""

import datasets
import numpy as np
import openpyxl
import pytest
import tiny
from hypothesis import given
from hypothesis import strategies as st

from configuration_tat import Trait
from data_tat.errors import InputError, Parameter
from data_tat.essays import read_essays
from data_tat.label_validation import parse_label, validate_label
from data_tat.labeled_rows import PrivateNote
from data_tat.splits import assign_folds, compute_group_ids, make_kfold_splits, read_folds
from essay_tat import load_marks


@pytest.fixture
def write_table(tmp_path):
    """Return a function that writes a CSV file with the given columns and a distinct essay in each row."""

    def write_columns(**columns):
        columns.setdefault("essay", [tiny.generate_essay(seed=row) for row in range(len(next(iter(columns.values()))))])
        rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
        return tiny.write_csv(tmp_path / "marks.csv", rows)

    return write_columns


@pytest.fixture
def write_rubric(tmp_path):
    def write_yaml(text):
        (path := tmp_path / "rubric.yaml").write_text(text)
        return path

    return write_yaml


def test_scales_and_kinds_are_inferred_with_a_note(write_table):
    essays = load_marks(write_table(Ideas=[2, 4, 3], grammar=["1,5", "", 3]), traits=["Ideas", "Grammar"])
    assert essays.rubric.traits == (Trait("Ideas", 2, 4, 1, "content"), Trait("Grammar", 1.5, 3, 0.5, "mechanics"))
    np.testing.assert_equal(essays.labels, [[2, 1.5], [4, np.nan], [3, 3]])
    assert Parameter("scale") in essays.notes[-1].parts


@pytest.mark.parametrize(("scale", "expected"), [("1-5", (1, 5, 1)), ("0-6:0,5", (0, 6, 0.5)), ("-2 to 4", (-2, 4, 1))])
def test_explicit_scale_is_used(write_table, scale, expected):
    assert load_marks(write_table(Voice=[2, 4]), traits=["Voice"], scale=scale).rubric.traits == (
        Trait("Voice", *expected),
    )


@pytest.mark.parametrize(
    ("labels", "scale", "cause"),
    [
        ([2, 6, 3], "1-5", "row 3, column 'Ideas': the mark 6 is not on the scale 1 to 5"),
        ([2, 3, 2.3], "1-5", "row 4.*2.3"),
        ([2, 3, 44, 4], None, "row 4.*44 is far from the others"),
        ([2, 3, 44, 4, 33], None, "row 6.*33 is far from the others"),
        (["good", 3], None, "row 2.*'good' is not a number"),
        ([3, 3], None, "every mark is 3"),
        ([2, 3], "five", "Write it like 1-5"),
    ],
)
def test_invalid_label_or_scale_raises_with_cause(write_table, labels, scale, cause):
    with pytest.raises(InputError, match=cause):
        load_marks(write_table(Ideas=labels), traits=["Ideas"], scale=scale)


def test_level_names_are_parsed_and_total_is_computed(write_table, write_rubric):
    path = write_rubric(tiny.RUBRIC.replace("Ideas, min", "Ideas, levels: {Weak: 1, Strong: 5}, min"))
    essays = load_marks(write_table(Ideas=["weak ", "STRONG", 3], Grammar=[2, 4, "n/a"]), rubric=path)
    np.testing.assert_equal(essays.labels, [[3, 1, 2], [9, 5, 4], [np.nan, 3, np.nan]])


def test_rubric_accepts_string_numbers_and_capitalized_kinds(write_table, write_rubric):
    path = write_rubric('{"traits": [{"name": "A", "min": "1", "max": 5, "step": 5E-01, "kind": "Content"}]}')
    assert load_marks(write_table(A=[1, 2]), rubric=path).rubric.traits == (Trait("A", 1, 5, 0.5, "content"),)


def test_total_is_computed_when_one_part_has_two_raters(write_table, write_rubric):
    essays = load_marks(write_table(Ideas=[1, 4], Ideas_2=[2, 4], Grammar=[2, 5]), rubric=write_rubric(tiny.RUBRIC))
    assert (essays.labels[:, 0].tolist(), essays.targets[:, 0].tolist()) == ([3, 9], [3.5, 9])


def test_total_that_differs_from_sum_raises(write_table, write_rubric):
    with pytest.raises(InputError, match="row 3: 'Total' is 9, but its parts add up to 7"):
        load_marks(write_table(Total=[3, 9], Ideas=[1, 3], Grammar=[2, 4]), rubric=write_rubric(tiny.RUBRIC))


@pytest.mark.parametrize(
    ("text", "cause"),
    [("traits: [", "not valid YAML"), ("traits: [{name: A, min: 1}]", "max must be"), ("A: 1", "needs `traits`")],
)
def test_invalid_rubric_file_raises(write_table, write_rubric, text, cause):
    with pytest.raises(InputError, match=cause):
        load_marks(write_table(A=[1, 2]), rubric=write_rubric(text))


@pytest.mark.parametrize(
    "names", [("Ideas", "Ideas_2"), ("Ideas 1", "Ideas 2"), ("rater1_ideas", "rater2_ideas"), ("Ideas", "Ideas (R2)")]
)
def test_targets_average_two_raters(write_table, names):
    essays = load_marks(write_table(**{names[0]: [1, 4, ""], names[1]: [2, "", 5]}), traits=["Ideas"])
    assert essays.targets[:, 0].tolist() == [1.5, 4, 5]
    assert essays.labels[:, 0].tolist() == [1, 4, 5]


def test_notes_list_excluded_rows(write_table):
    essays = load_marks(
        write_table(Ideas=[1, "", 2, 3], essay=["One.", "Two.", " ", "Four."]), traits=["Ideas"], scale="1-5"
    )
    assert (essays.texts, essays.unlabeled_texts) == (["One.", "Four."], ["Two."])
    assert essays.notes[-2:] == [
        "Essays with no marks, which serve to show the class's spread: 1.",
        "Left out 1 row (4). The essay is empty.",
    ]


def test_unlabeled_rows_without_a_usable_essay_are_excluded(write_table):
    texts = [tiny.generate_essay(seed=seed) for seed in range(5)]
    essays = load_marks(
        write_table(A=[1, 2, 3, "", "EX", "-", "", ""], essay=[*texts, "", "absent", "x.txt"]), traits="A"
    )
    assert essays.unlabeled_texts == texts[3:]
    assert "Left out 3 rows (7, 8, 9). There are no marks." in essays.notes
    with pytest.raises(InputError, match=r"no row has both an essay and a mark\. There are no marks"):
        load_marks(write_table(A=["", ""]), traits="A")


@pytest.mark.parametrize("labels", [[2, 3, 6], [1, 8, 9], [55, 80, 85], [3, 4, 4]])
def test_scale_from_few_labels_tolerates_gaps_and_has_a_warning(write_table, labels):
    essays = load_marks(write_table(A=labels), traits="A")
    assert essays.notes[-1].startswith(
        f"Warning: the scales were guessed from very few marks (A {labels[0]} to {labels[-1]})"
    )


def test_gap_is_an_outlier_in_a_larger_sample(write_table):
    with pytest.raises(InputError, match="9 is far from the others"):
        load_marks(write_table(A=[2, 3] * 5 + [9]), traits="A")


@pytest.mark.parametrize(
    ("levels", "low_name", "high_name"),
    [
        ("{Low: {value: 1, description: Little support}, High: 2}", "Low", "High"),
        ("{Low: {mark: '1', description: ' Little support '}, High: {score: 2}}", "Low", "High"),
        ("[{name: Low, value: 1, description: Little support}, {name: High, mark: 2}]", "Low", "High"),
        ("{1: {name: Low, description: Little support}, 2: {name: High}}", "Low", "High"),
        ("[{score: 1, description: Little support}, {name: 2}]", "1", "2"),
        ("{1: Little support, '2': {description: }}", "1", "2"),
        ("{1: {description: Little support}, 2: {}}", "1", "2"),
    ],
)
def test_rubric_levels_may_have_descriptions(write_table, write_rubric, levels, low_name, high_name):
    path = write_rubric(f"traits: [{{name: A, min: 1, max: 2, description: Uses evidence, levels: {levels}}}]")
    essays = load_marks(write_table(A=[low_name, 2]), rubric=path)
    trait = essays.rubric["A"]
    assert (trait.description, trait.levels) == ("Uses evidence", {low_name: 1, high_name: 2})
    assert trait.level_descriptions == {low_name: "Little support"}
    assert essays.labels[:, 0].tolist() == [1, 2]


@pytest.mark.parametrize(
    ("levels", "cause"),
    [
        ("{Low: Little support}", "level 'Low' needs exactly one value"),
        ("{Low: {value: 1, mark: 2}}", "exactly one value"),
        ("{Low: {value: 1, description: Short, unclear}}", "unknown setting 'unclear'.*quotes"),
        ("{Low: {value: 1, description: [a]}}", "description must be text"),
        ("[{name: Low, value: 1}, {name: Low, value: 2}]", "'Low' appears twice"),
        ("{No: 1}", "put quotes around names"),
        ("{3: Beyond the scale}", "not on the scale"),
        ("[Low, High]", "levels must map"),
    ],
)
def test_invalid_rubric_level_raises(write_table, write_rubric, levels, cause):
    with pytest.raises(InputError, match=cause):
        load_marks(
            write_table(A=[1, 2]), rubric=write_rubric(f"traits: [{{name: A, min: 1, max: 2, levels: {levels}}}]")
        )


def test_essays_load_from_file_references_and_datasets(write_table, tmp_path):
    rows = tiny.generate_labeled_rows(3)
    for row in rows:
        (tmp_path / f"{row['id']}.txt").write_text(row["essay"])
    reference_table = write_table(essay=[f"{row['id']}.txt" for row in rows], Ideas=[row["Ideas"] for row in rows])
    for source in (reference_table, datasets.Dataset.from_list(rows)):
        assert load_marks(source, traits=["Ideas"], scale="1-5").texts == [row["essay"] for row in rows]


def test_group_ids_link_duplicates_and_groups_transitively(write_table):
    texts = ["It rained.", "Name: Nora Quill\nClass: 8B\nIT  RAINED!", "Three.", "Four.", "Five."]
    path = write_table(Ideas=[1, 2, 3, 4, 5], essay=texts, student=["a", "Zoë B", "zoe\u0308\xa0b ", "", ""])
    assert compute_group_ids(load_marks(path, traits=["Ideas"], groups=["Student"])).tolist() == [0, 0, 0, 1, 2]


@given(st.lists(st.integers(0, 30), max_size=80), st.integers(0, 9))
def test_folds_keep_groups_intact_and_are_not_empty(extra_group_ids, seed):
    group_ids = np.array([*range(5), *extra_group_ids])
    fold_ids = assign_folds(group_ids, seed)
    assert set(fold_ids) == set(range(5))
    assert len(set(zip(group_ids, fold_ids, strict=True))) == len(set(group_ids))


@pytest.mark.parametrize("include_dev", [False, True])
@pytest.mark.parametrize("group_count", [3, 4])
def test_fewer_groups_than_folds_give_one_split_each(group_count, include_dev):
    splits = make_kfold_splits(assign_folds(np.arange(group_count), seed=0), include_dev).values()
    assert sorted(split.test.tolist() for split in splits) == [[index] for index in range(group_count)]
    assert {(len(split.train), len(split.dev)) for split in splits} == {(group_count - 1 - include_dev, include_dev)}


def test_two_groups_cannot_be_split():
    with pytest.raises(InputError, match="at least 3 different essays or groups, and there are 2"):
        assign_folds(np.array([0, 0, 1, 1]), seed=0)


def test_read_folds_raises_on_separated_group(tmp_path):
    rows = [{"essay_id": name, "fold": "0.0", "split": subset} for name, subset in (("a", "train"), ("b", "test"))]
    with pytest.raises(InputError, match="separates a and b"):
        read_folds(tiny.write_csv(tmp_path / "folds.csv", rows), ["a", "b"], np.array([0, 0]))


@pytest.mark.parametrize(
    ("trait", "other_columns"),
    [
        ("Ideas", ["Ideas (2)"]),
        ("Language", ["Second language"]),
        ("Q1", ["Q1.1", "Q1.2"]),
        ("Ideas", ["Ideas 2", "Ideas 3"]),
    ],
)
def test_similarly_named_column_is_not_a_rater_column(write_table, trait, other_columns):
    essays = load_marks(write_table(**{trait: [4, 5]}, **dict.fromkeys(other_columns, (1, 1))), traits=[trait])
    assert essays.targets[:, 0].tolist() == [4, 5]
    assert np.isnan(essays.raters).all()


def test_rater_labels_are_doubled_when_resolved_label_is_their_sum(write_table):
    essays = load_marks(
        write_table(Ideas=[3, 9, ""], Ideas_1=[1, 4, 2], Ideas_2=[2, 5, 3]), traits=["Ideas"], scale="2-10"
    )
    assert essays.targets[:, 0].tolist() == [3, 9, 5]
    assert essays.raters[..., 0].tolist() == [[2, 8, 4], [4, 10, 6]]


def test_level_named_none_is_not_missing(write_table, write_rubric):
    path = write_rubric("traits: [{name: A, min: 0, max: 2, levels: {None: 0, Much: 2}}]")
    assert load_marks(write_table(A=["none", "Much"]), rubric=path).labels[:, 0].tolist() == [0, 2]


def test_total_is_validated_when_a_part_has_two_raters(write_table, write_rubric):
    with pytest.raises(InputError, match="row 3: 'Total' is 10, but its parts add up to 8"):
        load_marks(
            write_table(Total=[4, 10], Ideas=[1, 4], Ideas_2=[3, 4], Grammar=[2, 4]), rubric=write_rubric(tiny.RUBRIC)
        )


def test_placeholder_rows_are_excluded_from_scale_inference(write_table):
    texts = [*(tiny.generate_essay(seed=seed) for seed in range(3)), "not handed in", "Class average"]
    essays = load_marks(write_table(Ideas=[2, 3, 5, 0, 3.3], essay=texts), traits=["Ideas"])
    assert essays.rubric.traits[0].scale == "2 to 5"
    assert "Left out 2 rows (5, 6)" in " ".join(essays.notes)


def test_step_is_half_only_for_trait_with_half_labels(write_table):
    essays = load_marks(write_table(A=[2, 3], B=[2.5, 3]), traits=["A", "B"], scale="1-5")
    assert [trait.step for trait in essays.rubric.traits] == [1, 0.5]


def test_duplicate_trait_name_raises(write_table):
    with pytest.raises(InputError, match="named twice"):
        load_marks(write_table(A=[2, 3]), traits=["A", "a"])


def test_string_for_traits_or_groups_is_one_name(write_table):
    path = write_table(**{"Ideas, content": [2, 3], "gender": ["f", "m"]})
    essays = load_marks(path, traits="Ideas, content", groups="gender")
    assert essays.rubric.names == ["Ideas, content"]
    assert essays.groups == {"gender": ["f", "m"]}


@pytest.mark.parametrize(
    ("labels", "options", "parameter"),
    [
        ([2, 3], {}, "prompt"),
        ([2, 3], {"prompt": 7, "scale": "1-5"}, "scale"),
        ([2, 3], {"prompt": 7, "groups": "gender"}, "prompt"),
        ([3, 3], {"traits": "A"}, "scale"),
        ([2, 3, 44, 4], {"traits": "A"}, "scale"),
        ([2, 2.33], {"traits": "A"}, "scale"),
        (["good", 3], {"traits": "A"}, "scale"),
    ],
)
def test_error_references_python_parameter(write_table, labels, options, parameter):
    path = write_table(A=labels)
    with pytest.raises(InputError) as raised:
        load_marks(path, **options)
    assert raised.value.parameter == parameter
    assert "--" not in str(raised.value).replace(str(path), "")


@pytest.mark.parametrize(("text", "expected"), [(" WEAK", 0), ("2,5", 2.5), ("4%", 4), ("n/a", None), ("", None)])
def test_parse_label_accepts_levels_numbers_and_placeholders(text, expected):
    label = parse_label(text, Trait("Ideas", 0, 5, 0.5, levels={"Weak": 0}), "Essay 1")
    assert (label and label.value) == expected


def test_parse_label_error_lists_level_names():
    with pytest.raises(InputError, match=r"^Essay 1: 'good' is not a number or one of Weak\."):
        parse_label("good", Trait("Ideas", 0, 5, levels={"Weak": 0}), "Essay 1")


@pytest.mark.parametrize("label", [0, 6, 2.5, np.nan, np.inf])
def test_validate_label_raises_only_off_scale(label):
    trait = Trait("Ideas", 1, 5)
    validate_label(5, trait, "Essay 1")
    with pytest.raises(InputError, match=r"^Essay 1: the mark .* is not on the scale 1 to 5"):
        validate_label(label, trait, "Essay 1")


@pytest.mark.parametrize(
    "cell", ["4 / 10", "4/10", "4,0/10,0", "4.00 / 10.00", "4 out of 10", "4 Of 10", "4 pts / 10 pts", "4／10 marks"]
)
def test_denominator_sets_the_scale(write_table, cell):
    essays = load_marks(write_table(Score=[cell, "6 pts", "7½ points", 5]), traits="Score")
    assert essays.labels[:, 0].tolist() == [4, 6, 7.5, 5]
    assert essays.rubric.traits == (Trait("Score", 0, 10, 0.5),)
    assert "lowest mark found" not in " ".join(essays.notes)


@pytest.mark.parametrize(
    ("labels", "scale", "expected"),
    [
        (["85%", "70 %", 90], "0-100", [85, 70, 90]),
        (["85%", "70/100", "92%"], None, [85, 70, 92]),
        (["85%", "70%"], "50-95", [85, 70]),
        (["4/10", "11/10"], "0-12", [4, 11]),
        (["2/5", "4/5"], "1-5", [2, 4]),
        ([1, 3.5], "1, 1.5, 2, 2.5, 3, 3.5", [1, 3.5]),
        (["U", 3], "U,1,2,3", [0, 3]),
        (["b+", "A−", "B -", "F"], "F,B-,B,B+,A-,A", [4, 5, 2, 1]),
        (["EX", "WT"], "WT,WA,EX", [3, 1]),
        (["B", "A"], "B,D,P,A", [1, 4]),
        (["Incomplete", "complete"], "Incomplete,Complete", [1, 2]),
    ],
)
def test_label_formats_give_expected_values(write_table, labels, scale, expected):
    assert load_marks(write_table(Score=labels), traits="Score", scale=scale).labels[:, 0].tolist() == expected


@pytest.mark.parametrize(
    ("labels", "scale", "message"),
    [
        (["4/10", "15/20"], None, "row 3.*'15/20' is out of another maximum than '4/10'.*`prompt_column`"),
        (["4/10", "8/20"], "0-20", "row 3.*another maximum"),
        (["4/10", "85%"], "0-100", "row 3.*another maximum"),
        (["85%", 0.9], None, "row 3.*another maximum"),
        (["85%", 1], None, "row 3.*another maximum"),  # 100% without its format
        (["4/10", "3/10"], "1-5", "'4/10' is out of another maximum than that of the scale 1 to 5.*`scale`"),
        (["4/10", "3/10"], "0-100", "another maximum than that of the scale"),
        (["4/10", "11/10"], None, "row 3.*11 is not on the scale 0 to 10. Correct it, or .*`scale='0-11'`"),
        ([2, 2.25], "1-5", "2.25 is not on the scale 1 to 5. Correct it, or set a smaller step"),
        *(([3, date], None, "row 3.*is a date") for date in ("2027-03-04", "04-Mar", "Mar-04", "3/4/2027", "4.3.27")),
        (["B", "A"], None, "'B' is not a number.*`scale='F,D,C,B,A'`"),
        (["B+", "A"], None, r"`scale='F,D-,D,D\+,"),
        (["B+", "A"], "F,D,C,B,A", r"'B\+' is not one of F, D, C, B, A.*add it to the levels in `scale`"),
        (["B", 4], "F,D,C,B,A", "'4' is not one of F, D, C, B, A"),
        (["B", "A"], "C,B,b,A", "lists 'B' twice"),
    ],
)
def test_ambiguous_label_raises_with_remedy(write_table, labels, scale, message):
    with pytest.raises(InputError, match=message):
        load_marks(write_table(Score=labels), traits="Score", scale=scale)


@pytest.mark.parametrize(
    "scale",
    ["A,B,C,D,F", "F,D,C,B,B-,A", "A*,A,B,C,U", "5,4,3,2,1", "3,2,1,U", "Excellent,Good,Fair,Poor", "Pass,Fail"],
)
def test_scale_in_wrong_order_raises(write_table, scale):
    with pytest.raises(InputError, match="does not seem to run from the lowest level to the highest"):
        load_marks(write_table(Score=scale.split(",")), traits="Score", scale=scale)


def test_listed_scale_defines_levels_and_states_their_order(write_table):
    essays = load_marks(write_table(Score=["B", "C"]), traits="Score", scale="F, D, C, B, A")
    assert essays.rubric.traits == (Trait("Score", 1, 5, levels={"F": 1, "D": 2, "C": 3, "B": 4, "A": 5}),)
    assert "The lowest level is 'F' (1), and the highest is 'A' (5)." in essays.notes[-1]


def test_rater_denominators_are_doubled_with_their_labels(write_table):
    path = write_table(Ideas=["3/10", "9/10"], Ideas_1=["1/5", "4/5"], Ideas_2=["2/5", "5/5"])
    assert load_marks(path, traits="Ideas").rubric.traits[0].scale == "0 to 10"


def test_status_labels_are_missing_and_counted(write_table):
    essays = load_marks(write_table(A=["EX", "EX", 2, 3], B=["Excused", 1, "absent", 4]), traits=["A", "B"])
    np.testing.assert_equal(essays.labels, [[np.nan, 1], [2, np.nan], [3, 4]])
    assert "Read as missing marks, and not as 0: 'EX' (2), 'Excused' (1), 'absent' (1)." in essays.notes


@pytest.mark.parametrize("has_template", [True, False])
def test_handout_is_removed_and_untouched_worksheet_is_excluded(write_table, tmp_path, has_template):
    handout = "Directions: write about a journey that went wrong, and explain what you did next."
    (template := tmp_path / "handout.txt").write_text(handout)
    texts = [tiny.generate_essay(seed=seed) for seed in range(5)]
    path = write_table(A=[1, 2, 3, 4, 5, 1], essay=[*(f"{handout}\n\n{text}" for text in texts), handout])
    essays = load_marks(path, traits="A", template=template if has_template else None)
    assert essays.texts == texts
    public_notes = " ".join(note for note in essays.notes if not isinstance(note, PrivateNote))
    assert "Left out 1 row (7). There is no writing of the student's own" in public_notes
    assert "Directions" not in public_notes and str(tmp_path) not in public_notes


@pytest.mark.parametrize("column", ["prompt", "Prompt ID", "prompt_name", "essay_set", "Assignment", "task"])
def test_prompt_column_is_detected_and_scales_may_differ(write_table, column):
    path = write_table(A=[1, 2, 3, 40, 41, 42, 2], **{column: ["Pets", "pets ", "PETS", 2, "2.0", 2, ""]})
    essays = load_marks(path, traits="A")
    assert essays.prompts == ["Pets"] * 3 + ["2"] * 3 + [""]
    assert essays.select_rows([4, 0]).prompts == ["2", "Pets"]
    assert f"The column {column!r} has 2 prompts" in " ".join(essays.notes)
    assert "no prompt, or are their prompt's only one: 1." in " ".join(essays.notes)


@pytest.mark.parametrize(
    ("column", "cells", "prompt_column", "expected"),
    [
        ("prompt", "aaaaaa", None, None),
        ("prompt", "abcdef", None, None),
        ("set", "aaabbb", None, None),
        ("prompt", "aaabbb", "", None),
        ("Unit", "aaaaaa", "unit", None),
        ("Unit", "aabbcc", "unit", list("aabbcc")),
    ],
)
def test_prompts_need_a_name_and_repeated_values(write_table, column, cells, prompt_column, expected):
    path = write_table(A=[1, 2, 3] * 2, **{column: cells})
    assert load_marks(path, traits="A", prompt_column=prompt_column).prompts == expected


def test_label_column_is_not_detected_as_prompt_column(write_table):
    assert load_marks(write_table(Task=[1, 2] * 3), traits="Task").prompts is None


def test_prompt_column_without_repeated_value_raises(write_table):
    with pytest.raises(InputError, match="Fill in the prompt on every row"):
        load_marks(write_table(A=[1, 2, 3, 4], Unit=["a", "", "b", ""]), traits="A", prompt_column="Unit")


@pytest.mark.parametrize("first_labels", [["2/4", "3/4", "4/4"], [2, 3, 4]])
def test_each_prompt_may_have_its_own_denominator(write_table, first_labels):
    essays = load_marks(write_table(A=[*first_labels, "9/20", "12/20", "15/20"], prompt="aaabbb"), traits="A")
    assert essays.rubric.traits[0].scale == "0 to 20"


def test_workbook_gives_percentages_and_the_texts_that_scoring_reads(tmp_path):
    workbook = openpyxl.Workbook(write_only=True)
    for title in ("7A", "7B", "7C"):
        sheet = workbook.create_sheet(title)
        sheet.append(["Name", "Essay", "Score"])
        for row, fraction in enumerate([0.85, 0.7, 0.92, 0.9]):
            label = openpyxl.cell.WriteOnlyCell(sheet, fraction)
            label.number_format = "0%"
            handout = f"Directions: class {title} writes about a journey that went wrong."
            sheet.append([f"Pupil {title}{row}", f"{handout}\n{tiny.generate_essay(seed=f'{title}{row}')}", label])
    workbook.save(path := tmp_path / "marks.xlsx")
    essays = load_marks(path, traits="Score")
    assert essays.labels[:, 0].tolist() == [85, 70, 92, 90] * 3 and essays.rubric.traits[0].scale == "0 to 100"
    assert essays.texts == [essay.text for essay in read_essays([path])]
    assert "Directions" not in " ".join(essays.texts)
