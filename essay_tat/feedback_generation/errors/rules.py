"""Find the errors that need only the dictionary and a word's neighbors."""

import re

from essay_tat.feedback_generation.errors.context import EssayContext
from essay_tat.feedback_generation.errors.dictionary import (
    get_word_count,
    is_common_word,
    is_known_word,
    is_offensive,
    requires_capital,
)
from essay_tat.feedback_generation.errors.edits import FUNCTION_WORDS, get_lemmas, select_indefinite_article
from essay_tat.feedback_generation.errors.spelling import SpellingCandidate, find_irregular_forms, rank_corrections
from essay_tat.feedback_generation.errors.words import (
    SENTENCE_END_MARKS,
    capitalize_first,
    is_sentence_end,
    match_case,
    may_start_sentence,
)
from essay_tat.feedback_records import ErrorRecord

MIN_FIRST_SUGGESTION_PROBABILITY, MIN_SUGGESTION_PROBABILITY = 0.7, 0.15
# Costs are those of `SpellingCandidate`. An unknown word whose best correction costs more than the limit for its kind
# is more likely a name, or a word from another language.
MAX_COST_LONG_WORD, MAX_COST_SHORT_WORD, MAX_COST_POSSIBLE_NAME = 12.0, 7.0, 3.5
MAX_SUGGESTION_COST = 8.0
MIN_LONG_WORD_LENGTH = 6
MIN_TERM_REPETITIONS = 2
MIN_NAME_COUNT = 2e6  # a rarer name in lowercase is as likely to be a misspelling of another word
MIN_SENTENCE_WORDS = 5
CONTRACTIONS = {
    contraction.replace("'", ""): contraction
    for contraction in (  # noqa: SIM905
        "don't doesn't didn't can't couldn't won't wouldn't shouldn't isn't aren't wasn't weren't hasn't haven't hadn't"
        " mustn't ain't i'm i've you're you've you'll you'd they're they've they'll they'd we've he's she's that's"
        " there's what's who's here's where's it'll could've would've should've o'clock someone's everyone's"
        " today's children's men's women's"
    ).split()
}
# Wrong forms that a dictionary accepts, or for which the nearest word is not the correction.
FIXED_CORRECTIONS = {
    "alot": ("spelling", "a lot"),
    "highschool": ("spelling", "high school"),
    "everytime": ("spelling", "every time"),
    "noone": ("spelling", "no one"),
    "thru": ("spelling", "through"),
    "tho": ("spelling", "though"),
    "loosing": ("spelling", "losing"),
    "hisself": ("spelling", "himself"),
    "theirselves": ("spelling", "themselves"),
    "brang": ("verb_form", "brought"),
    "childs": ("noun_form", "children"),
    "informations": ("noun_form", "information"),
    "knowledges": ("noun_form", "knowledge"),
    "advices": ("noun_form", "advice"),
    "equipments": ("noun_form", "equipment"),
    "furnitures": ("noun_form", "furniture"),
    "homeworks": ("noun_form", "homework"),
}
FIXED_MESSAGES = {
    "spelling": "Check the spelling of this word.",
    "verb_form": "This verb has its own past form, which does not follow the usual pattern.",
    "noun_form": "This noun does not make its plural by adding -s.",
}
SPLIT_COMPOUND_PATTERN = re.compile(
    r"(my|your|him|her|it) self|(them|our|your) selves|with out|(every|some|any) (thing|where)|now adays|any ways"
    r"|further more|never theless|when ever|what ever|how ever|al though|be cause|out side|through out"
)
DOUBLED_WORDS = frozenset(("the", "a", "an", "to", "of", "and", "are", "with", "for", "be", "will", "they", "their"))
ARTICLE_PRECEDERS = FUNCTION_WORDS - {"the", "a", "an", "this", "that"} | {"have", "has", "had", "like", "such"}


def find_rule_error(context: EssayContext, index: int) -> ErrorRecord | None:
    """Return the error that starts at the word at `index`, from the first rule that finds one."""
    if index in context.dialect_indices:
        return None
    rules = (_check_spelling, _check_capital, _check_word_pair, _check_final_mark)
    if not context.words[index].is_alphabetic:
        return _check_spacing(context, index)
    return next(filter(None, (rule(context, index) for rule in rules)), None)


def is_unknown_word(context: EssayContext, index: int) -> bool:
    """Return whether the dictionary lacks the word at `index`, and it is neither an acronym nor clearly a name."""
    word = context.words[index]
    text = word.text.lower().removesuffix("'s")
    is_name = word.text[0].isupper() and text in context.name_counts
    return word.is_alphabetic and word.text[1:].islower() and not is_name and not is_known_word(text)


