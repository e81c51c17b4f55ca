"""Test that handouts and lists of works cited are removed, and that the student's words are not."""

import csv
import io
import textwrap
from itertools import count, islice
from pathlib import Path

import pytest

from data_tat.boilerplate.detection import MAX_SAMPLE_ESSAYS
from data_tat.boilerplate.handouts import Handout
from data_tat.boilerplate.removal import BoilerplateRemover, remove_boilerplate
from data_tat.boilerplate.works_cited import remove_works_cited
from data_tat.errors import InputError, Parameter
from data_tat.essays import Essay, read_essays
from data_tat.submissions import input_files

PROMPT = "Should every child learn a craft?"
DIRECTIONS = "Directions: Write about a hobby that you didn't like at first. Say what changed your mind, and why."
TOP = f"My Hobby\n\n{DIRECTIONS}\n\n{PROMPT}\n\nType your essay below."
RUBRIC = "Ideas\n\nThe essay has one clear point.\n\nSpelling\tFew words are misspelled."
HANDOUT = f"{TOP}\n\n________________\n\n{RUBRIC}"
TEXTS = [
    f"I took up {hobby} last year, and it went badly.\n\nAfter a month of {hobby}, I began to look forward to it."
    for hobby in ("knitting", "chess", "rowing", "baking", "juggling", "archery")
]
TEXT = TEXTS[0]
MLA = 'Quill, Nora. The Quiet Hive. Elm Press, 2019.\n"Bees in Winter." Field Notes, 3 May 2020, www.example.org/bees.'
APA = "Alder, B. J., & Park, Z. (2018). Why some hives fail in a wet spring. Journal of Bees, 12(3), 45-67."


@pytest.fixture(autouse=True)
def use_temporary_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def fill_worksheet(text):
    return f"{TOP}\n\n{text}\n\n{RUBRIC}"


def clean_texts(texts):
    essays, notes = remove_boilerplate([Essay(str(index), text) for index, text in enumerate(texts)])
    return [essay.text for essay in essays], notes


def write_documents(directory, texts):
    Path(directory).mkdir(parents=True)
    for index, text in enumerate(texts):
        Path(directory, f"{index}.txt").write_text(text, encoding="utf-8")


@pytest.mark.parametrize(
    "essay",
    [
        fill_worksheet(TEXT),
        f"{TOP.upper().replace("'", '’').replace(' ', '\xa0 ')}\n{TEXT}\n{RUBRIC.lower()}",
        f"{textwrap.fill(TOP, 30)}\n\n{TEXT}\n\n{textwrap.fill(RUBRIC, 25)}",
        f"{TOP} {TEXT} {' '.join(RUBRIC.split())}",
        f"{TOP}\n___{TEXT}______\n\n______\n{RUBRIC.replace('\n\n', '\t')}",
        f"1. {DIRECTIONS}\n2. {PROMPT}\n{TEXT}",
        f"{DIRECTIONS.partition(' Say')[0]}\n\n{TEXT}",
    ],
)
def test_handout_is_removed_whatever_its_formatting(essay):
    assert Handout(HANDOUT).remove_from(essay) == TEXT


@pytest.mark.parametrize(
    "text",
    [
        "Ideas are easy to find. My hobby is chess.",
        "My hobby is chess.",
        "Should every child learn a craft, you ask? I think so.",
        f'My teacher asked, "{PROMPT}" I said yes.',
        "I often wonder: should every child learn a craft?",
        "I had to write about a hobby that you didn't like at first.",
        "Chess gave me a lot of new\nideas.",
    ],
)
def test_student_sentence_that_echoes_handout_is_kept(text):
    assert Handout(HANDOUT).remove_from(text) == text
    assert Handout(HANDOUT).remove_from(fill_worksheet(text)) == text


def test_repeated_prompt_is_kept_as_a_quotation():
    text = f"{PROMPT} I think so. {PROMPT} Yes."
    assert Handout(HANDOUT).remove_from(fill_worksheet(text)) == text


def test_labels_are_removed_and_completed_sentence_starters_are_kept():
    handout = Handout("Plan your essay here.\nName: ____\nReason: ____\nReason: ____\nThe best part of it was ____.")
    essay = (
        "Plan your essay here.\nName: Bo Alder\nReason: It is fun.\nReason: It is free.\nThe best part of it was Sam."
    )
    assert handout.remove_from(essay) == "It is fun.\nIt is free.\nThe best part of it was Sam."


