"""Rules that turn an essay's errors into next steps. A pattern counts for more than a single error."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise

from essay_tat.feedback_generation.comments.analysis import EssayAnalysis
from essay_tat.feedback_generation.comments.candidates import Candidate, Rule, format_quoted_list
from essay_tat.feedback_generation.spans import get_span, overlaps_any
from essay_tat.feedback_records import ErrorRecord

MAX_LISTED_WORDS = 3
MIN_PATTERN_ERRORS = 3  # of a type that the tagger finds, because one or two are too often false alarms
# For each error type: its topic, the priority of a single error, and the comment.
_ADVICE_BY_TYPE = {
    "capitalization": (
        "capitalization",
        2.5,
        "Check your capital letters in {count} places. Names and the first word of a sentence need one.",
    ),
    "agreement": (
        "grammar: agreement",
        3,
        "In {count} places, check that your words match, as in “she walks” and “they walk”. Start with “{word}”.",
    ),
    "verb_form": (
        "grammar: verbs",
        2.5,
        "Check the form of the verb in {count} places. Start with “{word}”, and read its sentence aloud.",
    ),
    "noun_form": (
        "grammar: nouns",
        2,
        "Check the ending of the noun in {count} places. Start with “{word}”: do you mean one, or more than one?",
    ),
    "article": ("grammar: articles", 1.5, "In {count} places, “a”, “an” or “the” may be missing, extra or mixed up."),
    "preposition": (
        "grammar: prepositions",
        1,
        "Check small words like “in”, “on”, “to” and “of” in {count} places. Read each sentence aloud.",
    ),
    "run_on": (
        "sentence boundaries",
        3.5,
        "In {count} places, one sentence seems to run into the next. End each complete thought with a full stop.",
    ),
}
_MISPLACED_SPACE = re.compile(r"(?<=[A-Za-z]) +[,.](?![.\d]| \.)|(?<=[a-z]),(?=[A-Za-z])")
_LOWERCASE_PRONOUN = re.compile(r"(?<![^\s\"“])i(?=['’](?:m|ll|ve|d)\b|,?\s+[A-Za-z])")
_LOWERCASE_WORD = re.compile(r"[a-z'’]+")
_UNSPACED_BOUNDARY = re.compile(r"[a-z]{2} ?[.!?][a-z]")  # the splitter does not split here
# Possessives are excluded, because the detector confuses them with plurals.
_CONTRACTION = re.compile(
    r"\w+['’](?:t|m|re|ve|ll|d)|(?:it|that|what|there|here|he|she|who|where|let)['’]s", re.IGNORECASE
)
# These are often misspellings of "want" and "your", and "ain't" is not a form to teach.
_FALSE_CONTRACTION = re.compile(r"\b(?:wont to|youre|aint)\b", re.IGNORECASE)
# A sentence up to the end of its introductory clause or phrase, where a comma is conventional.
_INTRODUCTION = re.compile(
    r"(?:If|When|While|Although|Even (?:though|if)|Because|Since|After|Before|Once|Unless)(?: [^\s,]+)+"
    r"|For (?:example|instance)|In (?:conclusion|addition|my opinion)|However|Therefore|Also|Finally|First(?: of all)?",
    re.IGNORECASE,
)


def compute_pattern_priority(single_priority: float, count: int) -> float:
    """Return the priority of `count` instances of a problem, which rises by 1 each time that `count` doubles."""
    return single_priority + math.log2(count)


def advise_on_sentence_capitals(essay: EssayAnalysis) -> Iterator[Candidate]:
    """Yield a comment on the sentences that start with a lower-case letter."""
    sentences = [
        *essay.sentences[:1],
        *(sentence for previous, sentence in pairwise(essay.sentences) if previous.is_terminated),
    ]
    matches = [sentence for sentence in sentences if _LOWERCASE_WORD.fullmatch(sentence.first_word)]
    if not matches:
        return
    subject = f"{len(matches)} of your sentences start" if len(matches) > 1 else "One of your sentences starts"
    if _UNSPACED_BOUNDARY.search(essay.text):
        subject = f"At least {subject.lower()}"
    text = f"{subject} with a small letter. Begin every sentence with a capital."
    first_span = matches[0].span[0], matches[0].span[0] + len(matches[0].text.split()[0])
    priority = compute_pattern_priority(3.5, len(matches))
    yield Candidate("capitalization", "conventions", priority, text, essay.expand_to_sentence(first_span))


def advise_on_pronoun_capitals(essay: EssayAnalysis) -> Iterator[Candidate]:
    """Yield a comment on the pronoun "i"."""
    if matches := list(_LOWERCASE_PRONOUN.finditer(essay.text)):
        text = f"You wrote a small “i” {_format_times(len(matches))}. When you mean yourself, write a capital “I”."
        priority = compute_pattern_priority(3.5, len(matches))
        yield Candidate("capitalization", "conventions", priority, text, essay.expand_to_sentence(matches[0].span()))


def advise_on_spelling(essay: EssayAnalysis) -> Iterator[Candidate]:
    """Yield a comment that lists the most frequent misspellings."""
    # A word for which there is no suggestion may be rare and not wrong.
    groups = {
        word: errors
        for word, errors in _group_by_word(essay, "spelling").items()
        if any(error["suggestions"] for error in errors)
    }
    if not groups:
        return
    groups = {word: errors for word, errors in groups.items() if not (word.endswith("s") and word[:-1] in groups)}
    words = list(groups)
    if len(words) > MAX_LISTED_WORDS:
        text = f"Check the spelling of several words. Start with {format_quoted_list(words[:MAX_LISTED_WORDS])}."
    else:
        text = f"Check the spelling of {format_quoted_list(words)}."
    if (count := _count_occurrences(essay, words[0])) > 1:
        text += f" You wrote “{words[0]}” {_format_times(count)}, so that one is worth learning."
    yield _build_word_candidate(essay, "spelling", 3, text, groups)


def advise_on_apostrophes(essay: EssayAnalysis) -> Iterator[Candidate]:
    """Yield a comment on the contractions that lack an apostrophe."""
    excluded_spans = [match.span() for match in _FALSE_CONTRACTION.finditer(essay.text)]
    groups = {
        word: errors
        for word, errors in _group_by_word(essay, "apostrophe").items()
        if not re.search("['’]", word)
        and _CONTRACTION.fullmatch("".join(errors[0]["suggestions"][:1]))
        and not any(overlaps_any(get_span(error), excluded_spans) for error in errors)
    }
    if not groups:
        return
    words = list(groups)[:MAX_LISTED_WORDS]
    corrections = format_quoted_list([groups[word][0]["suggestions"][0] for word in words])
    if len(words) > 1:
        text = f"{format_quoted_list(words)} need an apostrophe. Write {corrections}."
    elif (count := len(groups[words[0]])) > 1 and count == _count_occurrences(essay, words[0]):
        text = f"You wrote “{words[0]}” {_format_times(count)}. It needs an apostrophe: {corrections}."
    else:
        text = f"“{words[0]}” needs an apostrophe here: {corrections}."
    yield _build_word_candidate(essay, "punctuation: apostrophes", 3, text, groups)


def advise_on_confused_words(essay: EssayAnalysis) -> Iterator[Candidate]:
    """Yield a comment on the word that is most often confused with another."""
    for word, errors in _group_by_word(essay, "confused_word").items():
        if suggestions := errors[0]["suggestions"]:
            text = f"Check “{word}” here: you may mean “{suggestions[0]}”. These two words are easy to mix up."
            yield _build_word_candidate(essay, "spelling: confused words", 2.5, text, {word: errors})
            return


def advise_on_commas(essay: EssayAnalysis) -> Iterator[Candidate]:
    """Yield a comment on missing commas, and one on the spaces around commas and full stops."""
    errors = [
        error for error in essay.errors if error["suggestions"][:1] == [f",{essay.text[slice(*get_span(error))]}"]
    ]
    example = next((error for error in errors if _is_conventional_comma(essay, error)), None)
    if example and len(errors) >= MIN_PATTERN_ERRORS:
        word = essay.text[slice(*get_span(example))].strip()
        text = f"A comma may be missing in {len(errors)} places. Start with the one before “{word}” here."
        span = essay.expand_to_sentence(get_span(example))
        yield Candidate(
            "punctuation", "conventions", compute_pattern_priority(1.5, len(errors)), text, span, quotes_essay=True
        )
    if len(matches := list(_MISPLACED_SPACE.finditer(essay.text))) >= MIN_PATTERN_ERRORS:
        text = f"Put the space after a comma or a full stop, and not before it. There are {len(matches)} to fix."
        priority = compute_pattern_priority(1.5, len(matches))
        yield Candidate("punctuation", "conventions", priority, text, essay.expand_to_sentence(matches[0].span()))


def advise_on_error_types(essay: EssayAnalysis) -> Iterator[Candidate]:
    """Yield a comment for each other error type that occurs several times."""
    for error_type, (topic, priority, template) in _ADVICE_BY_TYPE.items():
        errors = [error for error in essay.errors if error["type"] == error_type]
        if len(errors) >= MIN_PATTERN_ERRORS:
            example = next((error for error in errors if error["suggestions"]), errors[0])
            yield Candidate(
                topic,
                "sentence_fluency" if error_type == "run_on" else "conventions",
                compute_pattern_priority(priority, len(errors)),
                template.format(count=len(errors), word=essay.text[slice(*get_span(example))].strip()),
                essay.expand_to_sentence(get_span(example)),
                quotes_essay="{word}" in template,
            )


ERROR_RULES: tuple[Rule, ...] = (
    advise_on_sentence_capitals,
    advise_on_pronoun_capitals,
    advise_on_spelling,
    advise_on_apostrophes,
    advise_on_confused_words,
    advise_on_commas,
    advise_on_error_types,
)


def _is_conventional_comma(essay: EssayAnalysis, error: ErrorRecord) -> bool:
    """Return whether the comma follows an introduction or precedes "but". Others often mask a different error."""
    sentence = essay.find_sentence(get_span(error))
    follows_introduction = sentence and _INTRODUCTION.fullmatch(essay.text, sentence.span[0], error["start"])
    return bool(follows_introduction) or essay.text[slice(*get_span(error))] == " but"


def _group_by_word(essay: EssayAnalysis, error_type: str) -> dict[str, list[ErrorRecord]]:
    """Group the errors of one type by their text in any case, as first written. The largest group is first."""
    groups = defaultdict[str, list[ErrorRecord]](list)
    for error in essay.errors:
        if error["type"] == error_type:
            groups[essay.text[slice(*get_span(error))].lower()].append(error)
    sorted_groups = sorted(groups.values(), key=lambda errors: (-len(errors), not errors[0]["suggestions"]))
    return {essay.text[slice(*get_span(errors[0]))]: errors for errors in sorted_groups}


def _build_word_candidate(
    essay: EssayAnalysis, topic: str, single_priority: float, text: str, groups: dict[str, list[ErrorRecord]]
) -> Candidate:
    errors = [error for group in groups.values() for error in group]
    priority = compute_pattern_priority(single_priority, len(errors))
    span = essay.expand_to_sentence(get_span(errors[0]))
    return Candidate(topic, "conventions", priority, text, span, quotes_essay=True)


def _count_occurrences(essay: EssayAnalysis, word: str) -> int:
    return len(re.findall(rf"(?<![\w'’]){re.escape(word)}(?![\w'’])", essay.text, re.IGNORECASE))


def _format_times(count: int) -> str:
    return {1: "once", 2: "twice"}.get(count, f"{count} times")
