"""Turn the tagger's probabilities for one word into an error, with its message and its suggestion."""

from collections import Counter
from collections.abc import Mapping

from essay_tat.feedback_generation.errors import edits
from essay_tat.feedback_generation.errors.context import EssayContext
from essay_tat.feedback_generation.errors.dictionary import is_common_word, is_known_name, is_known_word, is_offensive
from essay_tat.feedback_generation.errors.edits import Edit, list_edits, select_indefinite_article
from essay_tat.feedback_generation.errors.words import capitalize_first, is_sentence_end, match_case, may_start_sentence
from essay_tat.feedback_records import ErrorRecord

# The total error probability at which a word is flagged, by its likeliest edit, or else that edit's type and operation.
# They were chosen on the tuning half of the benchmark.
DEFAULT_THRESHOLD = 0.7
THRESHOLDS: dict[tuple[str, ...], float] = {
    edits.COMMA_SPLICE: 0.95,
    edits.SWAP: 0.9,
    ("agreement", "replace"): 0.6,
    ("article", "delete"): 0.95,
    ("article", "replace"): 0.95,
    ("capitalization", "inflect"): 0.98,
    ("confused_word", "flag"): 0.6,
    ("preposition", "delete"): 0.6,
    ("preposition", "insert"): 0.6,
    ("preposition", "replace"): 0.9,
    ("punctuation", "delete"): 0.95,
    ("verb_form", "replace"): 0.9,
    ("wording", "delete"): 0.9,
    ("wording", "flag"): 0.6,
    ("wording", "inflect"): 0.95,
}
# The probability that the likeliest correction needs in order to be named.
MIN_CORRECTION_PROBABILITY = 0.65
# Speech in quotation marks may be nonstandard on purpose.
TYPES_CHECKED_IN_QUOTATIONS = ("apostrophe", "confused_word")
UNSURE_MESSAGE = "Something here may be wrong or missing. Read this part aloud to check it."
# By edit, or else by type and operation.
MESSAGES: dict[tuple[str, ...], str] = {
    edits.WRONG_WORD: "This may not be the word you meant. Check it and its spelling.",
    edits.WRONG_DERIVATION: "Check this word’s ending. A different form of it may fit better here.",
    edits.MISSING_WORD: "A word may be missing just before this one.",
    edits.SWAP: "These two words are in the wrong order.",
    edits.RUN_ON: "A new sentence starts here, so end the one before it.",
    edits.COMMA_SPLICE: "A comma is not enough to join two whole sentences.",
    edits.TO_LOWERCASE: "This word does not need a capital letter here.",
    edits.TO_CAPITAL: "A name starts with a capital letter.",
    edits.TO_POSSESSIVE: "Use an apostrophe to show who or what something belongs to.",
    edits.TO_PLAIN_PLURAL: "A plural does not need an apostrophe.",
    edits.TO_ADVERB: "Use the -ly form to describe an action or a describing word.",
    edits.TO_ADJECTIVE: "Use the form without -ly to describe a person or a thing.",
    ("punctuation", "insert"): "Put a comma before this word, to separate the parts of the sentence.",
    ("punctuation", "delete"): "This comma splits words that belong together.",
    ("article", "insert"): "A word like “the” or “a” is missing before this word.",
    ("article", "delete"): "You do not need “{word}” here.",
    ("article", "replace"): "Use “the” for a particular one, and “a” or “an” for any one.",
    ("preposition", "insert"): "A small linking word, “{correction}”, is missing before this word.",
    ("preposition", "delete"): "You do not need “{word}” here.",
    ("preposition", "replace"): "The linking word that fits here is “{correction}”, not “{word}”.",
    ("wording", "insert"): "A word is missing just before this one.",
    ("wording", "delete"): "You do not need “{word}” here.",
    ("noun_form", "inflect", "NN"): "Use the singular form of this noun here.",
    ("noun_form", "inflect", "NNS"): "Use the plural form of this noun here, for more than one.",
    ("agreement", "inflect"): "This verb must match who or what is doing it.",
    ("agreement", "replace"): "This word must match the word that it goes with.",
    ("verb_form", "inflect"): "This verb needs a different form to fit the words around it.",
    ("verb_form", "replace"): "This verb needs a different form to fit the words around it.",
    ("apostrophe", "replace"): "An apostrophe shows that two words are joined. Here you need “{correction}”.",
    ("confused_word", "replace"): "“{word}” and “{correction}” are easy to mix up. Here you need “{correction}”.",
}


def build_tagger_error(context: EssayContext, index: int, probabilities: Mapping[Edit, float]) -> ErrorRecord | None:
    """Return the error at a word, or None if it is too unlikely or the word is exempt.

    Args:
        context: The essay.
        index: The word's index.
        probabilities: The probability of each of the word's edits other than `KEEP`.
    """
    word, replacements = context.words[index], list_edits(context.words[index].text)
    # Several edits may give the same text, as the past tense and the participle of a regular verb do.
    outcomes = {
        edit: replacements[edit] if edit.operation in ("replace", "inflect") else edit for edit in probabilities
    }
    outcome_probabilities = Counter[object]()
    for edit, probability in probabilities.items():
        outcome_probabilities[outcomes[edit]] += probability  # type: ignore[assignment]
    edit = max(probabilities, key=lambda edit: (outcome_probabilities[outcomes[edit]], probabilities[edit]))
    threshold = THRESHOLDS.get(edit) or THRESHOLDS.get(edit[:2], DEFAULT_THRESHOLD)
    if sum(probabilities.values()) < threshold or _is_exempt(context, index, edit):
        return None
    correction = replacements[edit]
    is_valid = not correction.isalpha() or (is_known_word(correction) and not is_offensive(correction))
    if correction == "a":
        noun_word = word if edit.operation == "insert" else context.get_word(index + 1)
        correction = select_indefinite_article(noun_word.text or "?") or ""
        is_valid = bool(correction)
    if outcome_probabilities[outcomes[edit]] < MIN_CORRECTION_PROBABILITY or not is_valid:
        return context.create_error(index, "wording", UNSURE_MESSAGE)
    if edit[:2] == ("agreement", "inflect") and context.get_word(index - 1).text.lower() in (*edits.MODALS, "to"):
        edit = edit._replace(error_type="verb_form")
    template = MESSAGES.get(edit) or MESSAGES[edit[:2]]
    message = template.format(word=word.text.lower(), correction=match_case(correction, "a"))
    return _apply_edit(context, index, edit, correction, message)


