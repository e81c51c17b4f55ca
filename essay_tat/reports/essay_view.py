"""The view model of one essay in a report: its scores, feedback, score breakdowns and per-word values."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from configuration_tat import Rubric, TATConfig, Trait
from essay_tat.feedback_generation.spans import get_span, overlaps_any
from essay_tat.feedback_records import Span
from essay_tat.reports.feedback_view import FeedbackView, build_feedback_view
from essay_tat.reports.highlighting import QuantizedValues, quantize_explanation
from essay_tat.reports.method_descriptions import METHOD_DESCRIPTIONS
from essay_tat.reports.segmentation import SegmentedText
from essay_tat.results import Result
from flags_tat import SENSITIVE_FLAG, get_scoring_flags
from records_tat import Explanation
from sensitive_tat import find_sensitive_spans

MAX_QUOTED_SENTENCES, MAX_QUOTED_WORDS = 3, 5  # per sign
CONTEXT_WORD_COUNT = 2  # on each side of a quoted word
MIN_QUOTED_POINTS = 0.005  # a smaller value would be printed as 0.00
SOURCE_LABELS = {"teacher": "Teacher’s mark", "model": "Model’s score", "mixed": "Teacher and model"}


class Quote(NamedTuple):
    """A word or a sentence of the essay, with its attribution.

    Attributes:
        text: The word or sentence.
        value: Its attribution in points, or its attention weight.
        before: For a single word, the words that precede it.
        after: For a single word, the words that follow it.
    """

    text: str
    value: float
    before: str = ""
    after: str = ""


class ScoreBreakdown(NamedTuple):
    """The terms of an unrounded score, in points: `base + length + word_total + residual == raw`.

    Attributes:
        method: The explanation method that gave the terms.
        base: The method's baseline score.
        length: The length term.
        word_total: The sum of the words' attributions.
        residual: The part of the score that the method left unattributed.
        quote_unit: What the quotes are.
        positive_quotes: The quotes that raised the score most, strongest first.
        negative_quotes: The quotes that lowered the score most, strongest first.
    """

    method: str
    base: float
    length: float
    word_total: float
    residual: float
    quote_unit: Literal["words", "sentences"]
    positive_quotes: list[Quote]
    negative_quotes: list[Quote]


@dataclass
class TraitView:
    """One trait's score for one essay.

    Attributes:
        trait: The trait.
        score: The score, rounded to the trait's scale.
        raw: The unrounded score.
        interval: The bounds of the prediction interval, if the model has one.
        source: A key of `SOURCE_LABELS`, if the result says who gave the score.
        breakdown: The terms from the first signed explanation method, if there is one.
        attention_quotes: The words with the most attention, if attention is the primary method.
    """

    trait: Trait
    score: float
    raw: float
    interval: tuple[float, float] | None
    source: str | None = None
    breakdown: ScoreBreakdown | None = None
    attention_quotes: list[Quote] = field(default_factory=list)

    @property
    def source_label(self) -> str | None:
        """Who gave the score, in words, or None."""
        return self.source and SOURCE_LABELS[self.source]

    @property
    def fraction_of_scale(self) -> float:
        """The score's position on the scale, from 0 at its minimum to 1 at its maximum."""
        return (self.score - self.trait.min) / self.trait.span

    @property
    def adjustment(self) -> Literal["clipped", "total"] | None:
        """Why `score` is over half a step from `raw`: clipping to the scale, or joint rounding to match the total."""
        if abs(self.score - self.raw) <= self.trait.step / 2 + 1e-4:
            return None
        return "clipped" if self.score == min(max(self.raw, self.trait.min), self.trait.max) else "total"


@dataclass
class EssayView:
    """Everything that a report shows for one essay.

    Attributes:
        id: The essay's id.
        name: The student's name, or None.
        error: Why the essay could not be scored, or None.
        flags: Each flag's reason, by the flag's display name, without `sensitive_content`.
        sensitive_spans: The passages that raised `sensitive_content`. It is empty unless the record has that flag.
        sensitive_passages: The text of each of those.
        unrelated_passages: The text of each passage that the scores leave out.
        trait_views: One view per trait that has a score, in rubric order. Empty if the essay could not be scored.
        word_count: The number of words, or 0 if the record has neither feedback nor explanations.
        feedback: The feedback, if the record has it.
        paragraphs: The essay's text. Like `word_values`, it is set only if the record has explanations.
        word_values: By method, the primary one first, the per-word values of each trait in rubric order.
    """

    id: str
    name: str | None
    error: str | None
    flags: dict[str, str]
    sensitive_spans: list[Span] = field(default_factory=list)
    sensitive_passages: list[str] = field(default_factory=list)
    unrelated_passages: list[str] = field(default_factory=list)
    trait_views: list[TraitView] = field(default_factory=list)
    word_count: int = 0
    feedback: FeedbackView | None = None
    paragraphs: list[str] = field(default_factory=list)
    word_values: dict[str, list[QuantizedValues]] = field(default_factory=dict)

    @property
    def is_in_class_statistics(self) -> bool:
        """Whether the class's means and histograms include this essay, which needs no error and no flag."""
        return self.error is None and not self.flags


def get_unlearned_traits(config: TATConfig) -> list[str]:
    """Return the names of the traits for which the verdict of `config` found that the model learned nothing."""
    return [name for name, trait in (config.verdict or {}).get("traits", {}).items() if trait["finding"] == "nothing"]


