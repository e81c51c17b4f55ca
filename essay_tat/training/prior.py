"""The built-in model `general` as the prior of a user's model, and the rule for when it may be used."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from torch import Tensor

from configuration_tat import TATConfig, Trait
from essay_tat.checkpoints.loading import read_built_in
from essay_tat.resources import DEFAULT_ENCODER_NAMES, GENERAL_MODEL
from essay_tat.training.label_prior import LabelPrior
from essay_tat.training.recipes import Recipe
from essay_tat.trait_matching import HOLISTIC_TRAIT, match_general_trait
from evaluate_tat.agreement import FloatArray

# Raters' trait scores share much with their overall impression, so half of a trait's prior is the holistic score.
MATCHED_TRAIT_WEIGHT = 0.5
# Between these label counts, perturbation constraints and attention training rise from none to their full strength.
# With fewer labels they would only add noise to a prior that was fitted under the same constraints.
MIN_ADAPTATION_LABELS = 30
FULL_ADAPTATION_LABELS = 100
LANGUAGE_TRAITS = ("word_choice", "sentence_fluency", "conventions")
# The config fields that determine a text's hidden states and length features, besides the encoder's weights.
ENCODING_SETTINGS = (
    "encoder_config",
    "window",
    "truncate",
    "sentence_ends",
    "neutral_names",
    "count_words",
    "drop_unrelated",
)


@dataclass(frozen=True)
class Prior:
    """The weights of `general`'s head, on a frozen encoder that a new model shares.

    Attributes:
        config: The config of `general`.
        head: Its head's state dict.
        fingerprints: The hashes of the essays that it was fitted on.
    """

    config: TATConfig
    head: Mapping[str, Tensor]
    fingerprints: frozenset[str]

    @classmethod
    def load(cls) -> Self:
        """Read the built-in model's files. The encoder is not loaded."""
        config, head, fingerprints = read_built_in(GENERAL_MODEL)
        return cls(config, head, fingerprints or frozenset())

    @property
    def label_prior(self) -> LabelPrior:
        """The distribution of labels that was fitted with the head."""
        return LabelPrior(**(self.config.verdict or {})["label_prior"])

    @property
    def terms(self) -> str:
        """The credits and terms of the training data."""
        return (self.config.verdict or {})["training"]["terms"]

    def get_trait_weights(self, traits: Sequence[Trait]) -> FloatArray:
        """Return the weight of each of `general`'s scores in each trait's prior, of shape (traits, general traits)."""
        weights = np.zeros((len(traits), len(self.config.traits)))
        for row, trait in zip(weights, traits, strict=True):
            row[self.config.traits.index(HOLISTIC_TRAIT)] = 1 - MATCHED_TRAIT_WEIGHT
            row[self.config.traits.index(match_general_trait(trait) or HOLISTIC_TRAIT)] += MATCHED_TRAIT_WEIGHT
        return weights

    def get_length_coefficients(self, expected_length: float) -> FloatArray:
        """Return coefficients of the unscaled length features for an assignment, of shape (general traits, 2)."""
        length_scale = (self.config.reference_length or expected_length) / expected_length
        return self.head["length"].double().numpy() * [1, np.sqrt(length_scale)]  # log(scale) only shifts the mean

    def get_readout(self, trigram_count: float) -> FloatArray:
        """Return the readout times the length shrinkage at `trigram_count`, of shape (general traits, hidden)."""
        shrinkage = trigram_count / (trigram_count + self.head["typical_length"].item())
        return shrinkage * self.head["readout"].double().numpy()


def compute_adaptation_fraction(label_count: int) -> float:
    """Return the strength, from 0 to 1, of the constraints and the attention training for a head with a prior."""
    return float(np.interp(label_count, [MIN_ADAPTATION_LABELS, FULL_ADAPTATION_LABELS], [0, 1]))


def load_compatible_prior(recipe: Recipe, config: TATConfig) -> Prior | None:
    """Return `general` if `recipe` asks for it and reads essays as it does, and otherwise None.

    Args:
        recipe: The run's recipe, with its final encoder.
        config: The config of the model to train.
    """
    has_mean_readout = recipe.closed_form and recipe.length_term and recipe.pooling != "cls"
    if not (recipe.prior and has_mean_readout and recipe.encoder in DEFAULT_ENCODER_NAMES):
        return None
    prior = Prior.load()
    is_compatible = all(getattr(prior.config, name) == getattr(config, name) for name in ENCODING_SETTINGS)
    return prior if is_compatible else None
