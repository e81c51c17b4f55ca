"""The score report: one HTML page with a section per essay, and a class overview if there are several."""

from collections.abc import Sequence

from configuration_tat import TATConfig
from data_tat.errors import ParameterFormatter
from essay_tat.feedback_generation.class_summary import summarize_class
from essay_tat.flag_summary import SENSITIVE_ADVICE, SENSITIVE_HEADING
from essay_tat.formatting import format_model_scope
from essay_tat.reports.class_view import compute_distribution, find_weakest_traits
from essay_tat.reports.essay_view import build_essay_view, get_unlearned_traits
from essay_tat.reports.handout_view import build_handout
from essay_tat.reports.method_descriptions import METHOD_DESCRIPTIONS
from essay_tat.reports.rendering import render_template
from essay_tat.results import Result, drop_mismatched_intervals, summarize_flags
from essay_tat.trait_matching import HOLISTIC_TRAIT, match_general_trait


def render_report(
    results: Sequence[Result], config: TATConfig, notes: Sequence[str] = (), format_parameter: ParameterFormatter = str
) -> str:
    """Render the report of one essay or of a class.

    Args:
        results: The results of `score_essays`. Essays that could not be scored are listed with their error.
        config: The config of the model that scored them.
        notes: What was read and what was left out. A class report lists them on its overview only, because they may
            name any student.
        format_parameter: Words the parameter references in the class's warnings.

    Returns:
        A self-contained HTML page.
    """
    rubric, verdict = config.rubric, config.verdict or {}
    flag_summary = summarize_flags(results)
    results = list(drop_mismatched_intervals(results, flag_summary))
    scope = format_model_scope(flag_summary.expected_length or config.reference_length, config.reference_length)
    warnings = [
        verdict.get("warning"),
        *(message.render(format_parameter) for message in flag_summary.mismatch_warnings),
    ]
    warnings += [result.record.get("warning") for result in results]
    essays = [build_essay_view(result, rubric, flag_summary.get_essay_flags(result.record)) for result in results]

    included_essays = [essay for essay in essays if essay.is_in_class_statistics]
    distributions = [
        compute_distribution(scores, trait)
        for trait in rubric.traits
        if (scores := [view.score for essay in included_essays for view in essay.trait_views if view.trait == trait])
    ]
    unlearned_traits = get_unlearned_traits(config)
    handouts = [
        result.feedback and build_handout(essay, result.feedback, result.essay.text or "", unlearned_traits)
        for result, essay in zip(results, essays, strict=True)
    ]
    overall_traits = [trait.name for trait in rubric.traits if match_general_trait(trait) == HOLISTIC_TRAIT]
    unranked_traits = [*unlearned_traits, *overall_traits, *([rubric.total.trait] if rubric.total else [])]
    return render_template(
        "scores.html",
        model_name=config.model_name or config.name_or_path,
        revisions=[revision for revision in dict.fromkeys(result.record["revision"] for result in results) if revision],
        description=config.description,
        scope=scope.render(format_parameter),
        verdict=verdict,
        warnings=[warning for warning in dict.fromkeys(warnings) if warning],
        unlearned_traits=unlearned_traits,
        traits=rubric.traits,
        methods={method: METHOD_DESCRIPTIONS[method] for essay in essays for method in essay.word_values},
        essays=essays,
        handouts=handouts,
        class_feedback=summarize_class([result.record for result in results]) if any(handouts) else None,
        sensitive_heading=SENSITIVE_HEADING,
        sensitive_advice=SENSITIVE_ADVICE,
        notes=notes,
        failed_count=flag_summary.failed_count,
        flagged_count=flag_summary.scored_count - len(included_essays),
        included_count=len(included_essays),
        distributions=distributions,
        weakest_traits=find_weakest_traits(distributions, unranked_traits),
    )
