"""Replace an assignment's rubric, unless that would invalidate a label."""

from collections.abc import Mapping

from configuration_tat import Rubric, Trait
from data_tat.errors import InputError
from data_tat.formatting import format_count
from essay_tat.services.assignments.repository import AssignmentState
from essay_tat.services.assignments.rubrics import encode_rubric
from essay_tat.storage.database import Transaction

MAX_LISTED_LABELS = 10


def validate_rubric_change(state: AssignmentState, rubric: Rubric, renamed_traits: Mapping[str, str]) -> None:
    """Check that every label of an assignment means the same on another rubric.

    Args:
        state: The assignment.
        rubric: The new rubric.
        renamed_traits: New trait names, by old name.

    Raises:
        InputError: If a label's trait is gone, or its value is off the new scale or stands for another level there.
    """
    new_traits = _match_traits(state.rubric, rubric, renamed_traits)
    invalid_labels = [
        f"{name} {state.rubric[name].get_level_name(value) or f'{value:g}'} for {essay.name or essay.source_id}"
        for essay in state.essays.values()
        for name, value in essay.labels.items()
        if name not in new_traits or not _keeps_meaning(value, state.rubric[name], new_traits[name])
    ]
    if invalid_labels:
        ellipsis = ", …" if len(invalid_labels) > MAX_LISTED_LABELS else ""
        raise InputError(
            f"The new rubric does not fit {format_count(len(invalid_labels), 'mark')} that you gave: "
            f"{', '.join(invalid_labels[:MAX_LISTED_LABELS])}{ellipsis}. Keep those traits and levels, or clear the "
            "marks first."
        )


def replace_rubric(
    transaction: Transaction, state: AssignmentState, rubric: Rubric, renamed_traits: Mapping[str, str]
) -> None:
    """Store `rubric` in the `transaction` that read `state`. The rest is as for `validate_rubric_change`."""
    validate_rubric_change(state, rubric, renamed_traits)
    assignment_id, new_traits = state.row["id"], _match_traits(state.rubric, rubric, renamed_traits)
    transaction.update_rows("assignments", {"id": assignment_id}, rubric=encode_rubric(rubric))
    transaction.delete_rows("fits", assignment_id=assignment_id)
    for table in ("labels", "predictions"):
        rows = transaction.select_essay_rows(table, assignment_id)
        for essay_id in state.essays:  # all at once, as two traits may swap names
            transaction.delete_rows(table, essay_id=essay_id)
        for row in rows:
            if (trait := new_traits.get(row["trait"])) and _keeps_meaning(
                row["value"], state.rubric[row["trait"]], trait
            ):
                transaction.insert_row(table, **row | {"trait": trait.name})
    for row in transaction.select_essay_rows("comments", assignment_id, "rowid AS id, trait"):
        if trait := new_traits.get(row["trait"]):
            transaction.update_rows("comments", {"rowid": row["id"]}, trait=trait.name)


def _match_traits(old_rubric: Rubric, rubric: Rubric, renamed_traits: Mapping[str, str]) -> dict[str, Trait]:
    """Return the new trait of each old name that has one."""
    if len(set(renamed_traits.values())) < len(renamed_traits):
        raise InputError(f"Two traits cannot be renamed to the same name, got {dict(renamed_traits)!r}.")
    renames = {name: renamed_traits[name] for name in old_rubric.names if name in renamed_traits}
    names = {name: name for name in old_rubric.names if name not in renames.values()} | renames
    return {old_name: rubric[name] for old_name, name in names.items() if name in rubric.names}


def _keeps_meaning(value: float, old_trait: Trait, trait: Trait) -> bool:
    """Return whether `value` is the same level on both scales. A numeric scale may be widened, and levels renamed."""
    if not trait.is_valid_score(value):
        return False
    old_label = old_trait.get_level_label(value)
    if old_label is not None and old_label in trait.levels:
        return trait.levels[old_label] == value
    has_same_range = (old_trait.min, old_trait.max) == (trait.min, trait.max)
    return has_same_range or (old_label is None and trait.get_level_label(value) is None)
