"""Segmentation of an essay into paragraphs and sentences."""

from hypothesis import given
from hypothesis import strategies as st

from essay_tat.reports.segmentation import MAX_SENTENCE_WORDS, SegmentedText
from essays_tat import WORD_PATTERN


def split_paragraphs(text):
    segmented = SegmentedText(text)
    return [" ".join(segmented.words[words]) for words in segmented.paragraphs]


def test_hard_wrapped_lines_are_joined_and_other_line_breaks_end_a_paragraph():
    line = "Last summer I learned to keep bees, and it took"
    assert split_paragraphs(f"Bees\r\n{line}\r\n{line} long.\n\nThen\nThe end.\n\nhoney.") == [
        "Bees",
        f"{line} {line} long.",
        "Then",
        "The end.",
        "honey.",
    ]


def test_direction_override_is_replaced():
    assert split_paragraphs("one \u202etwo") == ["one \ufffdtwo"]


@given(st.text(st.sampled_from('ab.!" \n\r\t\ufeff\u2029😀é'), min_size=1, max_size=300).filter(WORD_PATTERN.search))
def test_paragraphs_and_sentences_partition_the_words(text):
    segmented = SegmentedText(text)
    assert " ".join(split_paragraphs(text)).split(" ") == WORD_PATTERN.findall(text)
    assert [word for sentence in segmented.split_sentences() for word in segmented.words[sentence]] == segmented.words
    assert all(sentence.stop - sentence.start <= MAX_SENTENCE_WORDS for sentence in segmented.split_sentences())
