"""Add the errors that students make to correct text, and label each with the edit that corrects it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from random import Random
from typing import NamedTuple

from essay_tat.feedback_generation.errors import edits
from essay_tat.feedback_generation.errors.dictionary import (
    get_word_count,
    is_common_word,
    is_known_name,
    is_known_word,
    load_word_counts,
)
from essay_tat.feedback_generation.errors.edits import KEEP, Edit, get_inflections, get_lemmas, list_edits
from essay_tat.feedback_generation.errors.words import Word, get_word, is_sentence_end, may_start_sentence

# Each rate is the probability of one error at a word that allows it, at a density of 1.
OMISSION_RATES = {",": 0.25, "the": 0.1, "a": 0.14, "to": 0.04, "and": 0.01, "that": 0.02}
OMISSION_RATES_BY_TYPE = {"preposition": 0.035, "wording": 0.04}
REPLACEMENT_RATES = {
    "article": 0.025,
    "preposition": 0.08,
    "agreement": 0.08,
    "verb_form": 0.03,
    "apostrophe": 0.15,
    "confused_word": 0.12,
}
FREQUENT_WORD_COUNT = 5e8  # above this corpus count, a word's rate of confusion falls, so that "the" does not dominate
# From the correct form's tag to the rate of each wrong one.
INFLECTION_RATES = {
    "NN": {"NNS": 0.03},
    "NNS": {"NN": 0.12},
    "VB": {"VBZ": 0.04, "VBG": 0.035, "VBD": 0.03},
    "VBZ": {"VB": 0.22, "VBG": 0.02},
    "VBD": {"VB": 0.08, "VBZ": 0.015, "VBN": 0.02, "VBG": 0.01},
    "VBN": {"VB": 0.16, "VBD": 0.1, "VBG": 0.03},
    "VBG": {"VB": 0.11, "VBD": 0.015},
}
VOWELS = "aeiou"
DERIVATION_SUFFIXES = "e y al ic ical ive ful ous ness ment ion ation ity ence ent ance ant er able ce t cy"
MIN_SUBSTITUTE_COUNT = 2e6
SORTED_FUNCTION_WORDS = sorted(edits.FUNCTION_WORDS)


class LabeledWord(NamedTuple):
    """A word, and the edit that corrects it. The edit is None for an error that the dictionary or a rule finds."""

    word: Word
    edit: Edit | None


class _Corruption(NamedTuple):
    rate: float
    replacement: list[LabeledWord]
    replaced_count: int = 1


def synthesize_errors(words: Sequence[Word], rng: Random, density: float = 1.0) -> list[LabeledWord]:
    """Return a version of `words` with errors.

    Args:
        words: Correct text, from `split_words`.
        rng: The source of randomness.
        density: A factor for every error's rate. At 1, about an eighth of the words get an error.

    Returns:
        The new words with their labels. Their offsets are meaningless: `join_words` gives their text.
    """
    labeled_words: list[LabeledWord] = []
    index = 0
    while index < len(words):
        selected = _Corruption(1, [LabeledWord(words[index], KEEP)])
        remaining_probability = rng.random()
        for corruption in _list_corruptions(words, index, rng):
            remaining_probability -= density * corruption.rate
            if remaining_probability < 0:
                if all(edit is None or edit in list_edits(word.text) for word, edit in corruption.replacement):
                    selected = corruption
                break
        labeled_words += selected.replacement
        index += selected.replaced_count
    return labeled_words


def misspell_word(word: str, rng: Random) -> str:
    """Delete, double, transpose or replace one interior letter of `word`, which has at least three."""
    position = rng.randrange(1, len(word) - 1)
    letter, next_letter = word[position], word[position + 1]
    edits = [next_letter, letter * 2 + next_letter, next_letter + letter, rng.choice(VOWELS) + next_letter]
    edit = rng.choice([edit for edit in edits if edit != letter + next_letter])
    return word[:position] + edit + word[position + 2 :]


def _list_corruptions(words: Sequence[Word], index: int, rng: Random) -> Iterator[_Corruption]:
    word, next_word = words[index], get_word(words, index + 1)
    if next_word.separator == " " and next_word.is_alphabetic:
        yield from _list_omissions(words, index)
    if word.is_alphabetic and word.separator:
        for rate, text, edit in _list_substitutions(words, index, rng):
            yield _Corruption(rate, [LabeledWord(word._replace(text=text), edit)])
        yield from _list_additions(words, index, rng)
        if word.text.islower() and next_word.text.islower() and word.separator == next_word.separator == " ":
            yield _Corruption(0.004, [LabeledWord(next_word, edits.SWAP), LabeledWord(word, None)], 2)


def _copy_capital(text: str, source: str) -> str:
    return text.capitalize() if source[0].isupper() or text.startswith("i'") else text


def _remove_capital(word: Word) -> Word:
    text = word.text.lower()
    is_ordinary = text.partition("'")[0] != "i" and is_common_word(text)
    return (
        word._replace(text=text) if is_ordinary and (text in edits.FUNCTION_WORDS or not is_known_name(text)) else word
    )


def _list_omissions(words: Sequence[Word], index: int) -> Iterator[_Corruption]:
    """Yield the errors that leave out `words[index]`, which a space and a word follow."""
    word, next_word = words[index], words[index + 1]
    if word.text == "." and is_sentence_end(words, index) and next_word.text.lower() not in edits.CONJUNCTIONS:
        joined_word = _remove_capital(next_word)
        yield _Corruption(0.09, [LabeledWord(joined_word, edits.RUN_ON)], 2)
        yield _Corruption(0.07, [LabeledWord(Word(",", ""), edits.COMMA_SPLICE), LabeledWord(joined_word, KEEP)], 2)
    if word.is_alphabetic:
        text = next_word.text[0].upper() + next_word.text[1:] if word.text[0].isupper() else next_word.text
        next_word = Word(text, word.separator)
    omitted_text = "a" if word.text.lower() == "an" else word.text.lower()
    if edit := next((edit for edit in edits.INSERTIONS if edit.argument == omitted_text), None):
        rate = OMISSION_RATES.get(omitted_text) or OMISSION_RATES_BY_TYPE[edit.error_type]
        yield _Corruption(rate, [LabeledWord(next_word, edit)], 2)
    elif word.is_alphabetic:
        rate = 0.012 if omitted_text in edits.FUNCTION_WORDS else 0.003
        yield _Corruption(rate, [LabeledWord(next_word, edits.MISSING_WORD)], 2)


def _list_additions(words: Sequence[Word], index: int, rng: Random) -> Iterator[_Corruption]:
    """Yield the errors that add a word or a comma before `words[index]`."""
    word, text, previous_text = words[index], words[index].text.lower(), get_word(words, index - 1).text.lower()
    part_of_speech, previous_part_of_speech = (
        _guess_part_of_speech(words, index),
        _guess_part_of_speech(words, index - 1),
    )
    rates: dict[str, float] = {}
    follows_word = previous_text.isalpha() and word.separator == " "
    starts_phrase = not follows_word or previous_text in (*edits.PREPOSITIONS, "that", "and", "because")
    if part_of_speech in ("NOUN", "ADJ") and (starts_phrase or previous_part_of_speech == "VERB"):
        rates |= {"the": 0.08, edits.select_indefinite_article(text) or "a": 0.025}
    if follows_word:
        is_tempting = text in ("that", "because", "is", "are", "who", "what") or previous_text in ("that", "although")
        rates |= {",": 0.03 if is_tempting else 0.003, rng.choice(SORTED_FUNCTION_WORDS): 0.003}
        if previous_part_of_speech == "VERB" and (text in edits.DETERMINERS or part_of_speech == "NOUN"):
            rates[rng.choice(("to", "to", "about", "of", "for", "with", "in", "on"))] = 0.04
        if part_of_speech == "VERB" and previous_text in (*edits.MODALS, "me", "them", "us", "him"):
            rates |= {"to": 0.03, "be": 0.015}
        elif part_of_speech == "VERB" and (
            previous_text in edits.SUBJECT_PRONOUNS or previous_part_of_speech == "NOUN"
        ):
            rates[{"i": "am"}.get(previous_text) or rng.choice(("is", "are", "was"))] = 0.02
        if previous_part_of_speech == "NOUN" and text in (*edits.BE_FORMS[:4], *edits.MODALS):
            rates["they" if previous_text.endswith("s") else "it"] = 0.02
        if "ADJ" in get_lemmas(text) and text.endswith("er") and get_lemmas(text)["ADJ"] != text:
            rates["more"] = 0.1
    for added_text, rate in rates.items():
        is_sentence_start = not follows_word and word.text[0].isupper()
        added_word = Word(added_text.capitalize() if is_sentence_start else added_text, word.separator)
        if added_text == ",":
            added_word = Word(",", "")
        kept_word = (_remove_capital(word) if is_sentence_start else word)._replace(separator=" ")
        yield _Corruption(rate, [LabeledWord(added_word, edits.get_deletion(added_text)), LabeledWord(kept_word, KEEP)])


def _list_substitutions(words: Sequence[Word], index: int, rng: Random) -> Iterator[tuple[float, str, Edit | None]]:
    """Yield the rate, the text and the label of each wrong word that could replace `words[index]`."""
    original = words[index].text
    text = original.lower()
    if original != text:
        if may_start_sentence(words, index) or text == "i":
            yield 0.04, text, None
        else:
            yield 0.08, text, edits.TO_CAPITAL if is_common_word(text) else None
            return
    elif not may_start_sentence(words, index):
        yield 0.004, text.capitalize(), edits.TO_LOWERCASE
    for rate, wrong_text, edit in (*_list_confusions(words, index), *_list_wrong_forms(words, index, rng)):
        if wrong_text != text:
            yield rate, _copy_capital(wrong_text, original), edit
    if len(text) > 3 and text.isalpha():
        misspelling = misspell_word(text, rng)
        if not is_known_word(misspelling):
            yield 0.025, _copy_capital(misspelling, original), None
        elif get_word_count(misspelling) > MIN_SUBSTITUTE_COUNT:
            yield 0.12, _copy_capital(misspelling, original), edits.WRONG_WORD


@cache
def _find_confusable_words(text: str) -> dict[str, list[str]]:
    """Return the words that are written in place of `text`, by error type."""
    wrong_texts = defaultdict[str, list[str]](list)
    for error_type, pairs in edits.REPLACEMENT_PAIRS.items():
        for wrong_text, correct_text in pairs:
            if correct_text == text:
                wrong_texts[error_type].append(wrong_text)
    return wrong_texts


def _list_confusions(words: Sequence[Word], index: int) -> Iterator[tuple[float, str, Edit]]:
    text = words[index].text.lower()
    text = "a" if text == "an" else text
    for error_type, wrong_texts in _find_confusable_words(text).items():
        if error_type == "article" and text == "the":
            wrong_texts = [edits.select_indefinite_article(get_word(words, index + 1).text) or "a"]
        rate = REPLACEMENT_RATES[error_type]
        if error_type in ("confused_word", "apostrophe") or text == "that":
            rate *= min(1, FREQUENT_WORD_COUNT / (get_word_count(text) or 1)) ** 0.8
        elif text == "to":  # most are infinitive markers
            rate /= 3
        for wrong_text in wrong_texts:
            yield rate / len(wrong_texts), wrong_text, Edit(error_type, "replace", text)


def _list_wrong_forms(words: Sequence[Word], index: int, rng: Random) -> Iterator[tuple[float, str, Edit]]:
    text, part_of_speech = words[index].text.lower(), _guess_part_of_speech(words, index)
    forms = get_inflections(text, part_of_speech) if part_of_speech in ("NOUN", "VERB") else {}
    tags = [tag for tag in INFLECTION_RATES if forms.get(tag) == text]
    previous_texts = {word.text.lower() for word in words[max(0, index - 2) : index]}
    if "VBN" in tags and previous_texts & {*edits.BE_FORMS, *edits.HAVE_FORMS}:
        tags = ["VBN"]
    for tag in tags[:1]:
        for wrong_tag, rate in INFLECTION_RATES[tag].items():
            if wrong_text := forms.get(wrong_tag):
                for edit, form in list_edits(wrong_text).items():
                    if (edit.operation, edit.argument, form) == ("inflect", tag, text):
                        yield rate, wrong_text, edit
        if tag == "NNS" and "NN" in forms:
            yield 0.015, f"{forms['NN']}'s", edits.TO_PLAIN_PLURAL
    if text.endswith("'s") and "NOUN" in get_lemmas(text[:-2]):
        yield 0.4, f"{text[:-2]}s", edits.TO_POSSESSIVE
    if adjective := list_edits(text).get(edits.TO_ADJECTIVE):
        yield 0.1, adjective, edits.TO_ADVERB
    if part_of_speech == "ADJ" and (adverb := list_edits(text).get(edits.TO_ADVERB)):
        yield 0.02, adverb, edits.TO_ADJECTIVE
    relatives = [word for word in _index_derivations().get(text, ()) if word != text and word not in forms.values()]
    if relatives:
        yield 0.025, rng.choice(relatives), edits.WRONG_DERIVATION


@cache
def _index_derivations() -> dict[str, list[str]]:
    """Map frequent words to those with the same stem and another suffix, such as "success" to "successful"."""
    words_by_stem = defaultdict[str, list[str]](list)
    for word, count in load_word_counts().items():
        if count > MIN_SUBSTITUTE_COUNT:
            for suffix in ("", *DERIVATION_SUFFIXES.split()):
                if word.endswith(suffix) and len(word) - len(suffix) > 4:
                    words_by_stem[word.removesuffix(suffix)].append(word)
    derivations = defaultdict[str, list[str]](list)
    for family in words_by_stem.values():
        for word in family:
            derivations[word] += family
    return dict(derivations)


def _guess_part_of_speech(words: Sequence[Word], index: int) -> str:
    """Return "NOUN", "VERB", "ADJ", "ADV" or "", from the word's neighbors, or else from its forms' frequencies."""
    text = get_word(words, index).text.lower()
    lemmas = get_lemmas(text)
    if len(lemmas) < 2:
        return next(iter(lemmas), "")
    previous_text, next_text = (get_word(words, index + offset).text.lower() for offset in (-1, 1))
    if "VERB" in lemmas and previous_text not in edits.DETERMINERS:
        follows_subject = previous_text in (*edits.SUBJECT_PRONOUNS, *edits.MODALS, "to", "not", "don't", "didn't")
        if follows_subject or text.endswith(("ing", "ed")) or next_text in (*edits.DETERMINERS, "me", "them", "him"):
            return "VERB"
        forms = get_inflections(text, "VERB")
        counts = {tag: get_word_count(forms.get(tag, "")) for tag in edits.VERB_TAGS}
        is_mostly_verb = counts["VBD"] + counts["VBG"] > 0.5 * (counts["VB"] + counts["VBZ"])
        if is_mostly_verb and previous_text not in edits.PREPOSITIONS and "ADJ" not in get_lemmas(previous_text):
            return "VERB"
    return next((name for name in ("ADJ", "NOUN", "ADV") if name in lemmas), "VERB")
