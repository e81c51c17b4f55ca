"""The terms that rubrics use for each aspect of writing, and the kind that a trait's name suggests."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple


class Construct(NamedTuple):
    """What a term in a rubric measures.

    Attributes:
        aspect: "ideas", "organization", "word_choice", "sentence_fluency" or "conventions". None means that the term
            measures something other than the quality of the writing, such as factual accuracy or effort.
        kind: The `Trait.kind` of a trait with this name, or None if the term does not determine one.
    """

    aspect: str | None
    kind: str | None


# Each term is a regular expression that matches from the start of a word in the output of `normalize_terms`.
_TERMS_BY_CONSTRUCT = {
    Construct(None, None): r"""
        factual, facts?\b, knowledge, misconception, calculat, math, equation, formulas?\b, effort, participat,
        attendance, behaviou?r, homework, deadline, timel(y|iness), late(ness)?\b, punctual, on time\b, neat,
        handwrit, legib, presentation, formatting, layout, illustration, visual, citation, referencing, bibliograph,
        works cited, mla\b, apa\b, plagiar, word count,
        (content|historical|scientific|source|evidence|data|quote|quotation|information)s? (accura|correctness),
        (accuracy|correctness) of (the )?(content|source|evidence|data|quot|information|detail|idea|analysis),
        (accurate|correct) (content|(use of )?source|evidence|data|quot|information)""",
    Construct("ideas", "content"): r"""
        idea, content, argu, evidence, thesis, counter ?(claim|argument), claim, develop, focus, analy[sz], support,
        reasoning, elaborat, detail, rebuttal, commentary, contextuali, critical thinking, opinion, examples?\b""",
    Construct("ideas", None): r"""
        task (response|achievement|fulfil|completion), prompt, purpose, topic\b, relevan, sophistication, insight,
        creativ, original, imaginat, persua, interpretation, comprehension, use of (source|text), theme, plot\b,
        character(s|i[sz]ation)?\b, narrative technique""",
    Construct("organization", "structure"): r"""
        organi[sz], structur, cohesi, coheren, paragraph, transition, sequenc, flow, topic sentence, progression,
        linking, connective""",
    Construct("organization", None): r"narrativity, introduction, intro\b, conclusion, hook\b, opening, closing",
    Construct("word_choice", None): r"""
        word (choice|usage|use), choice of word, wording, vocab, diction, lexi[cs], phraseolog, voice, styl, tone\b,
        register, audience, imagery, figurative, expression""",
    Construct("sentence_fluency", None): r"""
        fluen, readab, rhythm, sentences\b, sentence (fluency|variety|structure|flow|formation|construction|craft)""",
    Construct("sentence_fluency", "mechanics"): r"synta[xc]",
    Construct("conventions", "mechanics"): r"""
        convention, gramma, (mis)?spell, punctuat, mechanic, usage, capital(i[sz]|s\b| letter), spag\b, gps\b,
        proofread, editing, tenses?\b, standard (written )?english,
        (technical|language|linguistic|written|writing) (accuracy|correctness|control)""",
}
# These count only where no other term does: "Language Conventions" is conventions, and "Accuracy of grammar" too.
_FALLBACK_TERMS_BY_CONSTRUCT = {
    Construct("word_choice", None): r"language",
    Construct("sentence_fluency", None): r"sentence\b",
}


def normalize_terms(text: str) -> str:
    """Return `text` as lower-case words and numbers separated by single spaces. "wordChoice_2" is three tokens."""
    return " ".join(re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])", " ", text).casefold()))


@lru_cache  # every fit of a cross-validation matches the same traits
def find_constructs(text: str) -> Sequence[Construct]:
    """Find the rubric terms in a trait's name or description.

    Args:
        text: The text to search.

    Returns:
        The construct of each term, in order of position. Of overlapping terms, the first and then the longest counts,
        so "sentence structure" is not also "structure".
    """
    normalized_text = normalize_terms(text)
    for terms_by_construct in (_TERMS_BY_CONSTRUCT, _FALLBACK_TERMS_BY_CONSTRUCT):
        matches = [
            (match, construct)
            for construct, terms in terms_by_construct.items()
            for term in terms.split(",")
            for match in re.finditer(rf"\b{term.strip()}", normalized_text)
        ]
        constructs, previous_end = [], 0
        for match, construct in sorted(matches, key=lambda pair: (pair[0].start(), -pair[0].end())):
            if match.start() >= previous_end:
                constructs.append(construct)
                previous_end = match.end()
        if constructs:
            return constructs
    return []


def guess_kind(name: str) -> str | None:
    """Return the `Trait.kind` that the trait name `name` suggests, or None for a name such as Overall or Voice."""
    constructs = find_constructs(name)
    if not constructs or constructs[0].aspect is None:
        return None
    return next((construct.kind for construct in constructs if construct.kind), None)