def test_template_is_removed_and_untouched_worksheet_is_an_error():
    write_documents("class", [fill_worksheet(TEXT), f"Name: Bo Alder\n{HANDOUT}", TEXTS[1]])
    Path("handout.md").write_text(HANDOUT)
    essays = read_essays("class", template="handout.md")
    assert [essay.text for essay in essays] == [TEXT, None, TEXTS[1]]
    assert "only the handout's text" in list(essays)[1].error
    assert essays.notes == ["class: 3 documents.", "Left out the text of handout.md from 2 essays."]
    assert Path("handout.md") in essays.paths


def test_empty_template_raises():
    Path("handout.txt").write_text("____")
    with pytest.raises(InputError, match="has no text"):
        remove_boilerplate([], "handout.txt")


@pytest.mark.parametrize("separator", ["\n\n", "\n", "\r\n"])
def test_paragraphs_in_most_essays_are_removed_and_quoted(separator):
    texts = [*map(fill_worksheet, TEXTS[:4]), HANDOUT, TEXTS[4]]
    cleaned_texts, (note,) = clean_texts([text.replace("\n\n", separator) for text in texts])
    assert cleaned_texts == [text and text.replace("\n\n", separator) for text in [*TEXTS[:4], None, TEXTS[4]]]
    assert "“Directions: Write about a hobby that you didn't…” (5)" in note


@pytest.mark.parametrize(
    "texts",
    [
        [f"{PROMPT}\n{text}" for text in TEXTS[:3]] * 4,
        [*(f"{PROMPT}\n{text}" for text in TEXTS[:4]), *(f"Essay {number}" for number in range(4))],
        [f"Dear Principal,\n{text}\nThe End\nSincerely," for text in TEXTS],
        [f"{TEXT}\n\nThis is draft {number}." for number in range(6)],
        [TEXT, f"{TEXT}\n\n{TEXTS[1]}"],
        [f"{TOP}\n\n{TEXT}", f"{TOP}\n\n{TEXT}\n\n{TEXTS[1]}"],
    ],
    ids=["copies", "half", "short lines", "drafts", "extension", "extended worksheet"],
)
def test_shared_paragraphs_that_are_not_a_class_handout_are_kept(texts):
    assert clean_texts(texts)[0] == texts


def test_blank_worksheet_is_the_template_of_a_small_class():
    assert clean_texts([HANDOUT, fill_worksheet(TEXT), TEXTS[1]])[0] == [None, TEXT, TEXTS[1]]


@pytest.mark.parametrize("placeholder", ["", "[Your story goes here]"])
@pytest.mark.parametrize("ending", ["", " What went wrong?", "\n\nMy story"])
def test_blank_worksheet_needs_no_directions_label(ending, placeholder):
    top = f"Think of a time when you learned something hard.{ending}"
    texts = [f"{top}\n\n{answer}\n\n{RUBRIC}" for answer in (placeholder, TEXT)]
    assert clean_texts(texts)[0] == [None, TEXT]


def test_short_shared_question_is_removed():
    assert clean_texts([f"Why do hobbies matter?\n\n{text}" for text in TEXTS])[0] == TEXTS


def test_long_passage_above_distinct_responses_is_removed():
    responses = [
        "The keeper stayed because he loved the sea, and nowhere else would ever have felt like home to him.",
        "In my opinion he was afraid of towns after living alone for so many years on that small rock.",
        "Duty explains it best, since a machine can fail and somebody must be ready when ships come near.",
        "Nobody offered him another job, so leaving made no sense at his age without any family to visit.",
    ]
    assert clean_texts(["\n\n".join([*TEXTS, response]) for response in responses])[0] == responses


def test_copy_with_other_line_breaks_does_not_hide_shared_paragraphs():
    texts = [*map(fill_worksheet, TEXTS[:4]), f"{TOP}\n\n{TEXT}\n\n{' '.join(RUBRIC.split())}"]
    assert clean_texts(texts)[0] == [*TEXTS[:4], TEXT]


def test_note_suggests_template_for_a_single_worksheet_with_a_blank():
    _, (note,) = clean_texts(["Write about a hobby that you like.\n\n________"])
    assert Parameter("template") in note.parts


def test_note_suggests_template_for_a_task_in_too_few_essays():
    texts = [f"Write about a hobby that you like.\n\n{text}" for text in TEXTS[:3]]
    cleaned_texts, (note,) = clean_texts(texts)
    assert cleaned_texts == texts
    assert Parameter("template") in note.parts


