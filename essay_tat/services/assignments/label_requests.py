"""Choose the essays whose labels the teacher is asked for, as `tat select` does."""

from collections.abc import Sequence

from data_tat.essays import Essay
from essay_tat.resources import GENERAL_MODEL
from essay_tat.selecting.api import assign_tiers, select_from_tiers
from essay_tat.services.assignments.analysis import decode_features
from essay_tat.services.assignments.repository import AssignmentState
from essay_tat.services.models import ModelLibrary
from essay_tat.storage.database import Transaction
from essay_tat.training.experiment import MIN_LABELS_PER_TRAIT

MAX_INITIAL_REQUESTS = 10
ESSAYS_PER_INITIAL_REQUEST = 3


def count_initial_requests(state: AssignmentState) -> int:
    """Return the number of labels to request when an analysis ends. A chosen model needs none."""
    if state.row["model"] or state.row["has_requested_labels"]:
        return 0
    count = min(max(len(state.essays) // ESSAYS_PER_INITIAL_REQUEST, MIN_LABELS_PER_TRAIT), MAX_INITIAL_REQUESTS)
    return max(count - sum(map(state.is_labeled, state.essays.values())), 0)


def plan_requests(state: AssignmentState, count: int, models: ModelLibrary) -> list[int]:
    """Choose essays from the scores and features in their analyses.

    Args:
        state: The assignment.
        count: The maximum number of essays.
        models: The library, which has the rubric of those scores.

    Returns:
        The ids of scored latest drafts that are neither fully labeled nor requested, in the order in which to ask.
    """
    if count <= 0:
        return []
    essays = [essay for essay in state.essays.values() if essay.analysis]
    analyses = [essay.analysis for essay in essays if essay.analysis]
    records = [analysis.record for analysis in analyses]
    features = [decode_features(analysis.features) if analysis.features else None for analysis in analyses]
    taken_indices = {
        index for index, essay in enumerate(essays) if state.is_labeled(essay) or essay.request_index is not None
    }
    tiers, _ = assign_tiers([Essay(essay.source_id, essay.text) for essay in essays], records, taken_indices)
    tiers = [[i for i in tier if i not in taken_indices and not essays[i].is_superseded] for tier in tiers]
    model_rubric = models.get_config(state.row["model"] or GENERAL_MODEL).rubric
    indices = select_from_tiers(tiers, records, features, count, state.rubric.names, model_rubric)
    return [essays[index].id for index in indices]


def add_requests(transaction: Transaction, assignment_id: str, essay_ids: Sequence[int]) -> None:
    """Append `essay_ids` to the requests of `assignment_id`, which withholds their scores."""
    for essay_id in essay_ids:
        transaction.execute(
            "UPDATE essays SET request_index = (SELECT coalesce(max(request_index), 0) + 1 FROM essays "
            "WHERE assignment_id = ?) WHERE id = ? AND request_index IS NULL",
            assignment_id,
            essay_id,
        )
        transaction.update_rows("assignments", {"id": assignment_id}, has_requested_labels=True)
