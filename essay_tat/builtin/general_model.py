"""Build the checkpoint of `general`: its head, and the verdict, intervals and flags from held-out assignments."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from configuration_tat import Rubric, TATConfig
from data_tat.labels import LabeledEssays, compute_fingerprint
from essay_tat.builtin.general_corpora import ASAP2, TERMS, Assignment, TextFeatures, concatenate_asap2
from essay_tat.builtin.general_head import (
    GENERAL_RUBRIC,
    REFERENCE_LENGTH,
    EncodedAssignment,
    compute_length_scale,
    fit_general_head,
    fit_label_prior,
    predict_scores,
    scale_length_features,
)
from essay_tat.checkpoints.loading import Checkpoint
from essay_tat.devices import resolve_device
from essay_tat.evaluating import assess
from essay_tat.progress import create_progress_bar
from essay_tat.resources import GENERAL_MODEL
from essay_tat.training.calibration import compute_conformal_margins
from essay_tat.training.feature_cache import FeatureCache
from essay_tat.training.outlier_detection import fit_flag_limits
from essay_tat.training.pretrained_encoder import PretrainedEncoder
from essay_tat.training.prior import Prior
from essay_tat.training.recipes import Recipe
from essay_tat.training.verdict import build_verdict
from essays_tat import normalize_text
from evaluate_tat.agreement import FloatArray, compute_correlation
from head_tat import TraitScoringHead
from postprocessing_tat import round_scores

DESCRIPTION = "stories, arguments and short answers from grades 6 to 12"
HOLISTIC_RUBRIC = Rubric(GENERAL_RUBRIC.traits[:1])
MIN_LENGTH_RATIO, MAX_LENGTH_RATIO = 0.2, 3  # to the expected length, beyond which an essay is flagged
MAX_FLAG_ESSAYS = 200  # from each assignment
MIN_GROUP_ESSAYS = 30


@dataclass(frozen=True)
class GeneralData:
    """The encoded training data, from `encode_assignments`.

    Attributes:
        assignments: The assignments.
        cache: The features of their texts, and of any extra ones.
    """

    assignments: list[EncodedAssignment]
    cache: FeatureCache

    def exclude_assignment(self, name: str) -> GeneralData:
        """Return the data without the assignment `name`."""
        return replace(self, assignments=[a for a in self.assignments if a.assignment.name != name])

    def fit_head(self) -> TraitScoringHead:
        """Return `fit_general_head` of the assignments."""
        return fit_general_head(self.assignments, self.cache)

    def fit_prior(self) -> Prior:
        """Return the head as a prior, with only the parts of the config that a prior needs."""
        config = TATConfig.from_dict(self.cache.encoder.config.to_dict())
        config.reference_length = REFERENCE_LENGTH
        essay_count = sum(len(encoded.standard_labels) for encoded in self.assignments)
        config.verdict = {
            "label_prior": asdict(fit_label_prior(self.assignments)),
            "training": {"essays": essay_count, "terms": TERMS},
        }
        return Prior(config, self.fit_head().state_dict(), frozenset())


@contextmanager
def encode_assignments(
    assignments: Sequence[Assignment], extra_texts: Sequence[str], recipe: Recipe, cache_directory: Path
) -> Iterator[GeneralData]:
    """Encode the training data. An interrupted call resumes from the hidden states in `cache_directory`.

    Args:
        assignments: The training data.
        extra_texts: Further texts to encode, such as test essays.
        recipe: The encoder and its number of layers.
        cache_directory: Where the hidden states are kept.

    Yields:
        The data, which is valid inside the block.
    """
    encoder = PretrainedEncoder.from_recipe(recipe, GENERAL_RUBRIC, "auto")
    texts = [*(text for assignment in assignments for text in assignment.texts), *extra_texts]
    device = resolve_device()
    with FeatureCache(texts, encoder, device, cache_directory) as cache:
        yield GeneralData([EncodedAssignment.from_cache(assignment, cache) for assignment in assignments], cache)


def round_holistic(raw_scores: FloatArray) -> FloatArray:
    """Round the holistic column of `raw_scores`, of shape (essays, traits), and return shape (essays, 1)."""
    return np.array([round_scores(HOLISTIC_RUBRIC, row) for row in raw_scores[:, :1].tolist()], dtype=float)


def predict_by_length(head: TraitScoringHead, features: TextFeatures, length_scale: float) -> FloatArray:
    """Return the holistic scores of the head's length term alone, at unit variance, of shape (essays, 1)."""
    length_features = scale_length_features(features.length_features, length_scale)
    deviations = length_features @ head.length[:1].numpy(force=True).T - head.length_center[0].item()
    return head.base[0].item() + deviations / deviations.std()


