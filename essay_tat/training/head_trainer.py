"""Train a head on the frozen encoder's cached hidden states. This implements the `fast` recipe."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from data_tat.splits import IndexArray
from essay_tat.training.augmentation import PairwiseConstraints
from essay_tat.training.base_head_trainer import BaseHeadTrainer, HeadPredictor
from essay_tat.training.closed_form import fit_closed_form
from essay_tat.training.loop import TrainingLoop
from essay_tat.training.outlier_detection import adapt_prose_gate, fit_prose_gate
from essay_tat.training.prior import compute_adaptation_fraction
from essay_tat.training.recipes import Recipe
from essay_tat.training.trainer import TrainingContext
from evaluate_tat.agreement import FloatArray
from head_tat import TraitScoringHead


class HeadTrainer(BaseHeadTrainer):
    """Fits the readout by ridge regression, trains the attention by gradient descent, calibrates, and fits the gate.

    Args:
        context: The run's data and settings.
        attention_recipe: The optimizer settings for the attention weights. None uses the context's recipe.
    """

    produces_model = True

    def __init__(self, context: TrainingContext, attention_recipe: Recipe | None = None) -> None:
        super().__init__(context)
        self._attention_recipe = attention_recipe or context.recipe

    def fit(self, train: IndexArray, validation: IndexArray | None, fit_name: str = "") -> HeadPredictor:
        """See `Trainer.fit`."""
        predictor = super().fit(train, validation)
        if predictor.head.has_prose_gate:
            self._fit_prose_gate(predictor.head, train)
        return predictor

    def _fit_prose_gate(self, head: TraitScoringHead, train: IndexArray) -> None:
        context = self.context

        def get_states(texts: Sequence[str]) -> FloatArray:
            return context.features.get_mean_states(texts).double().numpy()

        essay_states = get_states([*context.get_texts(train), *context.essays.unlabeled_texts])
        if context.prior is None:
            fit_prose_gate(head, essay_states, *map(get_states, context.perturbed_examples.select_gate_texts(train)))
        else:  # its gate has seen thousands of essays
            adapt_prose_gate(head, context.prior.head["gate"][0], context.prior.head["gate_bias"].item(), essay_states)

    def train_head(self, train: IndexArray) -> TraitScoringHead:
        """See `BaseHeadTrainer.train_head`."""
        context, recipe = self.context, self.context.recipe
        head = TraitScoringHead(
            hidden_size=context.features.hidden_size,
            traits=context.essays.rubric.traits,
            pooling=recipe.pooling,
            length_term=recipe.length_term,
            has_prose_gate=recipe.counter_examples,
        ).to(context.device)
        fraction, constraints = self._compute_adaptation_fraction(train), self.build_constraints(train)
        fit_closed_form(
            head, context, train, fit_length_term=recipe.length_term, fit_readout=True, constraints=constraints
        )
        if recipe.epochs and "attention" in recipe.pooling and fraction:
            self._train_attention(head, train, constraints, fraction)
            self._recenter_readout(head, train)
        return head

    def build_constraints(self, train: IndexArray) -> PairwiseConstraints | None:
        """Return the perturbation constraints of a fit on the essays at `train`, or None if it has none."""
        context, fraction = self.context, self._compute_adaptation_fraction(train)
        constraints = context.perturbed_examples.build_constraints(context.essays, train) if fraction else None
        return None if constraints is None else replace(constraints, weights=fraction * constraints.weights)

    def _compute_adaptation_fraction(self, train: IndexArray) -> float:
        min_label_count = int(np.isfinite(self.context.essays.targets[train]).sum(0).min())
        return 1.0 if self.context.prior is None else compute_adaptation_fraction(min_label_count)

    @torch.no_grad()
    def predict(self, head: TraitScoringHead, texts: Sequence[str]) -> FloatArray:
        """See `BaseHeadTrainer.predict`."""
        if head.attention.any():
            return super().predict(head, texts)
        # Pooling is the mean, so each text's mean state can stand for its tokens, which saves reading them from disk.
        features, device = self.context.features, self.context.device
        mean_states, length_features = features.get_mean_states(texts), features.get_length_features(texts)
        return head(mean_states[:, None].to(device), length_features.to(device)).scores.cpu().double().numpy()

    def compute_scores(self, head: TraitScoringHead, texts: Sequence[str]) -> Tensor:
        """See `BaseHeadTrainer.compute_scores`."""
        features, device = self.context.features, self.context.device
        scores = []
        for text, length_features in zip(texts, features.get_length_features(texts).to(device), strict=True):
            hidden_states = features.load_hidden_states(text).to(device)
            scores.append(head(hidden_states, length_features).scores)
        return torch.stack(scores)

    def _train_attention(
        self, head: TraitScoringHead, train: IndexArray, constraints: PairwiseConstraints | None, rate_fraction: float
    ) -> None:
        learning_rate = rate_fraction * self._attention_recipe.get_learning_rate("attention")
        head.freeze_all_but_attention()
        loop = TrainingLoop(
            module=head,
            compute_scores=partial(self.compute_scores, head),
            essays=self.context.essays,
            recipe=replace(self._attention_recipe, learning_rate=learning_rate),
            seed=self.context.seed,
            constraints=constraints,
        )
        loop.run(train)

    def _recenter_readout(self, head: TraitScoringHead, train: IndexArray) -> None:
        """Remove the mean residual that attention training adds, so evidence is relative to the average essay."""
        context = self.context
        texts = context.get_texts(train)
        residuals = head.base.new_tensor(self.predict(head, texts) - context.essays.targets[train])
        length_shrinkage = head.compute_length_shrinkage(context.features.get_length_features(texts).to(context.device))
        head.shift_readout_center(residuals.nanmean(0).nan_to_num(0) / length_shrinkage.mean())
