"""Describe a report's statistics in sentences for teachers.

The sentences are stored in the report, so they name no command-line option or Python parameter.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from essay_tat.formatting import format_count, format_within_prompts
from evaluate_tat.acceptance import FAIL, INCONCLUSIVE, MIN_ESSAYS_FOR_VERDICT, PASS, combine_statuses

type Statistics = dict[str, Any]
type Predicate = Callable[[Statistics], bool]

MAX_NAMED_GROUPS = 6
LENGTH_BIAS_THRESHOLD = 0.10  # chosen by this project, because no acceptance rule covers length
AGREEMENT_RULES = ("qwk", "r")
DEGRADATION_RULES = ("qwk_degradation", "r_degradation")


def build_summary(statistics: Statistics) -> list[str]:
    """Summarize a report's main findings.

    Args:
        statistics: The report's JSON-compatible statistics, with at least one entry under "traits".

    Returns:
        Sentences on the verdict, agreement, bias, rater reliability, length, prompts and fairness, in that order.
    """
    traits = statistics["traits"]
    findings: dict[str, Predicate] = {
        "The model passes all the rules that were checked for {}.": _match_status(PASS),
        "The model fails at least one rule for {}. Do not rely on those scores without a person's check.": (
            _match_status(FAIL)
        ),
        "These essays cannot tell whether the model is good enough for {}. More marked essays may settle it.": (
            _match_status(INCONCLUSIVE)
        ),
        f"No rule is decided on fewer than {MIN_ESSAYS_FOR_VERDICT} different essays, which is the case for {{}}.": (
            lambda trait: trait["distinct"] < MIN_ESSAYS_FOR_VERDICT
        ),
        "Scores agree well with the marks for {}.": _match_rules(AGREEMENT_RULES, PASS),
        "Scores follow the marks too loosely for {}.": _match_rules(AGREEMENT_RULES, FAIL),
        "Scores run too high for {}.": lambda trait: _fails_smd_rule(trait) and trait["smd"]["value"] > 0,
        "Scores run too low for {}.": lambda trait: _fails_smd_rule(trait) and trait["smd"]["value"] < 0,
        "The model is about as reliable as a second rater, or more so, for {}.": _match_rules(DEGRADATION_RULES, PASS),
        "The model is clearly less reliable than a second rater for {}.": _match_rules(DEGRADATION_RULES, FAIL),
        "No essay was marked twice for {}, so the model was not compared with a rater.": (
            lambda trait: not trait["raters"]
        ),
        "Scores follow length clearly more than the marks do for {}.": _has_length_bias,
    }
    sentences: list[str] = []
    for template, predicate in findings.items():
        sentences += _describe_matching_traits(traits, predicate, template)
    if (prompt_count := statistics["prompts"]) > 1:
        sentences.append(
            f"QWK, the correlations and the standardised differences are {format_within_prompts(prompt_count)}."
        )
    group_columns = next(iter(traits.values()))["groups"]
    for column in group_columns:
        sentences += _describe_fairness(column, {name: trait["groups"][column] for name, trait in traits.items()})
    if not group_columns:
        sentences.append("Fairness was not checked. To compare groups of writers, name a group column, such as gender.")
    return sentences


def build_warnings(statistics: Statistics) -> list[str]:
    """List the reasons to distrust a report's statistics.

    Args:
        statistics: The report's JSON-compatible statistics, with the keys "essays" and "traits".

    Returns:
        Sentences on excluded essays and on possible leakage of training data.
    """
    essay_counts, warnings = statistics["essays"], []
    if (seen_count := essay_counts["seen_in_training"]) is None:
        warnings.append(
            "This checkpoint has no record of its training essays, so the report cannot tell whether it was trained "
            "on these. If it was, the figures are too good."
        )
    elif seen_count:
        warnings.append(f"Left out {format_count(seen_count, 'essay')} that the model was trained on.")
    if essay_counts["not_scored"]:
        warnings.append(f"Left out {format_count(essay_counts['not_scored'], 'essay')} that could not be scored.")
    warnings += _describe_matching_traits(
        statistics["traits"],
        _exceeds_noise_ceiling,
        "The correlation is above the noise ceiling for {}, which no fair test should give. Check whether the model "
        "was trained on edited copies of these essays, or whether the raters saw its scores.",
    )
    return warnings


def _describe_fairness(column: str, fairness_by_trait: dict[str, Statistics]) -> Iterator[str]:
    """Yield the sentences about the groups of one column."""
    prefix = f"By {column}, "
    for direction, sign in (("high", 1), ("low", -1)):
        failing_traits_by_group: dict[str, list[str]] = {}
        for name, fairness in fairness_by_trait.items():
            for group in fairness["groups"]:
                if group["status"] == FAIL and sign * group["smd"]["value"] > 0:
                    failing_traits_by_group.setdefault(group["label"], []).append(name)
        if failing_traits_by_group:
            group_phrases = [
                f"“{group_name}” ({_format_trait_names(names, len(fairness_by_trait))})"
                for group_name, names in failing_traits_by_group.items()
            ]
            yield f"{prefix}scores run too {direction} for {_format_list(group_phrases, MAX_NAMED_GROUPS)}."
    for status, template in (
        (PASS, "every group's scores match its marks for {}."),
        (INCONCLUSIVE, "no group clearly fails for {}, but not every group is shown to pass."),
    ):
        yield from _describe_matching_traits(fairness_by_trait, _match_status(status), prefix + template)


def _describe_matching_traits(traits: dict[str, Statistics], predicate: Predicate, template: str) -> Iterator[str]:
    """Yield `template` with its last "{}" replaced by the traits that satisfy `predicate`, if there are any."""
    if names := [name for name, trait in traits.items() if predicate(trait)]:
        prefix, _, suffix = template.rpartition("{}")  # str.format would fail on braces in a column name
        yield prefix + _format_trait_names(names, len(traits)) + suffix


def _format_trait_names(names: Sequence[str], trait_count: int) -> str:
    return f"all {len(names)} traits" if len(names) == trait_count > 2 else _format_list(names, len(names))


def _format_list(items: Sequence[str], max_count: int) -> str:
    """Join `items` as "a, b and c", ending in "N more" if there are more than `max_count`."""
    if len(items) > max_count:
        items = [*items[: max_count - 1], f"{len(items) - max_count + 1:,} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


def _match_status(status: str) -> Predicate:
    """Return a predicate that is true if a trait or group column has `status`."""
    return lambda statistics: statistics["status"] == status


def _match_rules(rule_names: Sequence[str], status: str) -> Predicate:
    """Return a predicate that is true if a trait's combined status over `rule_names` is `status`."""
    return lambda trait: (
        combine_statuses(rule["status"] for rule in trait["rules"] if rule["rule"] in rule_names) == status
    )


def _fails_smd_rule(trait: Statistics) -> bool:
    return any(rule["rule"] == "smd" and rule["status"] == FAIL for rule in trait["rules"])


def _has_length_bias(trait: Statistics) -> bool:
    """Return whether scores correlate with length significantly and substantially more than labels do."""
    difference = trait["length"]["difference"]
    return (
        trait["distinct"] >= MIN_ESSAYS_FOR_VERDICT
        and (difference["low"] or 0) > 0
        and difference["value"] > LENGTH_BIAS_THRESHOLD
    )


def _exceeds_noise_ceiling(trait: Statistics) -> bool:
    """Return whether the confidence interval of r lies entirely above that of the noise ceiling."""
    if not trait["raters"] or trait["raters"]["distinct"] < MIN_ESSAYS_FOR_VERDICT:
        return False
    return (trait["r"]["low"] or 0) > (trait["raters"]["ceiling"]["high"] or 1)
