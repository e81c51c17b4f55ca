"""Combine the error detector, the discourse labeler and the comment rules into the `feedback` of a record."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import tee

from essay_tat.feedback_generation.comments.analysis import EssayAnalysis
from essay_tat.feedback_generation.comments.selection import write_comments
from essay_tat.feedback_generation.errors.detector import ErrorDetector
from essay_tat.feedback_generation.revision import Draft, compare_drafts
from essay_tat.feedback_generation.spans import get_span, overlaps_any
from essay_tat.feedback_generation.structure.labeler import DiscourseLabeler, EssayStructure
from essay_tat.feedback_records import ElementRecord, ErrorRecord, Feedback, Span
from pipeline_tat import EssayScoringPipeline, Record
from sensitive_tat import find_sensitive_spans


@dataclass(frozen=True)
class TextFindings:
    """The part of an essay's feedback that does not depend on its scores.

    Attributes:
        errors: The errors outside `sensitive_spans`, in text order.
        suspect_spans: The words that may be errors.
        sensitive_spans: The passages that feedback must not quote.
        structure: The discourse elements.
    """

    errors: list[ErrorRecord]
    suspect_spans: list[Span]
    sensitive_spans: list[Span]
    structure: EssayStructure

    @property
    def elements(self) -> list[ElementRecord]:
        """The discourse elements outside `sensitive_spans`."""
        return [
            element for element in self.structure.elements if not overlaps_any(get_span(element), self.sensitive_spans)
        ]


@dataclass(frozen=True)
class FeedbackGenerator:
    """Adds feedback to the records of any scoring model. It is thread-safe.

    Attributes:
        detector: Finds the errors.
        labeler: Labels the sentences of an argument.
    """

    detector: ErrorDetector
    labeler: DiscourseLabeler

    @classmethod
    def load(cls, precision: str = "auto", device: str = "cpu") -> FeedbackGenerator:
        """Load the built-in error detector and discourse labeler.

        Args:
            precision: The precision of the detector's encoder: "auto", "fp32" or "bf16".
            device: Its torch device, such as "cuda:0".

        Raises:
            InputError: If the detector's encoder is not in the cache and cannot be downloaded.
        """
        return cls(ErrorDetector.load(precision, device), DiscourseLabeler.load())

    def iter_feedback(
        self,
        scorer: EssayScoringPipeline,
        drafts: Iterable[tuple[str, Record, str | None]],
        expected_length: float | None = None,
    ) -> Iterator[Record]:
        """Lazily generate the feedback on some essays, which share the encoders' batches on a GPU.

        Args:
            scorer: The pipeline that produced the records. It also scores the previous drafts.
            drafts: Each essay's text, its record, and its previous draft or None. A previous draft that cannot be
                scored is ignored.
            expected_length: The length in words that the user set for this call. The default is the scorer's own, and
                never the model's `reference_length`, which no assignment asked for.

        Yields:
            A copy of each record with `feedback`, or the record itself if it has no scores. No error, element or
            comment overlaps a sensitive passage.
        """
        detector_inputs, previous_inputs, drafts = tee(drafts, 3)
        all_findings = self.analyze_texts(text if record["scores"] else "" for text, record, _ in detector_inputs)
        previous_texts = (text if record["scores"] else None for _, record, text in previous_inputs)
        previous_drafts = self._analyze_previous_drafts(scorer, previous_texts, expected_length)
        for findings, previous, (text, record, _) in zip(all_findings, previous_drafts, drafts, strict=True):
            yield self._add_feedback(scorer, text, record, findings, previous, expected_length)

    def _analyze_previous_drafts(
        self, scorer: EssayScoringPipeline, texts: Iterable[str | None], expected_length: float | None
    ) -> Iterator[Draft | None]:
        scorer_inputs, texts = tee(texts)
        all_records = scorer.iter_records(scorer_inputs, expected_length=expected_length, worker_count=0)
        detector_inputs, scored_texts = tee(
            (text or "", record["scores"]) for (record,), text in zip(all_records, texts, strict=True)
        )
        all_findings = self.analyze_texts(text if scores else "" for text, scores in detector_inputs)
        for findings, (text, scores) in zip(all_findings, scored_texts, strict=True):
            yield Draft(text, scores, findings.errors, findings.sensitive_spans) if scores else None

    def _add_feedback(
        self,
        scorer: EssayScoringPipeline,
        text: str,
        record: Record,
        findings: TextFindings,
        previous: Draft | None,
        expected_length: float | None,
    ) -> Record:
        if record["scores"] is None:
            return record
        analysis = EssayAnalysis(
            text,
            findings.errors,
            findings.suspect_spans,
            findings.structure,
            record["flags"],
            expected_length or scorer.default_expected_length,
        )
        feedback: Feedback = {
            "errors": findings.errors,
            "elements": findings.elements,
            "missing_elements": findings.structure.missing_elements,
            "comments": list(write_comments(analysis, record["scores"], scorer.model.config).values()),
        }
        if previous is not None:
            draft = Draft(text, record["scores"], findings.errors, findings.sensitive_spans)
            feedback["revision"] = compare_drafts(previous, draft)
        return {**record, "feedback": feedback}

    def analyze_text(self, text: str) -> TextFindings:
        """Run the error detector, the discourse labeler and the detector of sensitive passages on the essay `text`."""
        return next(self.analyze_texts([text]))

    def analyze_texts(self, texts: Iterable[str]) -> Iterator[TextFindings]:
        """Lazily yield `analyze_text` of each text."""
        detector_inputs, texts = tee(texts)
        for (errors, suspect_spans), text in zip(self.detector.analyze_texts(detector_inputs), texts, strict=True):
            sensitive_spans = find_sensitive_spans(text)
            errors = [error for error in errors if not overlaps_any(get_span(error), sensitive_spans)]
            yield TextFindings(errors, suspect_spans, sensitive_spans, self.labeler.analyze_text(text))
