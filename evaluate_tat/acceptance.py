"""The acceptance rules of Williamson, Xi and Breyer (2012), applied to confidence intervals, not point estimates."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import inf, isnan
from typing import Any

from scipy.special import stdtrit

from .resampling import Estimate

MIN_ESSAYS_FOR_VERDICT = 30
PASS, FAIL, INCONCLUSIVE = "pass", "fail", "inconclusive"


@dataclass(frozen=True)
class Rule:
    """The acceptable range of one statistic.

    Attributes:
        title: The rule's heading in a report.
        min_value: The inclusive lower bound.
        max_value: The inclusive upper bound.
    """

    title: str
    min_value: float = -inf
    max_value: float = inf

    @property
    def limit_text(self) -> str:
        """The acceptable range as text, such as "at least 0.70"."""
        if self.min_value == -self.max_value:
            return f"within ±{self.max_value:.2f}"
        return f"at least {self.min_value:.2f}" if self.max_value == inf else f"at most {self.max_value:.2f}"

    def check_estimate(
        self, estimate: Estimate, cluster_count: int, labels_vary: bool = True, group_count: int = 1
    ) -> dict[str, Any]:
        """Compare a confidence interval with the acceptable range.

        The rule passes if the interval lies inside the range, and fails if the two are disjoint. It is inconclusive if
        they overlap, if the interval is undefined, if the labels are constant, or if `cluster_count` is below
        `MIN_ESSAYS_FOR_VERDICT`. With G > 2 groups, a failure must also hold for the interval widened by
        t(1 - 0.05 / G) / t(0.975), where t is the quantile function of Student's t with `cluster_count` - 1 degrees
        of freedom.

        Args:
            estimate: The statistic and its 95% confidence interval.
            cluster_count: The number of independent essays behind `estimate`.
            labels_vary: Whether the labels have a nonzero variance.
            group_count: G, the number of groups that this rule is applied to.

        Returns:
            The "status", and a "reason" that is None unless the status is inconclusive.
        """
        value, low, high = estimate["value"], estimate["low"], estimate["high"]
        if cluster_count < MIN_ESSAYS_FOR_VERDICT:
            reason = f"fewer than {MIN_ESSAYS_FOR_VERDICT} different essays"
        elif isnan(low) or not labels_vary:
            reason = "the marks or the scores hardly vary"
        elif self.min_value <= low and high <= self.max_value:
            return {"status": PASS, "reason": None}
        elif high < self.min_value or low > self.max_value:
            # Some of many unbiased groups would fail by chance. The Bonferroni correction holds the family-wise error
            # rate at 5%.
            degrees_of_freedom = cluster_count - 1
            scale = stdtrit(degrees_of_freedom, 1 - 0.05 / max(group_count, 2)) / stdtrit(degrees_of_freedom, 0.975)
            corrected_low, corrected_high = value - scale * (value - low), value + scale * (high - value)
            if corrected_high < self.min_value or corrected_low > self.max_value:
                return {"status": FAIL, "reason": None}
            reason = "beyond the limit, but among so many groups that may be chance"
        else:
            reason = "the interval crosses the limit"
        return {"status": INCONCLUSIVE, "reason": reason}


RULES = {
    "qwk": Rule("QWK", min_value=0.70),
    "r": Rule("Correlation (r)", min_value=0.70),
    "smd": Rule("Standardised mean difference", -0.15, 0.15),
    "qwk_degradation": Rule("QWK below the raters' own", max_value=0.10),
    "r_degradation": Rule("r below the raters' own", max_value=0.10),
    "group_smd": Rule("Each group's standardised mean difference", -0.10, 0.10),
}


def combine_statuses(statuses: Iterable[str]) -> str:
    """Reduce the statuses of several checks to one.

    Args:
        statuses: Any number of `PASS`, `FAIL` and `INCONCLUSIVE` values.

    Returns:
        `FAIL` if any check fails, `PASS` if there is at least one and all pass, and `INCONCLUSIVE` otherwise.
    """
    unique_statuses = set(statuses)
    return FAIL if FAIL in unique_statuses else PASS if unique_statuses == {PASS} else INCONCLUSIVE
