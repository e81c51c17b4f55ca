"""Load the feedback models for a scoring job."""

from collections.abc import Callable

from data_tat.errors import InputError, Message
from essay_tat.distributed import synchronize_errors
from essay_tat.feedback_generation.generator import FeedbackGenerator
from essay_tat.feedback_generation.previous_drafts import PreviousDrafts
from essay_tat.results import FeedbackRequest
from pipeline_tat import EssayScoringPipeline


def load_feedback(scorer: EssayScoringPipeline, previous_drafts: PreviousDrafts | None = None) -> FeedbackRequest:
    """Load the feedback models.

    Args:
        scorer: The job's pipeline, whose precision and device the error detector uses too.
        previous_drafts: The drafts to compare the essays with, or None.

    Returns:
        The request for a `ScoringJob`.

    Raises:
        InputError: In every process, if any process cannot load the detector's encoder.
    """
    with synchronize_errors():
        generator = FeedbackGenerator.load(scorer.model.config.precision, str(scorer.device))
    return FeedbackRequest(generator, previous_drafts)


def load_optional_feedback(scorer: EssayScoringPipeline, add_note: Callable[[str], None]) -> FeedbackRequest | None:
    """Load the feedback models for a report that is useful without feedback too.

    A full checkpoint scores offline, but the error detector needs the pretrained encoder.

    Args:
        scorer: As for `load_feedback`.
        add_note: Receives the reason, if the models cannot be loaded.

    Returns:
        The request for a `ScoringJob`, or None in every process if any process cannot load the models.
    """
    try:
        return load_feedback(scorer)
    except InputError as error:
        add_note(Message(t"The report has no comments or corrections. {error}"))
        return None