def _is_exempt(context: EssayContext, index: int, edit: Edit) -> bool:
    """Return whether the edit concerns a name, a quotation, a title or a position where it cannot apply."""
    word, previous_word, next_word = (context.get_word(index + offset) for offset in (0, -1, 1))
    # An anonymization tag hides the word that would decide the grammar near it.
    is_near_tag = any(context.get_word(index + offset).text.startswith("@") for offset in range(-3, 2))
    is_abbreviation = next_word.text == "." and not is_sentence_end(context.words, index + 1) and len(word.text) > 1
    if index in context.dialect_indices or is_near_tag or is_abbreviation:
        return True
    if edit.error_type == "agreement" and (context.get_word(index - 2).text, previous_word.text) == ("and", "I"):
        return True  # "Sam and I were"
    if context.is_repeated(index):  # for emphasis, or else a rule finds it
        return True
    if index in context.quoted_indices and edit.error_type not in TYPES_CHECKED_IN_QUOTATIONS:
        return True
    if edit.error_type == "punctuation" and (next_word if word.text == "," else word).text in edits.CONJUNCTIONS:
        return True  # a comma before a conjunction is a matter of style
    if word.text == ",":
        return next_word.separator != " " or not next_word.is_alphabetic
    is_compound_part = (not word.separator and previous_word.text in "-/") or (
        not next_word.separator and next_word.text in ("-", "/", "'")
    )
    if is_compound_part or not is_known_word(word.text.lower()):
        return True
    is_capitalized = word.text[0].isupper() and word.text.partition("'")[0] != "I"
    if edit == edits.TO_LOWERCASE:
        text = word.text.lower()
        is_in_title = any(neighbor.text.istitle() and neighbor.text != "I" for neighbor in (previous_word, next_word))
        may_be_name = is_known_name(text) or context.name_counts[text] > 1 or "NOUN" in edits.get_lemmas(text)
        is_name = may_be_name and text not in edits.FUNCTION_WORDS
        return is_name or is_in_title or may_start_sentence(context.words, index)
    if edit.operation == "split" or edit.argument == ",":
        return word.separator != " " or not previous_word.text[-1].isalnum()
    if edit == edits.SWAP:
        return is_capitalized or next_word.separator != " " or not next_word.text.islower()
    if edit.operation == "delete" and (word.separator != " " or is_capitalized):
        return next_word.separator != " " or not may_start_sentence(context.words, index) or _is_name(context, index)
    return is_capitalized and (not may_start_sentence(context.words, index) or _is_name(context, index))


def _is_name(context: EssayContext, index: int) -> bool:
    text = context.words[index].text.lower()
    may_be_name = text in context.name_counts or is_known_name(text) or not is_common_word(text)
    return may_be_name and text not in edits.FUNCTION_WORDS


def _apply_edit(context: EssayContext, index: int, edit: Edit, correction: str, message: str) -> ErrorRecord:
    word, original_text = context.words[index], context.get_original_text(index)
    next_text = context.get_original_text(index + 1) if index + 1 < len(context.words) else ""
    is_sentence_start = original_text[0].isupper() and may_start_sentence(context.words, index)

    def create_error(*suggestions: str, word_count: int = 1, include_space: bool = False) -> ErrorRecord:
        return context.create_error(index, edit.error_type, message, suggestions, word_count, include_space)

    match edit:
        case Edit(_, "flag"):
            return create_error()
        case Edit(_, "swap"):
            return create_error(f"{next_text} {original_text}", word_count=2)
        case Edit(_, "split", ","):
            return create_error(f". {capitalize_first(next_text)}", word_count=2, include_space=word.separator == " ")
        case Edit(_, "split"):
            return create_error(f". {capitalize_first(original_text)}", include_space=True)
        case Edit(_, "insert", ","):
            return create_error(f", {original_text}", include_space=True)
        case Edit(_, "insert") if is_sentence_start:
            moved_text = original_text if word.text.partition("'")[0] == "I" else original_text.lower()
            return create_error(f"{correction.capitalize()} {moved_text}")
        case Edit(_, "insert"):
            return create_error(f"{correction} {original_text}")
        case Edit(_, "delete") if word.text != "," and (is_sentence_start or word.separator != " "):
            return create_error(capitalize_first(next_text) if is_sentence_start else next_text, word_count=2)
        case Edit(_, "delete"):
            return create_error("", include_space=word.separator == " ")
        case Edit(_, "inflect", "lowercase"):
            return create_error(correction)
        case Edit(_, "inflect", "capital"):
            return create_error(correction.capitalize())
        case Edit(_, "inflect", "possessive") if word.text.lower() != "peoples":  # one owner, or several
            return create_error(match_case(correction, word.text), f"{original_text}'")
        case _:
            return create_error(match_case(correction, word.text))
