"""Train on a few selected essays of an assignment that the prior has not seen, as `tat select` and `tat train` do."""

from dataclasses import dataclass, replace

import numpy as np
import torch

from benchmarks.accuracy.corpora import compute_mean_qwk
from data_tat.labels import LabeledEssays
from data_tat.splits import IndexArray, assign_folds
from essay_tat.builtin.general_corpora import TextFeatures
from essay_tat.builtin.general_head import GENERAL_RUBRIC, compute_length_scale, predict_scores
from essay_tat.selecting.quantiles import select_indices
from essay_tat.training.augmentation import PerturbedExamples, sample_perturbed_examples
from essay_tat.training.calibration import compute_conformal_margins
from essay_tat.training.experiment import MAX_UNLABELED_ESSAYS
from essay_tat.training.feature_cache import FeatureCache
from essay_tat.training.head_trainer import HeadTrainer
from essay_tat.training.length_baseline import LengthBaselineTrainer
from essay_tat.training.prior import Prior, compute_adaptation_fraction
from essay_tat.training.recipes import Recipe, Settings
from essay_tat.training.resume import ResumeCache
from essay_tat.training.trainer import TrainingContext
from essay_tat.trait_matching import HOLISTIC_TRAIT, match_general_trait
from evaluate_tat.agreement import FloatArray
from head_tat import TraitScoringHead
from postprocessing_tat import compute_prediction_interval, round_scores


@dataclass
class FewLabelTask:
    """One target assignment.

    Attributes:
        essays: All of its essays. Each draw takes a class from them, and tests on those that it does not label.
        prior: A prior that saw none of them.
        cache: The features of the essays, and of `perturbed_examples`.
        perturbed_examples: Perturbed essays, for draws with enough labels to use them.
    """

    essays: LabeledEssays
    prior: Prior
    cache: FeatureCache
    perturbed_examples: PerturbedExamples | None = None

    def __post_init__(self) -> None:
        head = TraitScoringHead(self.cache.hidden_size, GENERAL_RUBRIC.traits, has_prose_gate=True)
        head.load_state_dict(self.prior.head)
        length_scale = compute_length_scale(self.essays.texts)
        raw_scores = predict_scores(head, TextFeatures.from_cache(self.cache, self.essays.texts), length_scale)
        names = [match_general_trait(trait) or HOLISTIC_TRAIT for trait in self.essays.rubric.traits]
        self._selection_scores = raw_scores[:, [GENERAL_RUBRIC.names.index(name) for name in names]].mean(1)

    def run_draw(self, label_count: int, seed: int, measure_coverage: bool, class_size: int | None) -> FloatArray:
        """Draw a class, label some of it, train, and test.

        Args:
            label_count: The number of essays to label, which may be 0.
            seed: The seed of the class and of the training.
            measure_coverage: Whether to fit the prediction intervals too, by nested cross-validation.
            class_size: The number of labeled and unlabeled essays. None gives as many as training reads.

        Returns:
            The mean QWK, the length baseline's, and the intervals' coverage, which is NaN unless it is requested.
        """
        train, context = self._draw_class(label_count, seed, class_size or label_count + MAX_UNLABELED_ESSAYS)
        test_essays = self.essays.select_rows(np.setdiff1d(np.arange(len(self.essays.texts)), train))
        trainer = HeadTrainer(context)
        raw_scores = trainer.fit(train, None).predict(test_essays.texts)
        baseline_scores = LengthBaselineTrainer(context).fit(train, None).predict(test_essays.texts)
        qwks = [compute_mean_qwk(test_essays, scores) for scores in (raw_scores, baseline_scores)]
        if not measure_coverage:
            return np.array([*qwks, np.nan])
        return np.array([*qwks, _compute_coverage(_fit_margins(trainer, train), raw_scores, test_essays)])

    def _draw_class(self, label_count: int, seed: int, class_size: int) -> tuple[IndexArray, TrainingContext]:
        """Return the labeled essays' indices, and a context in which the rest of the class is unlabeled."""
        order = np.random.default_rng(seed).permutation(len(self.essays.texts))
        examples = sample_perturbed_examples(self.essays, 0, 0)
        required_indices = np.array([], dtype=np.intp)
        if self.perturbed_examples is not None and compute_adaptation_fraction(label_count):
            # Every draw labels the essays whose perturbed versions are already encoded.
            examples = self.perturbed_examples
            required_indices = np.unique(examples.source_indices)
        class_indices = order[~np.isin(order, required_indices)][:class_size]
        count = label_count - len(required_indices)
        states = self.cache.get_mean_states([self.essays.texts[index] for index in class_indices]).double().numpy()
        selected = class_indices[select_indices(self._selection_scores[class_indices], count, states) if count else []]
        train = np.concatenate([required_indices, selected])
        unlabeled_texts = [self.essays.texts[index] for index in np.setdiff1d(class_indices, train)]
        fold_ids = np.zeros(len(order), dtype=np.intp)
        if label_count:
            fold_ids[train] = assign_folds(np.arange(label_count), seed)
        context = TrainingContext(
            essays=replace(self.essays, unlabeled_texts=unlabeled_texts),
            perturbed_examples=examples,
            features=self.cache,
            prior=self.prior,
            recipe=Recipe(),
            seed=seed,
            fold_ids=fold_ids,
            device=torch.device("cpu"),
            run_name="",
            settings=Settings(),
            resume_cache=ResumeCache(),
            on_fit=lambda: None,
        )
        return train, context


def _fit_margins(trainer: HeadTrainer, train: IndexArray) -> dict[str, float]:
    """Fit the margins on cross-validated scores, as `tat train` does."""
    context, fold_ids = trainer.context, trainer.context.fold_ids[train]
    raw_scores = np.empty_like(context.essays.labels[train])
    for fold in np.unique(fold_ids):
        is_test = fold_ids == fold
        raw_scores[is_test] = trainer.fit(train[~is_test], None).predict(context.get_texts(train[is_test]))
    traits, labels = context.essays.rubric.traits, context.essays.labels[train]
    return compute_conformal_margins(traits, raw_scores, labels, context.label_prior)


def _compute_coverage(margins: dict[str, float], raw_scores: FloatArray, essays: LabeledEssays) -> float:
    """Return the fraction of labels that lie in their essay's prediction interval."""
    is_covered = []
    for row, labels in zip(raw_scores.tolist(), essays.labels, strict=True):
        for trait, score, raw_score, label in zip(
            essays.rubric.traits, round_scores(essays.rubric, row), row, labels, strict=True
        ):
            if not np.isnan(label):
                low, high = compute_prediction_interval(trait, score, raw_score, margins[trait.name])
                is_covered.append(low <= label <= high)
    return float(np.mean(is_covered))
