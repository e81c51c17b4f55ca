"""Rules that find next steps in an essay's length, structure, sentences and words."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby, pairwise

from essay_tat.feedback_generation.comments.analysis import MAX_REPEATED_FRACTION, EssayAnalysis, Sentence
from essay_tat.feedback_generation.comments.candidates import Candidate, Rule, format_quoted_list
from essay_tat.feedback_generation.comments.cues import ELEMENT_CUES, WEAK_ELEMENT_CUES, compile_phrases
from essay_tat.feedback_generation.comments.error_patterns import compute_pattern_priority
from essay_tat.feedback_generation.spans import overlaps_any
from essay_tat.feedback_records import ElementType

MIN_LENGTH_RATIO, MAX_LENGTH_RATIO = 0.75, 1.5  # of the expected length
MIN_LONG_SENTENCE_WORDS = 45
MAX_SHORT_SENTENCE_WORDS, MIN_SHORT_SENTENCE_RUN = 7, 5
MIN_UNDIVIDED_ESSAY_WORDS = 200
MIN_LONG_PARAGRAPH_WORDS = 300
MIN_FLATTENED_BREAKS = 2  # a single wide gap may be a typing error
MIN_REPEATED_OPENINGS, MIN_REPEATED_OPENING_FRACTION = 4, 0.3
MIN_OVERUSE_COUNT, MIN_OVERUSE_FRACTION = 4, 0.008
MIN_FIRST_PERSON_COUNT = 3
MIN_UNFINISHED_SENTENCE_WORDS = 8

_MISSING_ELEMENT_COMMENTS: dict[ElementType, tuple[float, str]] = {
    "position": (7, "Make your position easy to find. Near the start, say in one sentence what you think."),
    "claim": (6, "Make your reasons easy to find. Give each reason for your position a sentence of its own."),
    "evidence": (
        6.5,
        "Back up your reasons with more evidence. After each one, add an example, a fact or a quotation.",
    ),
    "conclusion": (5.5, "Finish with a conclusion that sums up your reasons and says your position again."),
    "rebuttal": (4, "You mention another point of view. Now answer it: explain why your own view is stronger."),
    "counterclaim": (
        4,
        "Add a counterclaim: say what someone who disagrees with you might think, and then answer them.",
    ),
}
# Only vague words count as overused, because an essay has to repeat the words of its topic.
_OVERUSE_ADVICE = {
    compile_phrases("very, really"): "Try one stronger word instead, like “huge” for “{word} big”.",
    compile_phrases("good, bad, nice, great, cool"): "Swap some of them for words that say exactly what you mean.",
    compile_phrases(r"(?<!some\s)(?<!every\s)(?<!any\s)things?, stuff"): "Where you can, name exactly what you mean.",
    compile_phrases("a lot"): "Where you can, say how much or how many.",
    compile_phrases("just, basically, literally, actually"): "See whether some sentences are stronger without it.",
}
# Outside a story, "then" usually follows "if".
_STORY_OVERUSE_ADVICE = {compile_phrases("then"): "Try other ways to show time passing, like “later” or “after that”."}
_INFORMAL_WORD = re.compile(
    r"(?<![\w'’.-])(?:gonna|wanna|gotta|kinda|sorta|cuz|dunno|ain['’]t|lol|idk|u|ur)(?![\w'’-])"
)


def advise_on_invalid_prose(essay: EssayAnalysis) -> Iterator[Candidate]:
    """Yield a comment if much of the text repeats itself, or if it does not read as sentences."""
    if essay.repeated_fraction > MAX_REPEATED_FRACTION:
        text = "Many of your phrases appear more than once. Say each point once, and then add something new."
        yield Candidate("repetition", "ideas", 10, text)
    elif "not_prose" in essay.flags:
        text = "Write your ideas in complete sentences. Read each one aloud to check that it makes sense."
        yield Candidate("sentence boundaries", "sentence_fluency", 10, text)


def advise_on_length(essay: EssayAnalysis) -> Iterator[Candidate]:
    """Yield a comment if the essay is far from the length that the user set."""
    if not (expected := essay.expected_length):
        return
    ratio = essay.word_count / expected
    statement = f"You wrote {essay.word_count:,} of the {expected:,g} words that you were asked for."
    if ratio < MIN_LENGTH_RATIO:
        text = f"{statement} Choose your most important part, and add details or examples to it."
        yield Candidate("development", "ideas", 10 - 6 * ratio, text)
    elif ratio > MAX_LENGTH_RATIO:
        statement = f"You wrote {essay.word_count:,} words, and were asked for about {expected:,g}."
        yield Candidate("focus", "ideas", 4, f"{statement} Look for parts that you can shorten or leave out.")


def advise_on_missing_elements(essay: EssayAnalysis) -> Iterator[Candidate]:
    """Yield a comment for each element that the labeler finds missing, unless the text has a cue phrase for it."""
    for element_type, (priority, text) in _MISSING_ELEMENT_COMMENTS.items():
        cues = [cues[element_type] for cues in (ELEMENT_CUES, WEAK_ELEMENT_CUES) if element_type in cues]
        if element_type in essay.structure.missing_elements and not any(cue.search(essay.text) for cue in cues):
            yield Candidate(element_type, "organization" if element_type == "conclusion" else "ideas", priority, text)


def advise_on_paragraphs(essay: EssayAnalysis) -> Iterator[Candidate]:
    """Yield a comment if a long essay is one paragraph, or if one of its paragraphs is very long."""
    word_counts = [sum(sentence.word_count for sentence in paragraph) for paragraph in essay.paragraphs]
    longest_count = max(word_counts)
    longest_paragraph = essay.paragraphs[word_counts.index(longest_count)]
    if _has_flattened_breaks(essay.text, longest_paragraph):
        return
    occasion = "for each new point" if essay.is_argument or essay.has_source else "when the time, place or idea changes"
    advice = f"Start a new paragraph {occasion}."
    if longest_count >= max(MIN_UNDIVIDED_ESSAY_WORDS, essay.word_count - 15):  # the rest is a title or a signature
        yield Candidate("paragraphs", "organization", 5.5, f"Your writing is all in one paragraph. {advice}")
    elif longest_count >= MIN_LONG_PARAGRAPH_WORDS:
        text = f"The paragraph that starts here has {longest_count:,} words. {advice}"
        yield Candidate("paragraphs", "organization", 4, text, longest_paragraph[0].span, quotes_essay=True)


def advise_on_long_sentences(essay: EssayAnalysis) -> Iterator[Candidate]:
    """Yield a comment on the longest sentence, if it is very long and its length is not that of a quotation."""
    sentences = [
        sentence
        for sentence in essay.sentences
        # Punctuation inside it may be a boundary that the splitter missed, and then the count would be wrong.
        if sentence.word_count >= MIN_LONG_SENTENCE_WORDS and not re.search(r"[.!?\"“”].*\w", sentence.text, re.DOTALL)
    ]
    if not sentences:
        return
    longest = max(sentences, key=lambda sentence: sentence.word_count)
    text = (
        f"This sentence has {longest.word_count} words. Split it into shorter ones, with a full stop after each "
        "complete thought."
    )
    priority = compute_pattern_priority(4, len(sentences)) + min(longest.word_count / MIN_LONG_SENTENCE_WORDS, 3)
    yield Candidate("sentence boundaries", "sentence_fluency", priority, text, longest.span, quotes_essay=True)


def advise_on_short_sentences(essay: EssayAnalysis) -> Iterator[Candidate]:
    """Yield a comment on the first long run of short statements outside dialogue."""
    for is_short, group in groupby(
        essay.sentences,
        lambda sentence: sentence.word_count <= MAX_SHORT_SENTENCE_WORDS and not re.search('["“”!?]', sentence.text),
    ):
        if is_short and len(run := list(group)) >= MIN_SHORT_SENTENCE_RUN:
            text = (
                f"Starting here, you have {len(run)} short sentences in a row. Try joining some of them with “and”, "
                "“but” or “because”."
            )
            yield Candidate("sentence length", "sentence_fluency", 4, text, run[0].span, quotes_essay=True)
            return


def advise_on_openings(essay: EssayAnalysis) -> Iterator[Candidate]:
    """Yield a comment if many sentences start with the same word."""
    for word, count in essay.opening_counts.most_common(1):
        if count >= max(MIN_REPEATED_OPENINGS, MIN_REPEATED_OPENING_FRACTION * len(essay.sentences)):
            sentence = next(sentence for sentence in essay.sentences if sentence.first_word.lower() == word)
            text = f"{count} of your sentences start with “{word.capitalize()}”. Try starting some of them another way."
            priority = 2.5 + 4 * count / len(essay.sentences)
            yield Candidate("openings", "sentence_fluency", priority, text, sentence.span, quotes_essay=True)


def advise_on_overused_words(essay: EssayAnalysis) -> Iterator[Candidate]:
    """Yield a comment for each vague word that the essay uses often."""
    for pattern, advice in (_OVERUSE_ADVICE | _STORY_OVERUSE_ADVICE if essay.is_story else _OVERUSE_ADVICE).items():
        matches_by_word = defaultdict[str, list[re.Match[str]]](list)
        for match in pattern.finditer(essay.text):
            matches_by_word[" ".join(match[0].lower().split())].append(match)
        for word, matches in matches_by_word.items():
            own_spans = [match.span() for match in matches if not overlaps_any(match.span(), essay.quotation_spans)]
            if len(own_spans) >= max(MIN_OVERUSE_COUNT, MIN_OVERUSE_FRACTION * essay.word_count):
                text = f"You use “{word}” {len(matches)} times. {advice.format(word=word)}"
                span = essay.expand_to_sentence(own_spans[0])
                yield Candidate("word choice", "word_choice", compute_pattern_priority(1.5, len(matches)), text, span)


def advise_on_informal_words(essay: EssayAnalysis) -> Iterator[Candidate]:
    """Yield a comment on chat words in an argument, outside quotations."""
    if essay.is_argument and (matches := essay.find_unquoted(_INFORMAL_WORD)):
        words = format_quoted_list(list(dict.fromkeys(match[0] for match in matches))[:3])
        text = f"An argument sounds stronger in formal language. Replace {words} with the full words."
        span = essay.expand_to_sentence(matches[0].span())
        yield Candidate("style", "word_choice", compute_pattern_priority(3.5, len(matches)), text, span)


def advise_on_dialogue(essay: EssayAnalysis) -> Iterator[Candidate]:
    """Yield a comment if a first-person story has no quotation marks."""
    has_quotation = essay.quotation_spans or re.search('["“”]', essay.text)
    is_first_person = len(re.findall(r"\bI\b", essay.text)) >= MIN_FIRST_PERSON_COUNT
    if essay.is_story and is_first_person and not has_quotation:
        text = "Try adding a line of dialogue to your story. Put the exact words that someone said in quotation marks."
        yield Candidate("dialogue", "ideas", 2.5, text)


def advise_on_final_punctuation(essay: EssayAnalysis) -> Iterator[Candidate]:
    """Yield a comment if the text stops without punctuation, in what is too long to be a signature."""
    for sentence in essay.sentences[-1:]:
        if sentence.word_count >= MIN_UNFINISHED_SENTENCE_WORDS and re.search(r"\b[a-z]+$", sentence.text):
            text = "Your last sentence has no punctuation at the end. Check that it is finished, and then end it."
            last_word_span = sentence.span[1] - len(sentence.text.split()[-1]), sentence.span[1]
            yield Candidate("punctuation", "conventions", 3, text, essay.expand_to_sentence(last_word_span))


# These hold for any text. The others assume sentences.
ANY_TEXT_RULES: tuple[Rule, ...] = (advise_on_invalid_prose, advise_on_length)
PROSE_RULES: tuple[Rule, ...] = (
    advise_on_missing_elements,
    advise_on_paragraphs,
    advise_on_long_sentences,
    advise_on_short_sentences,
    advise_on_openings,
    advise_on_overused_words,
    advise_on_informal_words,
    advise_on_dialogue,
    advise_on_final_punctuation,
)


def _has_flattened_breaks(text: str, paragraph: list[Sentence]) -> bool:
    """Return whether some gaps between sentences are wider than the median, as when an export removes line breaks."""
    gaps = [text[previous.span[1] : sentence.span[0]] for previous, sentence in pairwise(paragraph)]
    widths = sorted(len(gap.expandtabs()) for gap in gaps if "\n" not in gap)
    return sum(width > max(widths[len(widths) // 2], 1) for width in widths) >= MIN_FLATTENED_BREAKS
