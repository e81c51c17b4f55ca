"""Rules that find strengths. A strength quotes only one of `EssayAnalysis.clean_sentences`."""

import re
from collections import Counter
from collections.abc import Iterator

from essay_tat.feedback_generation.comments.analysis import EssayAnalysis, Sentence
from essay_tat.feedback_generation.comments.candidates import Candidate, Rule, format_quoted_list
from essay_tat.feedback_generation.comments.cues import ELEMENT_CUES, LINKING_PHRASES, TIME_PHRASES
from essay_tat.feedback_generation.comments.vocabulary import MIN_RARE_WORD_LENGTH, is_rare_word
from essay_tat.feedback_generation.errors.dictionary import get_word_count
from essay_tat.feedback_generation.spans import get_span, overlaps_any
from essay_tat.feedback_records import ElementType

MIN_ELEMENT_CONFIDENCE = 0.6  # enough, because a cue phrase must agree
MIN_DISTINCT_PHRASES = 3
MIN_PARAGRAPHS, MIN_PARAGRAPH_WORDS = 3, 25
MIN_DISTINCT_OPENINGS = 9
MIN_DISTINCT_OPENING_FRACTION, MAX_REPEATED_OPENING_FRACTION = 0.65, 0.2
MIN_RARE_WORDS = 3
LENGTH_TOLERANCE = 0.1  # of the expected length

_ELEMENT_COMMENTS: dict[ElementType, tuple[float, str]] = {
    "counterclaim": (8, "You bring in a different point of view here. That shows you have thought about both sides."),
    "evidence": (7, "You give an example or a fact here to back up your point."),
    "position": (6.5, "You state your position here, so your reader knows what you think."),
    "conclusion": (4, "You signal your conclusion here, so your reader knows that you are summing up."),
}
_SPEECH_VERB = (
    r"(?:said|asked|replied|answered|shouted|yelled|screamed|cried|called|whispered|exclaimed|warned|muttered|mumbled)"
)
_DIALOGUE = re.compile(
    rf"^[\"“][A-Z][^\"“”]+[,!?][\"”] (?:\w+ ){{0,3}}{_SPEECH_VERB}\b|\b{_SPEECH_VERB}, [\"“][A-Z][^\"“”]+[.!?][\"”]"
)
_SOURCE_QUOTATION = re.compile(r"\b(?:says|states|writes|explains|said|stated)(?: that|,|:) [\"“](?:\S+ ){3,}\S+[\"”]")
_SIMILE = re.compile(
    r"\bas (?!(?:long|soon|well|much|many|far|often|little|good|bad|early|late)\b)[a-z]+ as an? [a-z]+"
    r"|\b(?:[a-z]{3,}ed|ran|shone|shook|flew|fell|stood)(?<!looked)(?<!seemed)(?<!sounded) like an? [a-z]+"
)
# One plain clause and its reason. A longer sentence is more likely to have an error that was not detected.
_REASON = re.compile(r"^(?:[\w'’-]+ ){4,11}(?<!not )(?<!just )because (?!of\b)(?:[\w'’-]+ ){3,10}\w+\.$")
_LOWERCASE_WORD = re.compile(r"(?<![\w'’-])[a-z]+(?![\w'’-])")


def praise_elements(essay: EssayAnalysis) -> Iterator[Candidate]:
    """Yield a comment for each type of element that the labeler and a cue phrase both find in a clean sentence."""
    types_by_span = {
        get_span(element): element["type"]
        for element, confidence in zip(essay.structure.elements, essay.structure.confidences, strict=True)
        if confidence >= MIN_ELEMENT_CONFIDENCE
    }
    for element_type, (priority, text) in _ELEMENT_COMMENTS.items():
        for sentence in essay.clean_sentences:
            if types_by_span.get(sentence.span) == element_type and ELEMENT_CUES[element_type].search(sentence.text):
                aspect = "organization" if element_type == "conclusion" else "ideas"
                yield Candidate(element_type, aspect, priority, text, sentence.span)
                break


def praise_quotation(essay: EssayAnalysis) -> Iterator[Candidate]:
    """Yield a comment on a quotation from a source text, or on dialogue in a story."""
    if essay.has_source:
        if sentence := _find_clean_sentence(essay, _SOURCE_QUOTATION):
            text = "You use a quotation here, so your reader can see the words that your point is based on."
            yield Candidate("evidence", "ideas", 6.5, text, sentence.span)
    elif essay.is_story and (sentence := _find_clean_sentence(essay, _DIALOGUE)):
        yield Candidate(
            "dialogue", "ideas", 7, "You use dialogue here, so your reader hears what was said.", sentence.span
        )


def praise_simile(essay: EssayAnalysis) -> Iterator[Candidate]:
    """Yield a comment on a comparison with "as" or "like" in a story."""
    if essay.is_story and (sentence := _find_clean_sentence(essay, _SIMILE)):
        text = "You use a comparison here, which helps your reader to picture what you describe."
        yield Candidate("imagery", "word_choice", 7.5, text, sentence.span)


def praise_reason(essay: EssayAnalysis) -> Iterator[Candidate]:
    """Yield a comment on a sentence that gives a reason with "because"."""
    if sentence := _find_clean_sentence(essay, _REASON):
        yield Candidate(
            "reasoning", "ideas", 3.5, "You use “because” here to give your reader a reason.", sentence.span
        )


