"""Match essays to their previous drafts by id."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from data_tat.errors import InputError, Parameter
from data_tat.essays import Essay
from essay_tat.formatting import format_count
from essays_tat import get_essay_error

MAX_LISTED_IDS = 20  # in one note


class PreviousDrafts:
    """The previous drafts of a class, in memory.

    A revision quotes the previous draft to the student, so a match must be certain. An id that occurs twice among the
    previous drafts matches nothing, and neither does an id that is only a row's position.

    Args:
        drafts: The previous drafts.
        essays: The current essays, which are read once here.
        is_single_pair: Whether the user named one document for each draft. They then match whatever their ids.

    Attributes:
        notes: Which ids found no match, and why.

    Raises:
        InputError: If all the ids of `drafts` or of `essays` are row positions.
    """

    def __init__(self, drafts: Iterable[Essay], essays: Iterable[Essay], is_single_pair: bool = False) -> None:
        identities = [Essay(essay.id, None, has_positional_id=essay.has_positional_id) for essay in essays]
        drafts = [replace(draft, id=identities[0].id) if is_single_pair else draft for draft in drafts]
        draft_counts = Counter(draft.id for draft in drafts if not draft.has_positional_id)
        essay_counts = Counter(essay.id for essay in identities if not essay.has_positional_id)
        if not draft_counts or not essay_counts:
            raise InputError(
                t"Drafts are matched by id, and these have only row numbers. Give both tables a column of ids or "
                t"names, and choose it with {Parameter('id_column')}."
            )
        shared_ids = [essay_id for essay_id in essay_counts if essay_id in draft_counts]
        unique_ids = {essay_id for essay_id in shared_ids if essay_counts[essay_id] == draft_counts[essay_id] == 1}
        matched_drafts = [draft for draft in drafts if draft.id in unique_ids and not draft.has_positional_id]
        self._texts_by_id = {draft.id: draft.text for draft in matched_drafts if not get_essay_error(draft.text)}
        ids_by_cause = {
            "No previous draft matches": [
                essay.id for essay in identities if essay.has_positional_id or essay.id not in draft_counts
            ],
            "No essay matches the previous draft of": [
                draft.id for draft in drafts if draft.has_positional_id or draft.id not in essay_counts
            ],
            "Drafts are not compared where an id is repeated, as for": [
                essay_id for essay_id in shared_ids if essay_id not in unique_ids
            ],
            "The previous draft cannot be read or scored for": [
                draft.id for draft in matched_drafts if draft.id not in self._texts_by_id
            ],
        }
        self.notes = [f"{cause} {_format_ids(ids)}." for cause, ids in ids_by_cause.items() if ids]
        if not shared_ids:
            self.notes.append("Give each student's drafts the same file name, or the same id in a table.")

    def get_text(self, essay: Essay) -> str | None:
        """Return the previous draft of `essay`, or None if it has none."""
        return None if essay.has_positional_id else self._texts_by_id.get(essay.id)


def _format_ids(ids: Sequence[str]) -> str:
    omitted_count = len(ids) - MAX_LISTED_IDS
    suffix = f" and {omitted_count:,} more" if omitted_count > 0 else ""
    return f"{format_count(len(ids), 'id')}: {', '.join(ids[:MAX_LISTED_IDS])}{suffix}"
