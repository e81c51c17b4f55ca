"""Simulated labels and scores with known true values."""

import numpy as np

from configuration_tat import Rubric, Trait
from data_tat.labels import LabeledEssays
from essay_tat.evaluating import assess

FINE_GRAINED_TRAIT = Trait("Ideas", 0, 200)  # enough levels that rounding error is negligible


def round_to_scale(values, trait=FINE_GRAINED_TRAIT):
    return np.clip(trait.min + trait.step * np.rint((values - trait.min) / trait.step), trait.min, trait.max)


def simulate_ratings(count, rater_std=10, model_std=5, seed=0):
    """Return true scores from N(100, 20^2), two raters' labels of shape (2, count), and a model's raw scores."""
    rng = np.random.default_rng(seed)
    true_scores = rng.normal(100, 20, count)
    rater_labels = round_to_scale(true_scores + rng.normal(0, rater_std, (2, count)))
    return true_scores, rater_labels, true_scores + rng.normal(0, model_std, count)


def build_report(
    raw, labels, raters=None, groups=None, texts=None, trait=FINE_GRAINED_TRAIT, prompts=None, **assess_options
):
    labels, raw = (np.array(values, dtype=float)[:, None] for values in (labels, raw))
    raters = np.full((2, *labels.shape), np.nan) if raters is None else np.array(raters, dtype=float)[..., None]
    texts = texts or [f"e{row}" for row in range(len(labels))]
    columns = {name: list(cells) for name, cells in (groups or {}).items()}
    essays = LabeledEssays(Rubric((trait,)), list(map(str, range(len(labels)))), texts, labels, labels, raters, columns)
    essays.prompts = prompts
    return assess(essays, round_to_scale(raw, trait), raw, **assess_options)


def compute_statistics(*arguments, **options):
    """Return the entry of the only trait in `build_report`'s result."""
    (trait,) = build_report(*arguments, **options)["traits"].values()
    return trait


def get_rule_statuses(trait):
    return {rule["rule"]: rule["status"] for rule in trait["rules"]}
