"""The tagger's classes: the edits that could correct a word."""

import re
from functools import lru_cache
from itertools import permutations
from typing import NamedTuple

from lemminflect import getAllInflections, getAllLemmas

from essay_tat.feedback_generation.errors.dictionary import WORD_CACHE_SIZE, is_common_word, is_known_name


class Edit(NamedTuple):
    """One class of the tagger.

    Attributes:
        error_type: A key of `ERROR_TYPE_NAMES`, or "" for `KEEP`.
        operation: "keep", "delete", "insert" (before the word), "replace", "inflect", "swap" (with the next word),
            "split" (the sentence) or "flag", which has no correction.
        argument: The word to insert or to replace with, or the form to inflect to.
    """

    error_type: str
    operation: str
    argument: str = ""


def _parse_words(text: str) -> tuple[str, ...]:
    return tuple(text.split())


def _parse_pairs(text: str) -> list[tuple[str, str]]:
    """Return every ordered pair within each slash-separated set of words."""
    return [(first, second) for word_set in text.split() for first, second in permutations(word_set.split("/"), 2)]


ARTICLES = ("the", "a", "an")
PREPOSITIONS = _parse_words("to of in for on with at about from by into")
MODALS = _parse_words("can could will would should may might must cannot can't won't couldn't wouldn't shouldn't")
CONJUNCTIONS = _parse_words("and but so or yet because if when while as which")
BE_FORMS = _parse_words("is are was were am be been being")
HAVE_FORMS = _parse_words("have has had having haven't hasn't hadn't")
SUBJECT_PRONOUNS = _parse_words("i you he she it we they who")
DETERMINERS = (*ARTICLES, *_parse_words("my your his her its our their this these those some many any each every no"))
FUNCTION_WORDS = frozenset((*PREPOSITIONS, *MODALS, *BE_FORMS, *SUBJECT_PRONOUNS, *DETERMINERS)).union(
    _parse_words(
        "and or but so if as that than then there here when while where why how what which not me him us them all more"
        " most much up down out off over well even still just also very too yes one other because before after"
    )
)
INSERTED_WORDS = {
    "punctuation": (",",),
    "article": ("the", "a"),
    "preposition": PREPOSITIONS[:9],
    "wording": _parse_words("is are was be have it they that and"),
}
# For each error type, pairs of a word and its replacement.
REPLACEMENT_PAIRS = {
    "article": [("a", "the"), ("an", "the"), ("the", "a")],
    "preposition": _parse_pairs("in/on/at/to/for/of/with about/of/for/on from/of/in/by by/with into/in/to"),
    "agreement": _parse_pairs(
        "is/are/am was/were has/have does/do doesn't/don't isn't/aren't wasn't/weren't hasn't/haven't this/these"
        " that/those much/many"
    ),
    "verb_form": _parse_pairs("be/is be/are be/being/been is/was are/were will/would can/could don't/didn't"),
    "apostrophe": _parse_pairs("its/it's lets/let's were/we're well/we'll ill/i'll"),
    "confused_word": _parse_pairs(
        "their/there/they're your/you're to/too/two then/than were/where whose/who's affect/effect affects/effects"
        " lose/loose losing/loosing accept/except know/now no/know knew/new of/off our/are hear/here weather/whether"
        " which/witch write/right threw/through though/thought/through quiet/quite choose/chose/choice live/life/leave"
        " lives/life's advice/advise passed/past buy/by peace/piece principal/principle break/brake whole/hole"
        " week/weak one/won see/sea wait/weight meet/meat breath/breathe since/sense from/form think/thing"
        " thinks/things went/want believe/belief safe/save feel/fell/fill allowed/aloud board/bored the/they they/their"
        " you/your and/an who/which that/what other/another good/well woman/women"
    ),
}
VERB_TAGS = ("VB", "VBZ", "VBD", "VBN", "VBG")

KEEP = Edit("", "keep")
SWAP = Edit("wording", "swap")
WRONG_WORD = Edit("confused_word", "flag")
WRONG_DERIVATION = Edit("wording", "flag", "form")
MISSING_WORD = Edit("wording", "flag", "gap")
RUN_ON = Edit("run_on", "split")
COMMA_SPLICE = Edit("run_on", "split", ",")
TO_LOWERCASE = Edit("capitalization", "inflect", "lowercase")
TO_CAPITAL = Edit("capitalization", "inflect", "capital")
TO_POSSESSIVE = Edit("apostrophe", "inflect", "possessive")
TO_PLAIN_PLURAL = Edit("apostrophe", "inflect", "plural")
TO_ADVERB = Edit("wording", "inflect", "adverb")
TO_ADJECTIVE = Edit("wording", "inflect", "adjective")
INSERTIONS = [Edit(error_type, "insert", word) for error_type, words in INSERTED_WORDS.items() for word in words]
# The order is that of the tagger's outputs, so a change requires a rebuild.
EDITS = (
    *(KEEP, SWAP, WRONG_WORD, WRONG_DERIVATION, MISSING_WORD, RUN_ON, COMMA_SPLICE, TO_LOWERCASE, TO_CAPITAL),
    *(TO_POSSESSIVE, TO_PLAIN_PLURAL, TO_ADVERB, TO_ADJECTIVE, *INSERTIONS),
    *(Edit(error_type, "delete") for error_type in INSERTED_WORDS),
    *(Edit("noun_form", "inflect", tag) for tag in ("NN", "NNS")),
    *(Edit("agreement", "inflect", tag) for tag in ("VB", "VBZ")),
    *(Edit("verb_form", "inflect", tag) for tag in VERB_TAGS),
    *dict.fromkeys(
        Edit(error_type, "replace", word) for error_type, pairs in REPLACEMENT_PAIRS.items() for _, word in pairs
    ),
)
EDIT_INDICES = {edit: index for index, edit in enumerate(EDITS)}


