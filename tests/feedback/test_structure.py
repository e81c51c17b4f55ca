"""The built-in discourse labeler, on invented essays."""

import json
import textwrap
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from essay_tat.feedback_generation.sentences import split_sentences
from essay_tat.feedback_generation.structure.labeler import (
    MAX_SENTENCE_COUNT,
    DiscourseLabeler,
    EssayStructure,
    find_missing_elements,
)
from essay_tat.feedback_generation.structure.network import ELEMENT_TYPES
from essay_tat.resources import DISCOURSE_MODEL_PATHS, SAMPLE_PATHS

INTRODUCTION = (
    "Have you ever tried to take a test with an empty stomach? Every morning, millions of children do exactly that. "
    "I believe that our school should give every student a free breakfast."
)
BODY = (
    "First, breakfast helps students to pay attention in class. For example, my friend used to fall asleep in math "
    "every day. When she started to eat before school, her grade went from a D to a B. Her teacher told her that she "
    "was like a different person.\n\n"
    "Another reason is that it would save families time. Many parents leave for work before their children wake up. "
    "If the school served breakfast, they would not have to worry about it. They could get to work on time, and their "
    "children would not be late either."
)
OBJECTION = (
    "Some people may argue that free breakfast would cost too much money. However, that is not true, because the "
    "school already throws away a lot of food. Last week I saw two full boxes of apples in the trash."
)
CONCLUSION = (
    "In conclusion, our school should give every student a free breakfast. It would help students to pay attention, "
    "and it would save families time."
)
ARGUMENT = "\n\n".join([INTRODUCTION, BODY, OBJECTION, CONCLUSION])
SOURCE_ANSWER = (
    "The setting affects the sailor because the storm slows him down. In the story it says that the waves were higher "
    "than the mast. This shows that he was scared and could not steer. The author also describes the cold rain, which "
    "made his hands numb. That is how the setting affected the sailor in the story."
)
EXPLANATION = (
    "A volcano is an opening in the crust of the planet. Deep underground, rock melts and collects in a chamber. Gas "
    "builds up there until the pressure forces it to the surface. The lava then cools and hardens into new rock. Over "
    "thousands of years, these layers form a mountain. Some of them are found under the sea."
)


@pytest.fixture(scope="module")
def labeler():
    return DiscourseLabeler.load()


def get_type(text, elements, sentence_start):
    return next(element["type"] for element in elements if text.startswith(sentence_start, element["start"]))


@pytest.mark.parametrize(
    "text",
    [ARGUMENT, " ".join(ARGUMENT.split()), "\n\n".join(textwrap.fill(part, 72) for part in ARGUMENT.split("\n\n"))],
    ids=["paragraphs", "no paragraph breaks", "hard-wrapped"],
)
def test_complete_argument_has_every_element(labeler, text):
    structure = labeler.analyze_text(text)
    sentence_starts = ["Have", "I", "First", "Some", "However", "When", "In"]
    assert [get_type(text, structure.elements, start) for start in sentence_starts] == list(ELEMENT_TYPES)
    assert [(element["start"], element["end"]) for element in structure.elements] == split_sentences(text)
    assert structure.missing_elements == []
    assert json.loads(json.dumps(structure.elements)) == structure.elements


def test_missing_counterclaim_is_listed_without_a_rebuttal(labeler):
    assert labeler.analyze_text("\n\n".join([INTRODUCTION, BODY, CONCLUSION])).missing_elements == ["counterclaim"]


def test_greeting_and_signature_are_not_elements(labeler):
    text = f"Dear Principal,\n\n{ARGUMENT}\n\nSincerely,\n\nA student"
    elements = labeler.analyze_text(text).elements
    assert text[elements[0]["start"] : elements[-1]["end"]] == ARGUMENT


@pytest.mark.parametrize(
    "text",
    [
        *(path.read_text(encoding="utf-8") for path in SAMPLE_PATHS),
        SOURCE_ANSWER,
        EXPLANATION,
        "",
        " \n",
        "I think that we should get free breakfast.",
        "?!\n\n" * 60,
        "😀 😀\n\n" + "книга лежит здесь. " * 30,
        f"{CONCLUSION} " * MAX_SENTENCE_COUNT,
    ],
    ids=lambda text: text[:20],
)
def test_other_texts_have_no_structure(labeler, text):
    assert labeler.analyze_text(text) == EssayStructure()


def test_assume_argument_skips_the_genre_classifier(labeler):
    assert labeler.analyze_text(SOURCE_ANSWER, assume_argument=True).elements


def test_only_confident_elements_are_selected():
    elements = [{"start": 0, "end": 4, "type": "position"}, {"start": 5, "end": 9, "type": "claim"}]
    assert EssayStructure(elements, [0.95, 0.89]).confident_elements == elements[:1]


@pytest.mark.parametrize(
    ("labeled_type", "presence", "expected"),
    [
        ("claim", {"counterclaim": 0.01, "rebuttal": 0.01}, ["counterclaim"]),
        ("claim", {"counterclaim": 0.4, "rebuttal": 0.01}, []),
        ("counterclaim", {"counterclaim": 0.01, "rebuttal": 0.01}, []),
        ("counterclaim", {"counterclaim": 0.95, "rebuttal": 0.01}, ["rebuttal"]),
    ],
)
def test_missing_elements_are_confident_and_agree_with_the_outline(labeled_type, presence, expected):
    assert find_missing_elements([{"start": 0, "end": 1, "type": labeled_type}], presence) == expected


def test_threads_get_the_same_result(labeler):
    with ThreadPoolExecutor(4) as executor:
        assert list(executor.map(labeler.analyze_text, [ARGUMENT] * 8)) == [labeler.analyze_text(ARGUMENT)] * 8


def test_loading_keeps_the_random_state():
    state = torch.get_rng_state()
    DiscourseLabeler.load()
    assert torch.equal(torch.get_rng_state(), state)


def test_built_in_files_are_small_and_credit_their_data():
    assert sum(path.stat().st_size for path in DISCOURSE_MODEL_PATHS) < 4_000_000
    assert "PERSUADE" in json.loads(DISCOURSE_MODEL_PATHS[0].read_bytes())["terms"]
