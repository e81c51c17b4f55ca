"""Within-prompt statistics, for a sample whose essays answer several prompts.

Prompts differ in their scales and mean labels, so a pooled QWK or r rewards a model for only recognizing the prompt.
Each statistic is instead computed within a stratum, then averaged with the strata's essay counts as weights:

- A prompt with at least `MIN_STRATUM_SIZE` essays is a stratum.
- The smaller prompts form one stratum, because a QWK of a few essays is biased toward 0. Its variances and covariance
  are taken about each prompt's own means, with one degree of freedom less per prompt, as in an analysis of variance.
- An essay with no prompt, or alone in its prompt, has nothing to be compared with, and is in no stratum.
- A stratum in which a statistic is undefined is excluded from that statistic's average.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .agreement import BivariateMoments, FloatArray, divide_or_nan

MIN_STRATUM_SIZE = 10
NO_PROMPT = -1

type PromptIds = NDArray[np.intp]  # of shape (essays,), with `NO_PROMPT` for an essay whose prompt is unknown
type Stratum = list[NDArray[np.intp]]  # the essay indices of each of its prompts


def encode_prompts(prompts: Sequence[str] | None) -> PromptIds | None:
    """Convert prompt names to integer ids.

    Args:
        prompts: Each essay's prompt, with "" for an unknown one. None if the essays share one prompt.

    Returns:
        The ids, or None if there are fewer than two prompts.
    """
    if prompts is None or len(set(prompts) - {""}) < 2:
        return None
    id_by_name = {name: index for index, name in enumerate(sorted(set(prompts)))} | {"": NO_PROMPT}
    return np.array([id_by_name[name] for name in prompts], dtype=np.intp)


def count_prompts(prompt_ids: PromptIds | None) -> int:
    """Return the number of known prompts in `prompt_ids`, which is 1 for None."""
    return 1 if prompt_ids is None else len(np.setdiff1d(prompt_ids, NO_PROMPT))


def build_strata(prompt_ids: PromptIds) -> list[Stratum]:
    """Assign prompts to strata, by the rules in the module's docstring.

    Args:
        prompt_ids: Each essay's prompt.

    Returns:
        The strata. The list is empty if no two essays share a prompt.
    """
    prompt_rows = [np.flatnonzero(prompt_ids == prompt_id) for prompt_id in np.setdiff1d(prompt_ids, NO_PROMPT)]
    small_prompts = [rows for rows in prompt_rows if 1 < len(rows) < MIN_STRATUM_SIZE]
    strata = [[rows] for rows in prompt_rows if len(rows) >= MIN_STRATUM_SIZE]
    return [*strata, small_prompts] if small_prompts else strata


def center_within_prompts(values: FloatArray, prompt_ids: PromptIds) -> FloatArray:
    """Subtract each prompt's mean.

    Args:
        values: An array of shape (essays,), without NaN.
        prompt_ids: Each essay's prompt.

    Returns:
        The deviations, of shape (essays,). They are 0 for an essay that is in no stratum.
    """
    deviations = np.zeros(len(values))
    for stratum in build_strata(prompt_ids):
        for rows in stratum:
            deviations[rows] = values[rows] - values[rows].mean()
    return deviations


def compute_stratum_stds(values: FloatArray, prompt_ids: PromptIds) -> FloatArray:
    """Compute the within-prompt standard deviation of each essay's stratum.

    Args:
        values: An array of shape (essays,), without NaN.
        prompt_ids: Each essay's prompt.

    Returns:
        An array of shape (essays,). NaN for an essay that is in no stratum, or whose stratum does not vary.
    """
    deviations, stds = center_within_prompts(values, prompt_ids), np.full(len(values), np.nan)
    for stratum in build_strata(prompt_ids):
        rows = np.concatenate(stratum)
        stds[rows] = np.sqrt((deviations[rows] ** 2).sum() / (len(rows) - len(stratum)))
    return np.where(stds > 1e-9, stds, np.nan)


@dataclass(frozen=True)
class WithinPromptMoments(BivariateMoments):
    """Moments whose `qwk`, `r`, `r2` and `smd` are averages over strata. The other members describe the whole sample.

    Every array is a set of replicates: the original sample's value, then each resample's. A resample has fewer distinct
    essays per prompt, which biases a statistic toward 0 in every stratum alike. Averaging does not reduce that bias, so
    the resamples' values are shifted until their mean is the original sample's value.

    Attributes:
        strata: For each stratum, the moments of each of its prompts.
    """

    strata: list[list[BivariateMoments]]

    @property
    def qwk(self) -> FloatArray:
        """The weighted mean of the strata's QWKs."""
        return self._average_strata("qwk").clip(-1, 1)

    @property
    def r(self) -> FloatArray:
        """The weighted mean of the strata's correlations."""
        return self._average_strata("r").clip(-1, 1)

    @property
    def r2(self) -> FloatArray:
        """The weighted mean of the strata's coefficients of determination."""
        return self._average_strata("r2").clip(max=1)

    @property
    def smd(self) -> FloatArray:
        """The weighted mean of the strata's standardized mean differences."""
        return self._average_strata("smd")

    def _average_strata(self, statistic: str) -> FloatArray:
        weighted_sum, total_weight = np.zeros((2, *self.mse.shape))
        for stratum in self.strata:
            values = _compute_stratum_statistic(stratum, statistic)
            weight = sum(moments.count for moments in stratum) * ~np.isnan(values)
            weighted_sum += weight * np.nan_to_num(values)
            total_weight += weight
        replicates = divide_or_nan(weighted_sum, total_weight)
        if not np.isnan(replicates[1:]).all():
            replicates[1:] += replicates[0] - np.nanmean(replicates[1:])
        return replicates


def _compute_stratum_statistic(stratum: list[BivariateMoments], statistic: str) -> FloatArray:
    """Return the replicates of one statistic, from the moments of each prompt in a stratum."""
    if len(stratum) == 1:
        return getattr(stratum[0], statistic)
    counts = np.array([moments.count for moments in stratum])

    def sum_moment(name: str) -> FloatArray:
        return np.nansum(counts * [getattr(moments, name) for moments in stratum], axis=0)

    score_variance, label_variance, covariance = (
        divide_or_nan(sum_moment(name), (counts - 1).clip(0).sum(0))
        for name in ("score_variance", "label_variance", "covariance")
    )
    mse, mean_difference = (divide_or_nan(sum_moment(name), counts.sum(0)) for name in ("mse", "mean_difference"))
    # QWK's denominator equals 2 cov + MSE, which includes each prompt's own mean difference. It is at least the sum of
    # the variances, and enforcing that keeps the estimate within [-1, 1].
    chance_disagreement = np.maximum(2 * covariance + mse, score_variance + label_variance)
    return {
        "qwk": divide_or_nan(2 * covariance, chance_disagreement),
        "r": divide_or_nan(covariance, np.sqrt(score_variance * label_variance)),
        "r2": 1 - divide_or_nan(mse, label_variance),
        "smd": divide_or_nan(mean_difference, np.sqrt(label_variance)),
    }[statistic]
