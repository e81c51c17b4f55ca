"""The students' handouts: one HTML page that prints on separate sheets for each student."""

from collections.abc import Sequence

from configuration_tat import TATConfig
from essay_tat.reports.essay_view import build_essay_view, get_unlearned_traits
from essay_tat.reports.handout_view import build_handout
from essay_tat.reports.rendering import render_template
from essay_tat.results import Result


def render_handouts(results: Sequence[Result], config: TATConfig) -> str:
    """Render a handout for each essay that has feedback, in order.

    Args:
        results: The results of `score_essays`. An essay without feedback, such as an unreadable one, gets no handout.
        config: The config of the model that scored them.

    Returns:
        A self-contained HTML page, without flags, warnings, prediction intervals or scripts.
    """
    unlearned_traits = get_unlearned_traits(config)
    handouts = [
        build_handout(build_essay_view(result, config.rubric, {}), feedback, result.essay.text or "", unlearned_traits)
        for result in results
        if (feedback := result.feedback)
    ]
    return render_template("handouts.html", handouts=handouts)
