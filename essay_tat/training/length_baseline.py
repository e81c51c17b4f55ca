"""The baseline that predicts scores from essay length alone. Every evaluation reports it beside the model."""

from collections.abc import Sequence
from dataclasses import replace

from torch import Tensor

from data_tat.splits import IndexArray
from essay_tat.training.base_head_trainer import BaseHeadTrainer
from essay_tat.training.closed_form import fit_closed_form
from essay_tat.training.recipes import Recipe
from essay_tat.training.trainer import TrainingContext
from head_tat import TraitScoringHead


class LengthBaselineTrainer(BaseHeadTrainer):
    """Fits a head that has only a length term.

    Args:
        context: The run's data. Its recipe is ignored, so that the baseline is always calibrated.
    """

    produces_model = False

    def __init__(self, context: TrainingContext) -> None:
        super().__init__(replace(context, recipe=Recipe(calibrate=True)))

    def train_head(self, train: IndexArray) -> TraitScoringHead:
        """See `BaseHeadTrainer.train_head`."""
        head = TraitScoringHead(hidden_size=1, traits=self.context.essays.rubric.traits, pooling="mean")
        fit_closed_form(head.to(self.context.device), self.context, train, fit_length_term=True, fit_readout=False)
        return head

    def compute_scores(self, head: TraitScoringHead, texts: Sequence[str]) -> Tensor:
        """See `BaseHeadTrainer.compute_scores`."""
        length_features = self.context.features.get_length_features(texts).to(self.context.device)
        placeholder_states = length_features.new_zeros(len(texts), 1, 1)  # the readout is zero, so they have no effect
        return head(placeholder_states, length_features).scores
