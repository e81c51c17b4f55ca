"""Split essays into train, dev and test sets, keeping duplicate essays and essays of one group together."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.hierarchy import DisjointSet

from data_tat.encoding import decode_bytes
from data_tat.errors import InputError, Parameter
from data_tat.labels import LabeledEssays, compute_fingerprint
from data_tat.tables.cells import is_number, normalize_key, parse_number
from data_tat.tables.loading import open_table

FOLD_COUNT = 5
MIN_GROUP_COUNT = 3  # one to test, one to calibrate and one to fit
SUBSET_NAMES = ("train", "dev", "test")
SUBSET_ALIASES = {"validation": "dev", "valid": "dev", "val": "dev"} | {name: name for name in SUBSET_NAMES}

IndexArray = NDArray[np.intp]


@dataclass(frozen=True)
class Split:
    """Three disjoint sets of essay indices.

    Attributes:
        train: The essays that the weights are fitted on.
        dev: The validation essays. If it is empty, calibration uses out-of-fold predictions within `train`.
        test: The held-out essays.
    """

    train: IndexArray
    dev: IndexArray
    test: IndexArray


def compute_group_ids(essays: LabeledEssays, fingerprints: Sequence[str] | None = None) -> IndexArray:
    """Group the essays that must stay on the same side of every split.

    Two essays are linked if they have the same fingerprint, or the same non-empty value in a group column. Links are
    transitive.

    Args:
        essays: The essays, with their group columns.
        fingerprints: Each essay's `compute_fingerprint`, or None to compute them.

    Returns:
        Each essay's group id, shape (essays,). The ids are consecutive from 0.
    """
    rows = range(len(essays.ids))
    components = DisjointSet(rows)
    for keys in (fingerprints or [compute_fingerprint(text) for text in essays.texts], *essays.groups.values()):
        first_row_by_key: dict[str, int] = {}
        for row, key in enumerate(keys):
            if key:
                components.merge(first_row_by_key.setdefault(normalize_key(key), row), row)
    return np.unique([components[row] for row in rows], return_inverse=True)[1]


def assign_folds(group_ids: IndexArray, seed: int) -> IndexArray:
    """Assign groups to `FOLD_COUNT` folds of similar size, or to one fold each if there are fewer.

    Each group goes to the smallest fold so far, largest group first. Groups of equal size are taken in random order.

    Args:
        group_ids: Each essay's group id, shape (essays,).
        seed: The seed for the random order.

    Returns:
        Each essay's fold, shape (essays,).

    Raises:
        InputError: If there are fewer than `MIN_GROUP_COUNT` groups.
    """
    group_sizes = np.bincount(group_ids)
    if (group_count := np.count_nonzero(group_sizes)) < MIN_GROUP_COUNT:
        raise InputError(
            t"Cross-validation needs at least {MIN_GROUP_COUNT} different essays or groups, and there are "
            t"{group_count}. "
            t"Essays that share a value in {Parameter('groups')} stay in one fold, so choose a column with more "
            t"values, such as the student."
        )
    order = np.random.default_rng(seed).permutation(len(group_sizes))
    fold_sizes, fold_by_group = np.zeros(FOLD_COUNT, dtype=np.intp), np.zeros(len(group_sizes), dtype=np.intp)
    for group_id in order[np.argsort(-group_sizes[order], kind="stable")]:
        fold_by_group[group_id] = fold_sizes.argmin()
        fold_sizes[fold_by_group[group_id]] += group_sizes[group_id]
    return fold_by_group[group_ids]


def make_kfold_splits(fold_ids: IndexArray, include_dev: bool = False) -> dict[int, Split]:
    """Build one split per fold, with that fold as the test set.

    Args:
        fold_ids: Each essay's fold, shape (essays,).
        include_dev: Whether the next fold is the dev set, which gives 60/20/20 instead of 80/20.

    Returns:
        The splits, by fold.
    """
    splits, fold_count = {}, int(fold_ids.max()) + 1
    for fold in range(fold_count):
        is_test, is_dev = fold_ids == fold, include_dev & (fold_ids == (fold + 1) % fold_count)
        splits[fold] = Split(*map(np.flatnonzero, (~is_test & ~is_dev, is_dev, is_test)))
    return splits


def read_folds(path: str | Path, ids: Sequence[str], group_ids: IndexArray) -> dict[int, Split]:
    """Read predefined splits.

    Args:
        path: A table with the columns `essay_id`, `fold` and `split`, or a directory of
            `fold_*/{train,dev,test}_ids.txt` files. Ids that are not in `ids` are ignored, because the published ASAP
            folds cover every prompt.
        ids: Each essay's id.
        group_ids: Each essay's group id, shape (essays,).

    Returns:
        The splits, by fold in ascending order.

    Raises:
        InputError: If `ids` has duplicates or `path` is malformed, or if a fold does not assign every essay exactly
            once, separates a group, or has no train or no test essays.
    """
    if duplicates := [essay_id for essay_id, count in Counter(ids).items() if count > 1]:
        raise InputError(
            t"The id {duplicates[0]!r} belongs to several essays, and {Parameter('folds')} needs unique ids."
        )
    row_by_id = {essay_id: row for row, essay_id in enumerate(ids)}
    assignments: dict[int, dict[int, str]] = {}  # fold -> row -> subset name
    entries = _iter_directory_entries(Path(path)) if Path(path).is_dir() else _iter_table_entries(path)
    for essay_id, fold, subset in entries:
        if essay_id in row_by_id and assignments.setdefault(fold, {}).setdefault(row_by_id[essay_id], subset) != subset:
            raise InputError(f"{path}: essay {essay_id} is in two splits of fold {fold}.")
    if not assignments:
        raise InputError(t"{path}: lists none of the essays' ids (such as {ids[0]!r}). Check {Parameter('id_column')}.")
    splits = {}
    for fold, subset_by_row in sorted(assignments.items()):
        first_row_by_group: dict[int, int] = {}
        for row, essay_id in enumerate(ids):
            if row not in subset_by_row:
                raise InputError(f"{path}: fold {fold} does not list essay {essay_id}.")
            first_row = first_row_by_group.setdefault(group_ids[row], row)
            if subset_by_row[first_row] != subset_by_row[row]:
                raise InputError(
                    f"{path}: fold {fold} separates {ids[first_row]} and {essay_id}, which are copies or in one group."
                )
        subsets = np.array([subset_by_row[row] for row in range(len(ids))])
        splits[fold] = Split(*(np.flatnonzero(subsets == name) for name in SUBSET_NAMES))
        if not len(splits[fold].train) or not len(splits[fold].test):
            raise InputError(f"{path}: fold {fold} needs both train and test essays.")
    return splits


def select_fold(splits: dict[int, Split], fold: int) -> Split:
    """Select one fold's split.

    Args:
        splits: The splits, by fold.
        fold: The fold that the user requested.

    Returns:
        `splits[fold]`.

    Raises:
        InputError: If there is no such fold.
    """
    if fold not in splits:
        raise InputError(f"There is no fold {fold}; the folds are {', '.join(map(str, splits))}.")
    return splits[fold]


def _iter_table_entries(path: str | Path) -> Iterator[tuple[str, int, str]]:
    """Yield (essay id, fold, subset name) for each row of a table."""
    table = open_table(path, ["fold", "split"])
    columns = (
        table.get_column("id") or table.require_column("essay_id"),
        table.require_column("fold"),
        table.require_column("split"),
    )
    for row in table:
        essay_id, fold, subset = (row.cells[column].strip() for column in columns)
        if not is_number(fold) or parse_number(fold) % 1 or subset.casefold() not in SUBSET_ALIASES:
            raise InputError(
                f"{path}, row {row.number}: expected a fold number and train, dev or test, got {fold!r} and {subset!r}."
            )
        yield essay_id, int(parse_number(fold)), SUBSET_ALIASES[subset.casefold()]


def _iter_directory_entries(root: Path) -> Iterator[tuple[str, int, str]]:
    """Yield (essay id, fold, subset name) from the `fold_*` directories among `root` and its children."""
    fold_directories = [path for path in (root, *root.iterdir()) if re.fullmatch(r"fold_\d+", path.name)]
    if not fold_directories:
        raise InputError(f"{root}: has no fold_0, fold_1, ... folders.")
    for directory in fold_directories:
        fold = int(directory.name.removeprefix("fold_"))
        for subset in SUBSET_NAMES:
            if not (path := directory / f"{subset}_ids.txt").is_file():
                raise InputError(f"{path}: no such file.")
            yield from ((essay_id, fold, subset) for essay_id in decode_bytes(path.read_bytes()).split())
