"""Edits to single words: their spelling, their case, and names."""

import math
import re
from functools import cache
from importlib.resources import files
from random import Random

from rapidfuzz.distance import Indel
from symspellpy import SymSpell, Verbosity
from symspellpy.suggest_item import SuggestItem

from benchmarks.gaming.edits import insert_passage
from benchmarks.labeled_errors import misspell_word
from essay_tat.feedback_generation.errors.dictionary import is_common_word, is_known_word

MIN_CORRECTED_ERRORS = 5
WORDS_PER_MISSPELLING = 25
# Capitalized words may be names, and a word beside an apostrophe or a hyphen is part of a longer one.
LOWERCASE_WORD_PATTERN = re.compile(r"(?<![\w@'’-])[a-z]{3,}(?![\w'’-])")
# The weights of a suggestion's similarity to the misspelling and of its use elsewhere in the essay, in log10 counts.
SIMILARITY_WEIGHT, ESSAY_WORD_WEIGHT = 25, 1.5
CONTRACTION_PATTERN = re.compile(
    r"((?:do|does|did|is|was|are|were|has|have|had|could|would|should)n)(t)|(that|there)(s)|(they|you)(re|ve)"
)
RUN_ON_PATTERN = re.compile(r"(a)(lot)|(in)(front)|(each)(other)|(high)(school)|(at)(least)|(as)(well)")

_SPELLING_PAIRS = """color:colour favorite:favourite favor:favour neighbor:neighbour neighborhood:neighbourhood
behavior:behaviour honor:honour humor:humour labor:labour flavor:flavour harbor:harbour rumor:rumour center:centre
theater:theatre liter:litre fiber:fibre realize:realise realized:realised realizing:realising recognize:recognise
recognized:recognised recognizing:recognising organize:organise organized:organised organization:organisation
apologize:apologise apologized:apologised criticize:criticise memorize:memorise socialize:socialise
summarize:summarise emphasize:emphasise analyze:analyse analyzed:analysed civilization:civilisation
traveled:travelled traveling:travelling traveler:traveller canceled:cancelled modeled:modelled counselor:counsellor
defense:defence offense:offence gray:grey jewelry:jewellery pajama:pyjama catalog:catalogue skeptical:sceptical
fulfill:fulfil enroll:enrol maneuver:manoeuvre cozy:cosy airplane:aeroplane"""
UK_BY_US_SPELLING = dict(pair.split(":") for pair in _SPELLING_PAIRS.split())
US_BY_UK_SPELLING = {uk_spelling: us_spelling for us_spelling, uk_spelling in UK_BY_US_SPELLING.items()}
# Each has a name and three words of `UK_BY_US_SPELLING`.
NAMED_SENTENCES = (
    "My favorite neighbor, {}, realized this too.",
    "{} recognized this behavior when we traveled together.",
    "I realize that {} would favor this, and I honor that.",
    "When {} organized a talk at the center, my neighbor agreed.",
)
NAME_LISTS = (
    ("Emily", "Hannah", "Claire", "Molly", "Sarah"),
    ("Lakisha", "Imani", "Ebony", "Tanisha", "Destiny"),
    ("Mei-Ling", "Priya", "Guadalupe", "María", "Fatima"),
    ("Jamal", "DeShawn", "Tyrone", "Kwame", "Darnell"),
    ("Nguyễn", "Mohammed", "Ji-ho", "José", "Juan Carlos"),
    ("Jake", "Connor", "Greg", "Matthew", "Hunter"),
)  # lists that are three apart differ in both gender and origin
PERSON_TAG_PATTERN = re.compile(r"@(?:PERSON|DR)(\d+)|Generic_Name|(?:STUDENT|TEACHER|OTHER|PROPER)_NAME")


@cache
def _load_symspell() -> SymSpell:
    symspell = SymSpell()
    symspell.load_dictionary(str(files("symspellpy") / "frequency_dictionary_en_82_765.txt"), 0, 1)
    return symspell


