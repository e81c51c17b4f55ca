"""Sentence and paragraph boundaries."""

import textwrap

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from essay_tat.feedback_generation.sentences import split_paragraphs, split_sentences

PARAGRAPHS = [
    "Our town should keep the library open on Sundays, because many families work on every other day. I asked Mr. "
    "Okafor about it, and he agreed with me. Nobody else did.",
    "Some people say that it would cost too much to heat the building for one more day. They forget that the heating "
    "is already on all weekend. That settles it.",
]


def get_sentences(text):
    return [text[start:end] for start, end in split_sentences(text)]


@pytest.mark.parametrize(
    "sentences",
    [
        ["Mr. Lee met Dr. Ruiz at 5 p.m. on the pier.", "It was 3.5 miles away."],
        ["She asked me.", "Dad said no.", "Neither did I.", "Sam was ill.", "See no. 4 on the list."],
        ["we left early.", "it was raining.", "nobody cared"],
        ['"Stop!" she said.', '"Why?" Tom asked.', "“Now!” My little brother yelled.", "We ran."],
        ['"Is it far?"', 'Mom said, "No."'],
        ['"Go home. It is late," he said.', "I went."],
        ['It says, "Bees dance." (Ruiz 4).', "That is odd."],
        ["1. Feed the cat.", "2. Lock the door."],
        ["I won 😀 at the café.", "Zoë lost \ud83d again.", "We left."],
    ],
)
def test_sentences_have_exact_offsets(sentences):
    assert get_sentences("  " + " ".join(sentences) + " \n") == sentences


@pytest.mark.parametrize("separator", ["\n", "\r\n", "\n\n", "\n \n\t", "\u2029"])
def test_paragraph_break_ends_a_sentence_without_punctuation(separator):
    paragraphs = ["Why the Library Should Open on Sundays", PARAGRAPHS[0].rstrip("."), PARAGRAPHS[1]]
    text = separator.join(paragraphs)
    assert [text[start:end] for start, end in split_paragraphs(text)] == paragraphs
    assert get_sentences(text)[::3] == [paragraphs[0], "Nobody else did", "That settles it."]


@pytest.mark.parametrize("width", [40, 56, 72, 109])
@pytest.mark.parametrize("line_break", ["\n", "\r\n"])
def test_hard_wrapping_changes_no_boundary(width, line_break):
    text = "\n\n".join(textwrap.fill(paragraph, width) for paragraph in PARAGRAPHS).replace("\n", line_break)
    assert [" ".join(sentence.split()) for sentence in get_sentences(text)] == get_sentences("\n\n".join(PARAGRAPHS))
    assert len(split_paragraphs(text)) == 2


def test_short_paragraphs_are_not_joined():
    assert len(split_paragraphs("The first paragraph is only this long.\nThe second paragraph is no longer.")) == 2


@given(st.text(st.sampled_from("aB1 .?!\"'“”()\n\r\t\x00\x1c\xa0\u2028😀") | st.characters(), max_size=80))
@settings(deadline=None)
def test_sentences_partition_the_visible_characters(text):
    sentences = get_sentences(text)
    assert all(sentence and sentence == sentence.strip() for sentence in sentences)
    assert "".join("".join(sentences).split()) == "".join(text.split())