def build_general_checkpoint(data: GeneralData, test_essays: LabeledEssays, encoder_name: str) -> Checkpoint:
    """Fit `general` on all of `data`, and measure it on assignments that were left out in turn.

    Args:
        data: The encoded training data.
        test_essays: ASAP 2.0's test split, whose texts are in `data.cache`. It is used only to report fairness.
        encoder_name: The encoder's Hub id, for the model card.

    Returns:
        The checkpoint, in memory.
    """
    prior, encoder = data.fit_prior(), data.cache.encoder
    model = encoder.create_model()
    model.head.load_state_dict(prior.head)
    config, prior_verdict = model.config, prior.config.verdict or {}
    config.model_name, config.description, config.reference_length = GENERAL_MODEL, DESCRIPTION, REFERENCE_LENGTH

    verdict, config.margins = _evaluate_held_out(data, prior)
    prior_verdict["training"]["encoder"] = encoder_name
    config.verdict = verdict | prior_verdict | _measure_fairness(model.head, data.cache, test_essays)

    all_essays = [encoded.assignment.essays for encoded in data.assignments]
    sample_texts = [text for essays in all_essays for text in essays.texts[:MAX_FLAG_ESSAYS]]
    limits = fit_flag_limits([normalize_text(encoder.tokenizer, text) for text in sample_texts])
    limits |= {"too_short": -MIN_LENGTH_RATIO * REFERENCE_LENGTH, "too_long": MAX_LENGTH_RATIO * REFERENCE_LENGTH}
    config.flags = {"limits": limits, "topic": None}
    fingerprints = frozenset(compute_fingerprint(text) for essays in all_essays for text in essays.texts)
    return Checkpoint(model, encoder.tokenizer, fingerprints)


def _evaluate_held_out(data: GeneralData, prior: Prior) -> tuple[dict[str, Any], dict[str, float]]:
    """Return the holistic verdict and every trait's margin, from heads that saw no essay of the scored assignment."""
    correlations: dict[str, list[float]] = {name: [] for name in GENERAL_RUBRIC.names}
    anchor_rows: list[tuple[FloatArray, FloatArray]] = []
    for encoded in create_progress_bar(data.assignments, "Testing", unit=" assignments"):
        assignment, head = encoded.assignment, data.exclude_assignment(encoded.assignment.name).fit_head()
        raw_scores = predict_scores(head, encoded.features, encoded.length_scale)
        for name, labels in zip(assignment.general_traits, encoded.standard_labels.T, strict=True):
            correlations[name].append(
                float(compute_correlation(raw_scores[:, GENERAL_RUBRIC.names.index(name)], labels))
            )
        if assignment.corpus == ASAP2:
            anchor_rows.append((raw_scores[:, :1], predict_by_length(head, encoded.features, encoded.length_scale)))

    raw_parts, baseline_parts = zip(*anchor_rows, strict=True)
    essays = replace(concatenate_asap2([encoded.assignment for encoded in data.assignments]), rubric=HOLISTIC_RUBRIC)
    raw_scores = np.vstack(raw_parts)
    method = f"leaving out each of ASAP 2.0's prompts in turn ({len(raw_scores):,} essays)"
    scores, baseline_scores = round_holistic(raw_scores), round_holistic(np.vstack(baseline_parts))
    verdict = build_verdict(essays, np.arange(len(scores)), scores, baseline_scores, raw_scores, method)

    # Only holistic has labels on this scale. The other traits have about its variance, so their errors' variance is
    # in the ratio of their 1 - r.
    (margin,) = compute_conformal_margins(HOLISTIC_RUBRIC.traits, raw_scores, essays.labels, prior.label_prior).values()
    error_stds = {name: np.sqrt(1 - np.nanmean(values)) for name, values in correlations.items()}
    return verdict, {name: round(float(margin * std / error_stds["holistic"]), 4) for name, std in error_stds.items()}


def _predict_by_prompt(head: TraitScoringHead, cache: FeatureCache, essays: LabeledEssays) -> FloatArray:
    """Score `essays`, each prompt's at its median word count, and return scores of shape (essays, traits)."""
    prompts = np.array(essays.prompts)
    raw_scores = np.empty((len(prompts), len(head.traits)))
    for prompt in set(prompts):
        indices = np.flatnonzero(prompts == prompt)
        texts = [essays.texts[index] for index in indices]
        raw_scores[indices] = predict_scores(head, TextFeatures.from_cache(cache, texts), compute_length_scale(texts))
    return raw_scores


def _measure_fairness(head: TraitScoringHead, cache: FeatureCache, essays: LabeledEssays) -> dict[str, Any]:
    """Return the verdict's `fairness` rows and `fairness_method`."""
    raw_scores = _predict_by_prompt(head, cache, essays)
    (trait,) = assess(essays, round_holistic(raw_scores), raw_scores[:, :1])["traits"].values()
    rows = [
        {"column": column, "group": group["label"], "essays": group["essays"]}
        | {key: round(group[key]["value"], 3) for key in ("qwk", "smd")}
        for column, report in trait["groups"].items()
        for group in report["groups"]
        if group["essays"] >= MIN_GROUP_ESSAYS
    ]
    method = f"holistic scores of {len(essays.texts):,} essays from ASAP 2.0's test split, within each prompt"
    return {"fairness": rows, "fairness_method": method}