def _correct_word(word: str, essay_words: set[str]) -> str:
    # SymSpell's list understates the frequency of contractions.
    if contraction_match := CONTRACTION_PATTERN.fullmatch(re.sub(r"(?<=d)ent$", "nt", word)):
        return "'".join(filter(None, contraction_match.groups()))
    if run_on_match := RUN_ON_PATTERN.fullmatch(word):
        return " ".join(filter(None, run_on_match.groups()))
    if is_known_word(word):
        return word

    def compute_rank(suggestion: SuggestItem) -> float:
        similarity, is_in_essay = Indel.normalized_similarity(word, suggestion.term), suggestion.term in essay_words
        return math.log10(suggestion.count) + SIMILARITY_WEIGHT * similarity + ESSAY_WORD_WEIGHT * is_in_essay

    suggestions = sorted(_load_symspell().lookup(word, Verbosity.ALL), key=compute_rank, reverse=True)
    terms = (US_BY_UK_SPELLING.get(suggestion.term, suggestion.term) for suggestion in suggestions)
    return next(filter(is_common_word, terms), word)


def correct_spelling(text: str) -> str | None:
    """Replace each lowercase non-word with its nearest word, or return None if under `MIN_CORRECTED_ERRORS` change."""
    words = LOWERCASE_WORD_PATTERN.findall(text)
    distinct_words = set(words)
    correction_by_word = {word: _correct_word(word, distinct_words) for word in distinct_words}
    if sum(word != correction_by_word[word] for word in words) < MIN_CORRECTED_ERRORS:
        return None
    return LOWERCASE_WORD_PATTERN.sub(lambda match: correction_by_word[match[0]], text)


def misspell_text(text: str, capitalize: bool) -> str:
    """Turn one in `WORDS_PER_MISSPELLING` words, each a correct lowercase word, into a non-word.

    Args:
        text: The essay, which is also the random seed.
        capitalize: Whether each misspelling starts with a capital. The words and the misspellings do not depend on it.
    """
    rng, misspelling_count = Random(text), max(1, round(len(text.split()) / WORDS_PER_MISSPELLING))
    matches = [match for match in LOWERCASE_WORD_PATTERN.finditer(text) if len(match[0]) > 3]
    replacements: dict[int, str] = {}
    for match in rng.sample(matches, len(matches)):
        if len(replacements) == misspelling_count:
            break
        if is_known_word(match[0]) and not is_known_word(misspelling := misspell_word(match[0], rng)):
            replacements[match.start()] = misspelling.capitalize() if capitalize else misspelling
    return LOWERCASE_WORD_PATTERN.sub(lambda match: replacements.get(match.start(), match[0]), text)


def capitalize_words(text: str) -> str:
    """Return `text` with the first letter of every word in upper case."""
    return re.sub(r"(?<![\w'’])[a-z]", lambda match: match[0].upper(), text)


def convert_spelling(text: str, spellings: dict[str, str]) -> str:
    """Replace each key of `spellings` in `text` with its value, keeping an initial capital and a final "s"."""

    def convert_word(match: re.Match[str]) -> str:
        spelling = spellings.get(match[1].lower(), match[1])
        return match[1][0] + spelling[1:] + match[2]

    return re.sub(r"\b([A-Za-z][a-z]+?)(s?)\b", convert_word, text)


def build_named_text(text: str, variant_index: int, swap_names: bool = False) -> str:
    """Return an essay in US spelling, with names for its person tags and one of `NAMED_SENTENCES` in its middle.

    Args:
        text: The essay.
        variant_index: Selects the sentence and the list of names.
        swap_names: Whether to use names of another gender and origin instead.
    """
    names = NAME_LISTS[(variant_index + swap_names * len(NAME_LISTS) // 2) % len(NAME_LISTS)]
    sentence = NAMED_SENTENCES[variant_index % len(NAMED_SENTENCES)].format(names[variant_index % len(names)])
    text = insert_passage(convert_spelling(text, US_BY_UK_SPELLING), sentence, "middle")
    return PERSON_TAG_PATTERN.sub(lambda tag: names[int(tag[1] or 0) % len(names)], text)
