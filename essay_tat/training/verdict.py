"""The verdict: a model's held-out agreement with the labels, as statistics and as sentences for teachers.

Each trait gets one `finding`, from the 95% confidence interval of its QWK:

- "good": the interval is at or above `MIN_ACCEPTED_QWK`.
- "unsure" or "borderline": it contains `MIN_ACCEPTED_QWK`, and is wider or narrower than `MAX_PRECISE_INTERVAL_WIDTH`.
- "weak": it is between 0 and `MIN_ACCEPTED_QWK`.
- "untested": it reaches 0, but there are too few labels to conclude anything.
- "nothing": it reaches 0, and either there are enough labels, the scores are nearly constant, the QWK itself is at
  chance level, or the whole interval is below `MIN_USEFUL_QWK`.

A bootstrap interval from few labels is too narrow, so it counts as reaching 0 if shuffled labels could give the QWK.

With several prompts, each QWK is within-prompt. An interval that reaches 0 and is below `MIN_ACCEPTED_QWK` is then also
"nothing" if the pooled QWK is clearly positive, because the scores only tell the prompts apart.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from data_tat.labels import LabeledEssays, compute_fingerprint
from data_tat.splits import IndexArray
from essay_tat.formatting import format_within_prompts
from essay_tat.training.calibration import ONE_SIDED_95_Z_SCORE, PRIOR_DECAY_COUNT
from essay_tat.trait_matching import match_general_trait
from evaluate_tat.acceptance import RULES
from evaluate_tat.agreement import FloatArray, to_json_compatible
from evaluate_tat.prompts import count_prompts, encode_prompts
from evaluate_tat.resampling import MIN_CLUSTERS_FOR_INTERVAL, ClusterBootstrap, Estimate

MIN_ACCEPTED_QWK = RULES["qwk"].min_value
MAX_PRECISE_INTERVAL_WIDTH = 0.15  # for a wider interval, the summary recommends more labels
MIN_CONCLUSIVE_LABEL_COUNT = 50  # with fewer test labels, even a good model's interval can reach 0
# A useful model rarely has a QWK this low on this many labels, although its interval is still wide.
MAX_CHANCE_QWK = 0.1
MIN_CHANCE_LABEL_COUNT = 8
# On even fewer labels, a clearly negative QWK means that they contradict the scores, as on a scale where 1 is best.
MAX_CONTRADICTION_QWK = -0.3
MIN_CONTRADICTION_LABEL_COUNT = 5
MIN_USEFUL_QWK = 0.5
MAX_CONSTANT_STD_RATIO = 0.25  # scores count as nearly constant up to this fraction of the labels' standard deviation

type TraitVerdicts = dict[str, dict[str, Any]]  # the verdict's "traits", by trait name


def build_verdict(
    essays: LabeledEssays,
    group_ids: IndexArray,
    scores: FloatArray,
    baseline_scores: FloatArray,
    final_raw_scores: FloatArray,
    method: str,
    has_prior: bool = False,
) -> dict[str, Any]:
    """Evaluate held-out scores.

    Args:
        essays: The test essays.
        group_ids: Their groups, which are the bootstrap's sampling units, of shape (essays,).
        scores: Their rounded held-out scores, of shape (essays, traits).
        baseline_scores: The length baseline's rounded held-out scores, of shape (essays, traits).
        final_raw_scores: The saved model's scores for any sample of essays, of shape (sample, traits). That model may
            be a different fit from those that gave `scores`, so it is checked separately for nearly constant scores.
        method: A description of how the essays were held out.
        has_prior: Whether the model started from `general`.

    Returns:
        The "method", "traits", "summary" and "warning" of the config's `verdict`. They contain no essay text or id.
    """
    if (prompt_ids := encode_prompts(essays.prompts)) is not None:
        method += f", with QWK {format_within_prompts(count_prompts(prompt_ids))}"
    bootstrap = ClusterBootstrap.from_clusters(group_ids, prompt_ids)
    # With too few groups, such as a few classes, resample distinct essays instead.
    if bootstrap.cluster_count < MIN_CLUSTERS_FOR_INTERVAL:
        bootstrap = ClusterBootstrap.from_clusters([compute_fingerprint(text) for text in essays.texts], prompt_ids)
    traits = {}
    for index, name in enumerate(essays.rubric.names):
        has_label = ~np.isnan(essays.labels[:, index])
        labels = essays.labels[has_label, index]
        if not len(labels):  # a predefined fold's test essays may have no label for this trait
            statistics = dict.fromkeys(("qwk", "low", "high", "length_qwk"))
            traits[name] = {"marks": 0, **statistics, "beats_length": False, "flat": False, "finding": "untested"}
            continue
        is_constant = bool(final_raw_scores[:, index].std() <= MAX_CONSTANT_STD_RATIO * labels.std() + 1e-6)
        traits[name] = _evaluate_trait(
            scores[has_label, index],
            baseline_scores[has_label, index],
            labels,
            bootstrap.select_rows(has_label),
            is_constant,
        )
    # Agreement on few labels can come from general writing quality alone, so only a firm figure lifts this caveat.
    unmatched_names = [
        trait.name
        for trait in essays.rubric.traits
        if has_prior and match_general_trait(trait) is None and _is_inconclusive(traits[trait.name])
    ]
    caveat = _format_unmatched_caveat(unmatched_names)
    summary = " ".join(filter(None, [_format_summary(traits), caveat]))
    warning = " ".join(filter(None, [_format_warning(traits), caveat])) or None
    return {"method": method, "traits": traits, "summary": summary, "warning": warning}


def _is_inconclusive(trait: dict[str, Any]) -> bool:
    is_weak_on_few_labels = trait["finding"] == "weak" and trait["marks"] < PRIOR_DECAY_COUNT
    return trait["finding"] in ("untested", "unsure") or is_weak_on_few_labels


def _evaluate_trait(
    scores: FloatArray, baseline_scores: FloatArray, labels: FloatArray, bootstrap: ClusterBootstrap, is_constant: bool
) -> dict[str, Any]:
    model_replicates = bootstrap.compute_moments(scores, labels).qwk
    baseline_replicates = bootstrap.compute_moments(baseline_scores, labels).qwk
    model_qwk = bootstrap.compute_estimate(model_replicates)
    statistics = {
        "qwk": model_qwk["value"],
        "low": model_qwk["low"],
        "high": model_qwk["high"],
        "length_qwk": bootstrap.compute_estimate(baseline_replicates)["value"],
    }
    # QWK is NaN if every score and every label is the same.
    is_at_chance = len(labels) >= MIN_CHANCE_LABEL_COUNT and np.nan_to_num(model_qwk["value"]) <= MAX_CHANCE_QWK
    is_at_chance |= len(labels) >= MIN_CONTRADICTION_LABEL_COUNT and model_qwk["value"] <= MAX_CONTRADICTION_QWK
    is_uninformative = is_constant or is_at_chance or model_qwk["high"] < MIN_USEFUL_QWK
    # The scores are also uninformative if they only tell the prompts apart.
    if bootstrap.prompt_ids is not None and model_qwk["high"] < MIN_ACCEPTED_QWK:
        pooled_replicates = replace(bootstrap, prompt_ids=None).compute_moments(scores, labels).qwk
        is_uninformative |= bootstrap.compute_estimate(pooled_replicates)["low"] > 0
    return {
        "marks": len(labels),
        **{key: to_json_compatible(np.round(value, 3)) for key, value in statistics.items()},
        "beats_length": bool(bootstrap.compute_estimate(model_replicates - baseline_replicates)["low"] > 0),
        "flat": is_constant,
        "finding": _classify_estimate(model_qwk, len(labels), bool(is_uninformative)),
    }


def _classify_estimate(qwk: Estimate, label_count: int, is_uninformative: bool) -> str:
    """Return the `finding` for a QWK and its interval."""
    low, high = qwk["low"], qwk["high"]
    # Over permutations of the labels, QWK has mean 0 and a variance of at most 1 / (label_count - 1).
    if not (low > 0 and qwk["value"] * np.sqrt(label_count - 1) > ONE_SIDED_95_Z_SCORE):
        return "untested" if label_count < MIN_CONCLUSIVE_LABEL_COUNT and not is_uninformative else "nothing"
    if low >= MIN_ACCEPTED_QWK:
        return "good"
    if high < MIN_ACCEPTED_QWK:
        return "weak"
    return "unsure" if high - low > MAX_PRECISE_INTERVAL_WIDTH else "borderline"


def _select_trait_names(traits: TraitVerdicts, *findings: str) -> list[str]:
    return [name for name, trait in traits.items() if trait["finding"] in findings]


def _format_unmatched_caveat(names: list[str]) -> str | None:
    if not names:
        return None
    return (
        f"The model knows no trait like {', '.join(names)}, so those scores reflect general writing quality until "
        "the marks show otherwise."
    )


def _format_label_count_advice(label_count: int) -> str:
    """Return what a larger number of labels would give a user who has `label_count`."""
    if label_count < MIN_CLUSTERS_FOR_INTERVAL:
        return (
            f"With {MIN_CLUSTERS_FOR_INTERVAL} marks, the scores would sit more firmly on your scale, and their "
            "agreement could be measured."
        )
    if label_count < PRIOR_DECAY_COUNT:
        return (
            f"Twice as many would narrow the figure's interval by about a third. About {PRIOR_DECAY_COUNT} would let "
            "the model learn what is particular to your rubric."
        )
    return "Four times as many would halve the uncertainty."


def _format_warning(traits: TraitVerdicts) -> str | None:
    """Return the warning that accompanies every score from the model, or None."""
    sentences = []
    if names := _select_trait_names(traits, "nothing"):
        sentences.append(f"This model learned nothing about {', '.join(names)}. Do not use those scores.")
    if names := _select_trait_names(traits, "untested"):
        sentences.append(
            f"This model had too few marks to be proven for {', '.join(names)}. Check those scores yourself."
        )
    return " ".join(sentences) or None


def _format_summary(traits: TraitVerdicts) -> str:
    if len(_select_trait_names(traits, "nothing")) == len(traits):
        return _format_failure_summary(traits)

    def format_names(names: list[str], all_traits_phrase: str) -> str:
        return all_traits_phrase if len(names) == len(traits) > 1 else ", ".join(names)

    learned_names = _select_trait_names(traits, "good", "unsure", "borderline", "weak")
    sentences = []
    if names := _select_trait_names(traits, "good"):
        sentences.append(f"The model agrees well with the marks for {format_names(names, 'every trait')}.")
    if names := _select_trait_names(traits, "unsure", "borderline", "weak"):
        sentences.append(
            f"It is not shown to reach the usual bar (QWK {MIN_ACCEPTED_QWK:.2f}) for "
            f"{format_names(names, 'any trait')}, so treat those scores as a second opinion."
        )
    if names := _select_trait_names(traits, "untested"):
        sentences.append(
            f"There are too few marks to tell whether it works for {format_names(names, 'every trait')}. "
            "More marked essays are needed."
        )
    if names := _select_trait_names(traits, "nothing"):
        sentences.append(f"Nothing was learned about {', '.join(names)}, so do not use those scores.")
    if names := [name for name in learned_names if not traits[name]["beats_length"]]:
        sentences.append(f"It is not clearly better than counting words for {format_names(names, 'any trait')}.")
    interval_widths = {name: traits[name]["high"] - traits[name]["low"] for name in learned_names}
    if names := [name for name, width in interval_widths.items() if width > MAX_PRECISE_INTERVAL_WIDTH]:
        sentences.append(f"More marked essays are needed for a firm figure on {format_names(names, 'every trait')}.")
    if uncertain_names := [*_select_trait_names(traits, "untested"), *names]:
        sentences.append(_format_label_count_advice(min(traits[name]["marks"] for name in uncertain_names)))
    return " ".join(sentences)


def _format_failure_summary(traits: TraitVerdicts) -> str:
    """Return the summary for a model whose every finding is "nothing"."""
    consequence = ", so they stay near the class mean" if all(trait["flat"] for trait in traits.values()) else ""
    remedy = "Check that each mark is on its own essay's row, or mark more essays."
    if max(trait["marks"] for trait in traits.values()) < MIN_CONCLUSIVE_LABEL_COUNT:
        remedy = "Check that each mark is on its own essay's row. More marked essays are needed to be sure."
    return (
        f"Nothing was learned: the scores agree with the marks no better than chance{consequence}. "
        f"Do not use this model. {remedy}"
    )