def build_essay_view(result: Result, rubric: Rubric, flags: Mapping[str, str]) -> EssayView:
    """Build the view model of one essay.

    Args:
        result: The essay's result, with or without feedback and explanations.
        rubric: The model's rubric.
        flags: The flags to show, from `FlagSummary.get_essay_flags`.

    Returns:
        The view model.
    """
    record, text = result.record, SegmentedText(result.essay.text or "")
    display_flags = {
        flag.replace("_", " ").replace("english", "English"): flags[flag] for flag in get_scoring_flags(list(flags))
    }
    view = EssayView(record["id"], record.get("name"), record.get("error"), display_flags)
    if SENSITIVE_FLAG in record["flags"]:
        # A record may have been flagged by a checkpoint's own copy of the detector, which this one does not match.
        view.sensitive_spans = find_sensitive_spans(text.text) or [(0, len(text.text))]
        view.sensitive_passages = [text.get_text(*span) for span in view.sensitive_spans]
    if record["scores"] is None:
        return view
    view.unrelated_passages = [text.get_text(*get_span(passage)) for passage in record.get("unrelated_passages", ())]
    for trait in rubric.traits:
        if (trait_score := record["scores"].get(trait.name)) is None:
            continue
        interval = (trait_score["low"], trait_score["high"]) if trait_score.get("low") is not None else None
        source = result.score_sources.get(trait.name)
        view.trait_views.append(TraitView(trait, trait_score["score"], trait_score["raw"], interval, source))
    if result.feedback:
        view.word_count, view.feedback = len(text.words), build_feedback_view(result.feedback, text)
    if "explanations" in record:
        _add_explanations(view, result, rubric, text)
    return view


def _add_explanations(view: EssayView, result: Result, rubric: Rubric, text: SegmentedText) -> None:
    record = result.record
    explanations_by_method = {
        method_record["method"]: method_record["explanations"] for method_record in (record, *result.comparison_records)
    }
    view.paragraphs, view.word_count = [" ".join(text.words[words]) for words in text.paragraphs], len(text.words)
    for method, explanations in explanations_by_method.items():
        view.word_values[method] = [
            quantize_explanation(explanations[trait.name], method, trait) for trait in rubric.traits
        ]
    signed_method = next((method for method in explanations_by_method if METHOD_DESCRIPTIONS[method].is_signed), None)
    sentences = text.split_sentences()
    for trait_view in view.trait_views:
        trait = trait_view.trait
        if signed_method:
            explanation = explanations_by_method[signed_method][trait.name]
            trait_view.breakdown = _build_breakdown(
                signed_method, explanation, trait, text, sentences, view.sensitive_spans
            )
        if signed_method != record["method"]:
            quotes = _quote_words(text.words, _get_word_values(record["explanations"][trait.name]))
            trait_view.attention_quotes = _select_top_quotes(quotes, 1, MAX_QUOTED_WORDS, min_magnitude=0)


def _get_word_values(explanation: Explanation) -> list[float]:
    return [span["value"] for span in explanation["spans"]]


def _build_breakdown(
    method: str,
    explanation: Explanation,
    trait: Trait,
    text: SegmentedText,
    sentences: Sequence[slice],
    sensitive_spans: Sequence[Span],
) -> ScoreBreakdown:
    values = _get_word_values(explanation)
    quotes_words = trait.kind == "mechanics" or len(sentences) == 1
    if quotes_words:
        max_count, quotes, spans = MAX_QUOTED_WORDS, _quote_words(text.words, values), text.word_spans
    else:
        max_count, spans = MAX_QUOTED_SENTENCES, list(map(text.get_span, sentences))
        quotes = [Quote(" ".join(text.words[sentence]), sum(values[sentence])) for sentence in sentences]
    if sensitive_spans:  # a disclosure must not be listed as having helped or hurt a score
        quotes = [quote for quote, span in zip(quotes, spans, strict=True) if not overlaps_any(span, sensitive_spans)]
    return ScoreBreakdown(
        method=method,
        base=explanation["base"],
        length=explanation["length"],
        word_total=sum(values),
        residual=-explanation.get("completeness_error", 0.0),
        quote_unit="words" if quotes_words else "sentences",
        positive_quotes=_select_top_quotes(quotes, 1, max_count),
        negative_quotes=_select_top_quotes(quotes, -1, max_count),
    )


def _quote_words(words: Sequence[str], values: Sequence[float]) -> list[Quote]:
    return [
        Quote(
            word,
            value,
            before=" ".join(words[max(index - CONTEXT_WORD_COUNT, 0) : index]),
            after=" ".join(words[index + 1 : index + 1 + CONTEXT_WORD_COUNT]),
        )
        for index, (word, value) in enumerate(zip(words, values, strict=True))
    ]


def _select_top_quotes(
    quotes: Sequence[Quote], sign: int, max_count: int, min_magnitude: float = MIN_QUOTED_POINTS
) -> list[Quote]:
    """Return the quotes with the largest `sign * value`, without duplicates that differ in case or punctuation."""
    quotes_by_key: dict[str, Quote] = {}
    for quote in sorted(quotes, key=lambda quote: -sign * quote.value):
        if sign * quote.value < min_magnitude or len(quotes_by_key) == max_count:
            break
        quotes_by_key.setdefault(re.sub(r"\W", "", quote.text.casefold()), quote)
    return list(quotes_by_key.values())
