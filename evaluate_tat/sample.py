"""The input to one trait's validity and fairness statistics."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from .agreement import BivariateMoments, FloatArray, divide_or_nan
from .prompts import center_within_prompts, compute_stratum_stds
from .resampling import ClusterBootstrap


@dataclass(frozen=True)
class TraitSample:
    """The essays that have both a score and a label for one trait.

    Attributes:
        levels: Every valid score of the scale in ascending order, of shape (levels,).
        scores: The model's scores rounded to `levels`, of shape (essays,).
        raw_scores: The scores before rounding, of shape (essays,).
        labels: The final human labels, of shape (essays,).
        rater_labels: Each rater's labels on the same scale, of shape (2, essays), with NaN where one is missing.
        word_counts: The essays' lengths in words, of shape (essays,).
        bootstrap: The resamples of these essays, with their prompts.
    """

    levels: FloatArray
    scores: FloatArray
    raw_scores: FloatArray
    labels: FloatArray
    rater_labels: FloatArray
    word_counts: FloatArray
    bootstrap: ClusterBootstrap

    @property
    def step(self) -> float:
        """The distance between adjacent levels."""
        return float(self.levels[1] - self.levels[0])

    @cached_property
    def moments(self) -> BivariateMoments:
        """The moments of `scores` and `labels` on each resample."""
        return self.bootstrap.compute_moments(self.scores, self.labels)

    @cached_property
    def prompt_units(self) -> FloatArray:
        """Each essay's within-prompt SD(H) divided by the root mean square of those SDs, of shape (essays,).

        Dividing by it makes errors comparable across scales. It is 1 with one prompt, and where SD(H) is undefined.
        """
        if self.bootstrap.prompt_ids is None:
            return np.ones(len(self.labels))
        stds = compute_stratum_stds(self.labels, self.bootstrap.prompt_ids)
        mean_variance = divide_or_nan(np.nansum(stds**2), np.count_nonzero(~np.isnan(stds)))
        return np.nan_to_num(stds / np.sqrt(mean_variance), nan=1)

    @cached_property
    def within_prompt_differences(self) -> dict[str, FloatArray]:
        """Each essay's "smd" = (M - H) / SD(H) and "dsm" = z(M) - z(H), with its own prompt's means and SDs.

        Both have shape (essays,), and are NaN where an SD is undefined. The dict is empty with a single prompt.
        """
        if (prompt_ids := self.bootstrap.prompt_ids) is None:
            return {}
        score_stds, label_stds = (compute_stratum_stds(values, prompt_ids) for values in (self.scores, self.labels))
        score_z = center_within_prompts(self.scores, prompt_ids) / score_stds
        label_z = center_within_prompts(self.labels, prompt_ids) / label_stds
        return {"smd": (self.scores - self.labels) / label_stds, "dsm": score_z - label_z}

    def get_level_indices(self, values: FloatArray) -> NDArray[np.intp]:
        """Return the index into `levels` of each score or label in `values`, in the same shape."""
        return np.rint((values - self.levels[0]) / self.step).astype(np.intp)