@lru_cache(WORD_CACHE_SIZE)
def get_lemmas(word: str) -> dict[str, str]:
    """Return the lemma of the lowercase `word` for each of "NOUN", "VERB", "ADJ" and "ADV" that it can be."""
    if word in FUNCTION_WORDS or len(word) < 2:
        return {}
    return {part_of_speech: lemmas[0] for part_of_speech, lemmas in getAllLemmas(word).items()}


@lru_cache(WORD_CACHE_SIZE)
def get_inflections(word: str, part_of_speech: str) -> dict[str, str]:
    """Return the forms of the lowercase `word` as a "NOUN" or a "VERB", by Penn Treebank tag."""
    if not (lemma := get_lemmas(word).get(part_of_speech)):
        return {}
    # Where a tag has several forms, such as "learned" and "learnt", the word's own is not an error. But the
    # plurals of most nouns include the singular, for their uncountable sense.
    inflections = {
        tag: word if word in forms and (tag, word) != ("NNS", lemma) else forms[0]
        for tag, forms in getAllInflections(lemma, part_of_speech).items()
        if tag != "VBP"
    }
    if word in ("people", "police", "data", "media") and part_of_speech == "NOUN":  # listed as singulars
        return {"NNS": word}
    if "VBD" in inflections:
        inflections.setdefault("VBN", inflections["VBD"])
    return inflections


def get_deletion(word: str) -> Edit:
    """Return the edit that deletes the lowercase `word`."""
    word_types = {",": "punctuation"} | dict.fromkeys(ARTICLES, "article") | dict.fromkeys(PREPOSITIONS, "preposition")
    return Edit(word_types.get(word, "wording"), "delete")


@lru_cache(WORD_CACHE_SIZE)
def list_edits(text: str) -> dict[Edit, str]:
    """Return the edits that apply to a `Word.text`, each with the lowercase word that it inserts or substitutes."""
    word = text.lower()
    if word == ",":
        return dict.fromkeys((KEEP, get_deletion(word), COMMA_SPLICE), "")
    if not (word[0].isalnum() and word.isascii()):
        return {KEEP: ""}
    edits = dict.fromkeys((KEEP, get_deletion(word), SWAP, WRONG_WORD, MISSING_WORD, RUN_ON), "")
    edits |= {edit: edit.argument for edit in INSERTIONS}
    for error_type, pairs in REPLACEMENT_PAIRS.items():
        edits |= {Edit(error_type, "replace", second): second for first, second in pairs if first == word}
    if get_lemmas(word):
        edits[WRONG_DERIVATION] = ""
    if text.istitle() and len(word) > 1 and is_common_word(word):
        edits[TO_LOWERCASE] = word
    if text.islower() and word not in FUNCTION_WORDS and is_known_name(word):
        edits[TO_CAPITAL] = word
    return edits | _list_inflection_edits(word)


def _list_inflection_edits(word: str) -> dict[Edit, str]:
    noun_forms, verb_forms = get_inflections(word, "NOUN"), get_inflections(word, "VERB")
    edits = {Edit("noun_form", "inflect", tag): form for tag, form in noun_forms.items()}
    is_present_tense = word in (verb_forms.get("VB"), verb_forms.get("VBZ"))
    for tag, form in verb_forms.items():
        edits[Edit("agreement" if is_present_tense and tag in ("VB", "VBZ") else "verb_form", "inflect", tag)] = form
    if noun_forms and word.endswith("s") and word != noun_forms.get("NN"):
        irregular_plural = word == "peoples"
        edits[TO_POSSESSIVE] = f"{word[:-1] if irregular_plural else noun_forms.get('NN', word[:-1])}'s"
    if word.endswith("'s") and (plural := get_inflections(word[:-2], "NOUN").get("NNS")):
        edits[TO_PLAIN_PLURAL] = plural
    if "ADJ" in get_lemmas(word):
        adverbs = (f"{word}ly", re.sub("y$", "ily", word), re.sub("le$", "ly", word), f"{word}ally")
        edits[TO_ADVERB] = next((form for form in adverbs if form != word and "ADV" in get_lemmas(form)), word)
    if word.endswith("ly") and "ADV" in get_lemmas(word):
        adjectives = (word[:-2], re.sub("ily$", "y", word), re.sub("ly$", "le", word), word.removesuffix("ally"))
        edits[TO_ADJECTIVE] = next((form for form in adjectives if form != word and "ADJ" in get_lemmas(form)), word)
    return {edit: form for edit, form in edits.items() if form != word and form.replace("'", "").isalpha()}


def select_indefinite_article(next_word: str) -> str | None:
    """Return "a" or "an" for `next_word`, or None if that depends on how it is pronounced."""
    word = next_word.lower()
    is_abbreviation = len(word) == 1 or not next_word[1:].islower() or not re.search("[aeiouy]", word)
    if is_abbreviation or not (word.isascii() and word[0].isalpha()) or re.match("herb|histor|hotel|homage|x", word):
        return None
    if re.match("eu|ewe|one(?!r)|once|u[bfkrstv][aeiou]|ukr|uni(?![mn]|d[ei][no])|unanim", word):
        return "a"
    return "an" if re.match("[aeiou]|hour|honest|honou?r|heir", word) else "a"
