"""Analyze one essay with one encoder pass: its record, the findings behind its feedback, and what a refit needs."""

import logging
from dataclasses import asdict, dataclass

import safetensors.torch
import torch
from torch import Tensor

from data_tat.labels import compute_fingerprint
from essay_tat.feedback_generation.generator import FeedbackGenerator
from essay_tat.selecting.features import EssayFeatures, iter_scored_features
from essay_tat.services.assignments.repository import StoredEssay
from essay_tat.storage.database import Row
from pipeline_tat import EssayScoringPipeline

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class EssayAnalyzer:
    """Computes rows of `analyses`. It is thread-safe.

    Attributes:
        scorer: The pipeline of `general` or of a chosen model, with the assignment's expected length.
        generator: The feedback models, or None if they could not be loaded.
        extracts_features: Whether the assignment is refitted, so that it needs each essay's features.
    """

    scorer: EssayScoringPipeline
    generator: FeedbackGenerator | None
    extracts_features: bool

    def analyze_essay(self, essay: StoredEssay) -> Row:
        """Return the essay's row without its keys. An exception becomes its error, so that the others continue."""
        row: Row = {"fingerprint": "", "features": None, "feedback": None, "is_retryable": False}
        if essay.error:
            return row | {"record": self.scorer.build_error_record(essay.error)}
        try:
            ((record, features),) = iter_scored_features(self.scorer, [essay.text])
            row["record"], row["features"] = (
                record,
                encode_features(*features) if features and self.extracts_features else None,
            )
            if record["scores"] is not None:
                row["fingerprint"], row["is_retryable"] = compute_fingerprint(essay.text), self.generator is None
                row["feedback"] = self.generator and asdict(self.generator.analyze_text(essay.text))
        except Exception as error:
            logger.exception("The analysis of essay %d failed.", essay.id)
            message = f"Reading it failed ({type(error).__name__}: {error})."
            row |= {"record": self.scorer.build_error_record(message, text=essay.text), "features": None}
            row["is_retryable"] = True
        return row


def encode_features(mean_state: Tensor, length_features: Tensor) -> bytes:
    """Serialize an essay's mean state, of shape (hidden,), and its length features, of shape (length features,)."""
    tensors = {"mean_state": mean_state, "length_features": length_features}
    return safetensors.torch.save({name: tensor.to("cpu", torch.float32) for name, tensor in tensors.items()})


def decode_features(features: bytes) -> EssayFeatures:
    """Return the arguments of `encode_features`."""
    tensors = safetensors.torch.load(features)
    return EssayFeatures(**tensors)