def test_note_suggests_template_for_directions_that_are_kept():
    _, (note,) = clean_texts([fill_worksheet(TEXT)])
    assert Parameter("template") in note.parts


def test_each_subdirectory_is_a_class_and_each_document_is_parsed_once(monkeypatch):
    write_documents("school/a", map(fill_worksheet, TEXTS[:4]))
    write_documents("school/b", TEXTS)
    paths, read_document = [], input_files.read_document
    monkeypatch.setattr(input_files, "read_document", lambda path: paths.append(path) or read_document(path))
    assert [essay.text for essay in read_essays("school")] == TEXTS[:4] + TEXTS
    assert len(paths) == 10


def test_documents_named_together_are_a_class():
    write_documents("class", map(fill_worksheet, TEXTS))
    assert [essay.text for essay in read_essays(sorted(Path("class").iterdir()))] == TEXTS


def test_table_is_a_class_and_keeps_its_cells():
    with Path("t.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["id", "essay"], *enumerate(map(fill_worksheet, TEXTS))])
    essays = list(read_essays("t.csv"))
    assert [essay.text for essay in essays] == TEXTS
    assert essays[0].cells["essay"] == fill_worksheet(TEXT)


def test_stream_is_read_ahead_by_a_bounded_count():
    numbers = count()
    stream = ((Essay("", f"{DIRECTIONS}\nEssay {number}"), ("table",)) for number in numbers)
    essays = list(islice(BoilerplateRemover(None, [].append).clean_essays(stream), MAX_SAMPLE_ESSAYS + 10))
    assert essays[-1].text == f"Essay {MAX_SAMPLE_ESSAYS + 9}"
    assert next(numbers) < 2 * MAX_SAMPLE_ESSAYS + 10


@pytest.mark.parametrize(
    "suffix",
    [
        f"\n\nWorks Cited\n\n{MLA}",
        f"\r\nREFERENCES:\r\n{APA}\r\n{APA}\r\n",
        f"\n\nReferences\n\n{textwrap.fill(APA, 60, subsequent_indent='    ')}",
        "\n\nSources\n- https://example.org/bees\n- my aunt's book about bees\n- Interview with Mr. Park, May 2026.",
        "\n\nBibliography\n1. The Quiet Hive by Nora Quill",
        f"\n\n{MLA}",
        f"\n{APA}",
        "\nPark, Z. (2015). Why do bees dance? A study of six hives. Journal of rural insect life, 3, 1-9.",
        f" Works Cited {MLA.replace('\n', ' ')}",
        "\n\nWork Sited\nhttps://example.org/a",
        "\n\nSources:\nNational Geographic Kids\nMy science textbook",
        "\n\nWorks Cited\nUnited States, Department of Farms. Report on the health of honey bee colonies in the "
        "western states. Government Printing Office, 2018.\nThe Book of Bees. Second Edition, Elm Press, 2011.",
        "\nSources: www.example.org, www.example.com",
    ],
)
def test_works_cited_list_is_removed(suffix):
    assert remove_works_cited(TEXT + suffix) == TEXT


def test_prose_after_works_cited_list_is_kept():
    assert remove_works_cited(f"{TEXT}\n\nWorks Cited\n{MLA}\n\n{TEXTS[1]}") == f"{TEXT}\n\n{TEXTS[1]}"


@pytest.mark.parametrize(
    "suffix",
    [
        "\n\nSources\n\nMost of our power has come from coal since 1950. That has to change.",
        "\n\nSources\nWind\nSun",
        "\n\nReferences\n\nAN EMPLOYER WILL ASK FOR TWO OF THEM IN 2030.",
        "\n\nParis, France. I will never forget the summer of June 2019.",
        "\n\nSources\nIn 1990 we used coal\nnow we use wind and its better",
        "\n\nFinally, Dr. Park moved away in 2019.",
        "\n\nQuill (2019) says that bees sleep, and I believe her.",
        '\n\n"Goodbye." It was May 3, 2019.',
        "\n\nYou can read more about it at www.example.org.",
        " Sources: my aunt told me most of this in 2019, and I trust her.",
    ],
)
def test_prose_that_resembles_works_cited_is_kept(suffix):
    assert remove_works_cited(TEXT + suffix) == TEXT + suffix


def test_works_cited_list_is_removed_from_standard_input_with_a_note(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(f"{TEXT}\n\nWorks Cited\n{MLA}".encode())))
    essays = read_essays("-")
    assert [essay.text for essay in essays] == [TEXT]
    assert essays.notes == ["Left out a list of works cited from 1 essay (stdin)."]
