"""Convert a column's cells to groups whose names are safe to show in a report."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from data_tat.tables.cells import has_min_words, normalize_key
from data_tat.tables.columns import MIN_ESSAY_WORDS
from evaluate_tat.fairness import Grouping

EMPTY_GROUP_NAME = "(empty)"
MAX_GROUP_NAME_LENGTH = 80


def build_grouping(cells: Sequence[str]) -> Grouping:
    """Group essays by the value of one column, ignoring case and whitespace.

    Args:
        cells: Each essay's cell in that column.

    Returns:
        The groups, each named by its most frequent spelling. A long name may be an essay or a comment on one, so it is
        replaced by "(long text N)", numbered in row order.
    """
    spellings_by_key: dict[str, list[str]] = defaultdict(list)
    for cell, _ in Counter(cells).most_common():
        spellings_by_key[normalize_key(cell)].append(cell)
    group_spellings = [spellings_by_key[key] for key in sorted(spellings_by_key)]
    group_id_by_cell = {cell: group_id for group_id, spellings in enumerate(group_spellings) for cell in spellings}
    group_ids = np.array([group_id_by_cell[cell] for cell in cells], dtype=np.intp)
    names = [" ".join(spellings[0].split()) or EMPTY_GROUP_NAME for spellings in group_spellings]
    redacted_ids = [
        group_id
        for group_id in dict.fromkeys(group_ids)
        if len(names[group_id]) > MAX_GROUP_NAME_LENGTH or has_min_words(names[group_id], MIN_ESSAY_WORDS)
    ]
    for number, group_id in enumerate(redacted_ids, 1):
        names[group_id] = f"(long text {number})"
    return Grouping(names, group_ids)