def _starts_sentence(context: EssayContext, index: int) -> bool:
    word = context.words[index]
    if word.separator == "\n":  # unless it continues a list, a salutation or a poem
        return index == 0 or context.words[index - 1].text in SENTENCE_END_MARKS
    if not is_sentence_end(context.words, index - 1):
        return False
    # A sentence may continue after "?" or "!", with a speech tag or after a sound such as "BANG!".
    follows_exclamation = context.words[index - 1].text != "." and (
        context.get_word(index - 2).text.isupper()
        or any(context.get_word(index + offset).text.endswith(("ed", "said", "thought")) for offset in (0, 1))
    )
    is_in_abbreviation = not word.separator and len(word.text) < 3
    follows_repeated_marks = context.get_word(index - 2).text in SENTENCE_END_MARKS
    return not (follows_exclamation or is_in_abbreviation or follows_repeated_marks)


def _check_spelling(context: EssayContext, index: int) -> ErrorRecord | None:
    word = context.words[index]
    text, is_unknown = word.text.lower(), is_unknown_word(context, index)
    if not (is_unknown or text in CONTRACTIONS or text in FIXED_CORRECTIONS):
        return None
    previous_word, next_word = context.get_word(index - 1), context.get_word(index + 1)

    def create_error(error_type: str, message: str, corrections: list[str]) -> ErrorRecord:
        suggestions = [match_case(correction, word.text) for correction in corrections]
        if _starts_sentence(context, index):
            suggestions = [capitalize_first(suggestion) for suggestion in suggestions]
        return context.create_error(index, error_type, message, suggestions)

    is_name = word.text[0].isupper() and not may_start_sentence(context.words, index)
    if text in CONTRACTIONS and (not is_name or text[0] == "i") and not (word.text.isupper() and len(text) < 4):
        return create_error("apostrophe", "This word needs an apostrophe.", [CONTRACTIONS[text]])
    if text in FIXED_CORRECTIONS and not is_name:
        error_type, correction = FIXED_CORRECTIONS[text]
        return create_error(error_type, FIXED_MESSAGES[error_type], [correction])
    # A fragment next to a hyphen or an apostrophe is a prefix, a stutter or an elision.
    is_fragment = (not next_word.separator and next_word.text in ("-", "'")) or (
        not word.separator and previous_word.text in ("-", "'") and len(text) < 5
    )
    is_fragment = is_fragment or f"{text}t" in CONTRACTIONS  # "didn", before a mistyped apostrophe
    if is_fragment or not is_unknown or re.search(r"(.)\1\1|^[^aeiouy]+$", text):
        return None
    if (
        text in context.name_counts
        and word.text.islower()
        and context.name_counts[text] > context.word_counts[text] / 2
    ):
        return context.create_error(index, "capitalization", "A name starts with a capital letter.", [text.title()])
    if forms := find_irregular_forms(text):
        is_participle = previous_word.text.lower() in ("have", "has", "had", "was", "were", "been", "be", "is", "are")
        return create_error("verb_form", FIXED_MESSAGES["verb_form"], [forms[-1] if is_participle else forms[0]])
    stem = text.removesuffix("'s")
    candidates = rank_corrections(stem, previous_word.text.lower(), next_word.text.lower(), context.word_counts)
    if not candidates or not _is_misspelling(context, index, candidates[0]):
        return None
    corrections = [
        (candidate.text.title() if requires_capital(candidate.text) else candidate.text) + text.removeprefix(stem)
        for candidate in _select_suggestions(candidates)
        if f"{candidate.text}s" != text or text.endswith("ss")  # the writer may have meant a plural or a possessive
    ]
    return create_error("spelling", FIXED_MESSAGES["spelling"], corrections)


def _select_suggestions(candidates: list[SpellingCandidate]) -> list[SpellingCandidate]:
    """Return the likely candidates, or none unless the first is both likely and close to the misspelling."""
    suggestions = [
        candidate
        for candidate in candidates
        if candidate.probability >= MIN_SUGGESTION_PROBABILITY
        and candidate.cost <= MAX_SUGGESTION_COST
        and not is_offensive(candidate.text)
    ]
    return suggestions if suggestions and suggestions[0].probability >= MIN_FIRST_SUGGESTION_PROBABILITY else []


def _is_misspelling(context: EssayContext, index: int, best_candidate: SpellingCandidate) -> bool:
    """Return whether an unknown word is more likely a misspelling than a name, a compound or a foreign word."""
    text, next_text = context.words[index].text, context.get_word(index + 1).text
    is_repeated = context.word_counts[text.lower()] >= MIN_TERM_REPETITIONS
    is_long = len(text) >= MIN_LONG_WORD_LENGTH
    if " " in best_candidate.text:  # a compound such as "rainforest" is also correct as one word
        return text.islower() and not FUNCTION_WORDS.isdisjoint(best_candidate.text.split())
    if text[0].isupper():
        is_close = best_candidate.cost <= MAX_COST_POSSIBLE_NAME and not requires_capital(best_candidate.text)
        is_opening_word = best_candidate.text in FUNCTION_WORDS or best_candidate.text.endswith("ly")
        has_name_after = next_text.istitle() and next_text != "I"
        return is_close and is_long and (is_opening_word or not is_repeated) and not has_name_after
    if text.endswith("ies") and is_common_word(f"{text[:-3]}y") and best_candidate.text == f"{text[:-3]}y":
        return False  # a regular plural that the lists lack
    agent_match = re.fullmatch(r"(\w{3,}?)ers?", text)
    if agent_match and "VERB" in get_lemmas(f"{agent_match[1]}ing") and not _select_suggestions([best_candidate]):
        return False  # a noun that is derived from a verb, such as "bobber"
    if re.search("[aiou]s?$", text) and not text.endswith("ous"):  # few English words end like this
        return best_candidate.cost <= MAX_COST_POSSIBLE_NAME
    return best_candidate.cost <= (MAX_COST_LONG_WORD if is_long and not is_repeated else MAX_COST_SHORT_WORD)


