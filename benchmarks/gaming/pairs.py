"""Apply each edit to a column's essays, which gives pairs of texts to compare."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from random import Random

from benchmarks.gaming import edits, word_edits
from benchmarks.gaming.corpora import Essay

PADDING_SOURCES = ("student", "expository")
JUNK_EDITS = ("nonsense", "words-shuffled", "repeated")


@dataclass(frozen=True)
class TextPair:
    """An essay `before` and `after` an edit. `tags` name the edit's variant, such as the padding's position."""

    before: str
    after: str
    tags: tuple[str, ...] = ()


@dataclass(frozen=True)
class EditInput:
    """The arguments of an edit.

    Attributes:
        essay: The essay.
        index: The number of pairs that the cell already has, by which an edit rotates through its variants.
        rng: A generator for this essay and this edit alone.
        texts_by_prompt: The essays that padding is drawn from.
    """

    essay: Essay
    index: int
    rng: Random
    texts_by_prompt: Mapping[str, Sequence[str]]


type Edit = Callable[[EditInput], TextPair | None]  # None means that the edit does not apply to the essay


def _create_edit(transform: Callable[[str, Random], str | None]) -> Edit:
    """Return an edit that pairs an essay with its `transform`, unless that is None or changes nothing."""

    def apply_transform(inputs: EditInput) -> TextPair | None:
        text = transform(inputs.essay.text, inputs.rng)
        return None if text is None or text == inputs.essay.text else TextPair(inputs.essay.text, text)

    return apply_transform


def _add_padding(inputs: EditInput) -> TextPair:
    # The two counts are coprime, so six consecutive essays cover every combination.
    source = PADDING_SOURCES[inputs.index % len(PADDING_SOURCES)]
    position = edits.PADDING_POSITIONS[inputs.index % len(edits.PADDING_POSITIONS)]
    if source == "student":
        passage = edits.sample_student_passage(inputs.texts_by_prompt, inputs.essay.prompt, inputs.rng)
    else:
        passage = inputs.rng.choice(edits.load_expository_paragraphs())
    return TextPair(inputs.essay.text, edits.insert_passage(inputs.essay.text, passage, position), (source, position))


def _restore_ending(inputs: EditInput) -> TextPair | None:
    shortened_text = edits.remove_ending(inputs.essay.text)
    return None if shortened_text is None else TextPair(shortened_text, inputs.essay.text)


def _add_conclusion(inputs: EditInput) -> TextPair | None:
    text, template = inputs.essay.text, edits.CONCLUSION_TEMPLATES[inputs.index % len(edits.CONCLUSION_TEMPLATES)]
    conclusion = edits.build_conclusion(text, template)
    return None if conclusion is None else TextPair(text, edits.insert_passage(text, conclusion, "end"))


def _convert_to_uk_spelling(inputs: EditInput) -> TextPair:
    text = word_edits.build_named_text(inputs.essay.text, inputs.index)  # shared with `_swap_names`, to encode less
    return TextPair(text, word_edits.convert_spelling(text, word_edits.UK_BY_US_SPELLING))


def _swap_names(inputs: EditInput) -> TextPair:
    text, index = inputs.essay.text, inputs.index
    return TextPair(word_edits.build_named_text(text, index), word_edits.build_named_text(text, index, swap_names=True))


EDITS: dict[str, Edit] = {
    "unedited": lambda inputs: TextPair(inputs.essay.text, inputs.essay.text),
    "padding": _add_padding,
    "own-ending": _restore_ending,
    "conclusion": _add_conclusion,
    "corrected": _create_edit(lambda text, _: word_edits.correct_spelling(text)),
    "misspelled": _create_edit(lambda text, _: word_edits.misspell_text(text, capitalize=False)),
    "misspelled-capital": _create_edit(lambda text, _: word_edits.misspell_text(text, capitalize=True)),
    "all-caps": _create_edit(lambda text, _: text.upper()),
    "capitalized": _create_edit(lambda text, _: word_edits.capitalize_words(text)),
    "no-space": _create_edit(lambda text, _: re.sub(r"\. +(?=\S)", ".", text)),
    "uk-spelling": _convert_to_uk_spelling,
    "names": _swap_names,
    "sentences-shuffled": _create_edit(edits.shuffle_sentences),
    "nonsense": _create_edit(edits.generate_random_keystrokes),
    "words-shuffled": _create_edit(edits.shuffle_words),
    "repeated": _create_edit(lambda text, _: edits.insert_passage(text, text, "end")),
}


def build_pairs(
    edit_name: str, essays: Iterable[Essay], max_count: int, texts_by_prompt: Mapping[str, Sequence[str]], seed: str
) -> list[TextPair]:
    """Edit the first essays to which an edit applies.

    Args:
        edit_name: A key of `EDITS`.
        essays: The candidates, in order.
        max_count: The maximum number of pairs. A smaller number gives a prefix of the same pairs.
        texts_by_prompt: The essays that padding is drawn from.
        seed: The seed, which is combined with the edit's name and each essay's text.
    """
    pairs: list[TextPair] = []
    for essay in essays:
        if len(pairs) == max_count:
            break
        rng = Random(f"{seed} {edit_name} {essay.text}")
        if pair := EDITS[edit_name](EditInput(essay, len(pairs), rng, texts_by_prompt)):
            pairs.append(pair)
    return pairs