def praise_linking_phrases(essay: EssayAnalysis) -> Iterator[Candidate]:
    """Yield a comment on the variety of linking phrases, and in a story, one on the variety of time phrases."""
    purposes = {LINKING_PHRASES: "You connect your ideas with different linking words, such as"}
    if essay.is_story:
        purposes[TIME_PHRASES] = "You help your reader to follow the order of events with time words, such as"
    # A phrase in a fragment links nothing.
    fragment_spans = [sentence.span for sentence in essay.sentences if sentence.is_fragment]
    excluded_spans = [*map(get_span, essay.errors), *fragment_spans]
    for pattern, introduction in purposes.items():
        matches = [match for match in essay.find_unquoted(pattern) if not overlaps_any(match.span(), excluded_spans)]
        phrases = list(dict.fromkeys(" ".join(match[0].lower().split()) for match in matches))
        if len(phrases) >= MIN_DISTINCT_PHRASES:
            examples = sorted(phrases, key=lambda phrase: phrase == "because")[:MIN_DISTINCT_PHRASES]
            text = f"{introduction} {format_quoted_list(examples)}."
            yield Candidate("transitions", "organization", min(2 + len(phrases), 7), text)


def praise_paragraphs(essay: EssayAnalysis) -> Iterator[Candidate]:
    """Yield a comment if the essay is divided into paragraphs, none of which is most of it."""
    word_counts = [sum(sentence.word_count for sentence in paragraph) for paragraph in essay.paragraphs]
    # A line break inside a sentence is not a paragraph break.
    full_count = sum(
        len(paragraph) > 1
        and word_count >= MIN_PARAGRAPH_WORDS
        and not paragraph[0].first_word.islower()
        and paragraph[-1].is_terminated
        for paragraph, word_count in zip(essay.paragraphs, word_counts, strict=True)
    )
    if full_count >= max(MIN_PARAGRAPHS, len(word_counts) / 2) and max(word_counts) <= essay.word_count / 2:
        text = "You divide your writing into paragraphs, which makes it easier to follow."
        yield Candidate("paragraphs", "organization", 4.5, text)


def praise_vocabulary(essay: EssayAnalysis) -> Iterator[Candidate]:
    """Yield a comment on rare words in clean sentences, unless they may be a source's or the assignment's."""
    if essay.has_source:
        return
    stem_counts = Counter(word[:MIN_RARE_WORD_LENGTH] for word in _LOWERCASE_WORD.findall(essay.text.lower()))
    clean_spans = [sentence.span for sentence in essay.clean_sentences]
    matches = [
        match
        for match in essay.find_unquoted(_LOWERCASE_WORD)
        if stem_counts[match[0][:MIN_RARE_WORD_LENGTH]] == 1  # a repeated word is probably the topic
        and is_rare_word(match[0])
        and overlaps_any(match.span(), clean_spans)
    ]
    if len(matches) >= MIN_RARE_WORDS:
        examples = sorted(matches, key=lambda match: get_word_count(match[0]))[:MIN_RARE_WORDS]
        words = format_quoted_list([match[0] for match in examples])
        text = f"You go beyond everyday vocabulary, with words such as {words}."
        span = essay.expand_to_sentence(examples[0].span())
        yield Candidate("word choice", "word_choice", min(2.5 + len(matches) / 2, 7), text, span, quotes_essay=True)


def praise_openings(essay: EssayAnalysis) -> Iterator[Candidate]:
    """Yield a comment if few sentences start with the same word."""
    counts, sentence_count = essay.opening_counts, len(essay.sentences)
    # Misspellings and misplaced full stops also produce distinct first words.
    error_spans = list(map(get_span, essay.errors))
    correct_openings = {
        sentence.first_word.lower()
        for sentence in essay.sentences
        if sentence.first_word[:1].isupper()
        and not overlaps_any((sentence.span[0], sentence.span[0] + len(sentence.first_word)), error_spans)
    }
    if (
        len(correct_openings) >= max(MIN_DISTINCT_OPENINGS, MIN_DISTINCT_OPENING_FRACTION * sentence_count)
        and max(counts.values()) <= MAX_REPEATED_OPENING_FRACTION * sentence_count
    ):
        yield Candidate("openings", "sentence_fluency", 4, "You start your sentences in many different ways.")


def praise_opening_question(essay: EssayAnalysis) -> Iterator[Candidate]:
    """Yield a comment if the first sentence is a question to the reader."""
    first_sentences = essay.sentences[:1]
    for sentence in essay.clean_sentences[:1]:
        if sentence in first_sentences and sentence.text.endswith("?") and re.search(r"\byou\b", sentence.text):
            text = "You open with a question, which gets your reader thinking from the start."
            yield Candidate("introduction", "organization", 5, text, sentence.span)


def praise_length(essay: EssayAnalysis) -> Iterator[Candidate]:
    """Yield a comment if the essay is close to the length that the user set."""
    if (expected := essay.expected_length) and abs(essay.word_count - expected) <= LENGTH_TOLERANCE * expected:
        text = f"You wrote {essay.word_count:,} words, which fits the {expected:,g} that you were asked for."
        yield Candidate("length", "ideas", 2, text)


STRENGTH_RULES: tuple[Rule, ...] = (
    praise_elements,
    praise_quotation,
    praise_simile,
    praise_reason,
    praise_linking_phrases,
    praise_paragraphs,
    praise_vocabulary,
    praise_openings,
    praise_opening_question,
    praise_length,
)


def _find_clean_sentence(essay: EssayAnalysis, pattern: re.Pattern[str]) -> Sentence | None:
    return next((sentence for sentence in essay.clean_sentences if pattern.search(sentence.text)), None)