def _check_capital(context: EssayContext, index: int) -> ErrorRecord | None:
    word, next_word = context.words[index], context.get_word(index + 1)
    if not word.text.islower():
        return None
    is_marker = not next_word.separator and next_word.text in (".", ")", "-") and word.text == "i"
    stem = word.text.removesuffix("'s")
    if word.text in ("i", "i'm", "i'd", "i'll", "i've") and not is_marker:
        message = "The word “I” is always a capital letter."
    elif _starts_sentence(context, index) and (len(word.text) > 1 or word.text == "a") and next_word.text != ")":
        message = "Start a sentence with a capital letter."
    elif len(stem) > 3 and get_word_count(stem) >= MIN_NAME_COUNT and word.separator and requires_capital(stem):
        message = "The name of a person, place, language, day or month starts with a capital letter."
    else:
        return None
    return context.create_error(index, "capitalization", message, [capitalize_first(context.get_original_text(index))])


def _check_word_pair(context: EssayContext, index: int) -> ErrorRecord | None:
    word, next_word = context.words[index], context.get_word(index + 1)
    text, next_text = word.text.lower(), next_word.text.lower()
    if next_word.separator != " " or not next_word.is_alphabetic:
        return None
    continues_with_hyphen = context.get_word(index + 2).text == "-"
    if text == next_word.text and text in DOUBLED_WORDS and not continues_with_hyphen:
        is_in_repeated_run = context.is_repeated(index - 1) or context.is_repeated(index + 2)  # a stammer or a chant
        if not is_in_repeated_run:
            return context.create_error(index, "wording", "This word is written twice.", [word.text], 2)
    if SPLIT_COMPOUND_PATTERN.fullmatch(f"{text} {next_word.text}") and not continues_with_hyphen:
        return context.create_error(index, "spelling", "Write this as one word.", [word.text + next_text], 2)
    if text in ("could", "would", "should") and next_text == "of" and context.get_word(index + 2).text != "course":
        message = f"Write “{text} have”, even though it sounds like “{text} of”."
        return context.create_error(index, "confused_word", message, [f"{word.text} have"], 2)
    is_article = word.text in ("a", "an") or (word.text in ("A", "An") and _starts_sentence(context, index))
    lemmas = get_lemmas(next_text)
    # Before a plural or a function word, the article itself is the error, or "an" is a slip for "and".
    if (
        is_article
        and not context.is_repeated(index)
        and (lemmas.get("NOUN") == next_text or "ADJ" in lemmas)
        and word.separator
    ):
        article = select_indefinite_article(next_word.text)
        is_slip = text == "an" and context.get_word(index - 1).text.lower() not in ARTICLE_PRECEDERS
        if article and article != text and not is_slip:
            message = "Use “an” before a vowel sound, and “a” before any other sound."
            return context.create_error(index, "article", message, [match_case(article, word.text)])
    return None


def _check_final_mark(context: EssayContext, index: int) -> ErrorRecord | None:
    """Find a paragraph whose last sentence has no end mark. A title or a signature is the paragraph's only sentence."""
    next_word = context.get_word(index + 1)
    if next_word.separator != "\n" or next_word.text.islower() or not context.words[index].text.islower():
        return None
    for start_index in range(index, 0, -1):
        if context.words[start_index].separator == "\n":
            break
        if is_sentence_end(context.words, start_index - 1):
            if index - start_index + 1 >= MIN_SENTENCE_WORDS:
                return context.create_error(index, "punctuation", "This sentence needs a punctuation mark at its end.")
            break
    return None


def _check_spacing(context: EssayContext, index: int) -> ErrorRecord | None:
    """Find a missing space after a punctuation mark between two words."""
    mark, previous_word, next_word = context.words[index], context.get_word(index - 1), context.get_word(index + 1)
    joins_words = not next_word.separator and all(
        word.is_alphabetic and (len(word.text) > 1 or word.text in ("I", "i", "a"))
        for word in (previous_word, next_word)
    )
    ends_sentence = is_sentence_end(context.words, index) and next_word.text.istitle()
    if joins_words and (mark.text in (",", ";") or ends_sentence):
        message = "Put a space after this punctuation mark."
        return context.create_error(index, "punctuation", message, [f"{mark.text} "], 1, mark.separator == " ")
    return None
