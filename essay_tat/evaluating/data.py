"""Read a table's labels against a model's rubric."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from configuration_tat import Rubric
from data_tat.errors import InputError, Parameter
from data_tat.labels import LabeledEssays, read_labels
from data_tat.raters import find_label_columns
from data_tat.tables.cells import normalize_key
from data_tat.tables.loading import Table, open_table
from datasets_asap.corpus import PROMPTS, get_prompt
from datasets_asap.plus_plus import TERMS as PLUS_PLUS_TERMS
from essay_tat.data_loading import load_marks

ASAP_COLUMNS = {"text_column": "essay", "id_column": "essay_id", "prompt_column": "essay_set"}


def read_evaluation_data(
    rubric: Rubric,
    data: Any,
    prompt: int | None,
    groups: Sequence[str],
    asap_plus_plus: str | Path | None = None,
    **reader_options: Any,
) -> tuple[LabeledEssays, int]:
    """Read the labeled essays of a table, for those traits of `rubric` that it has columns for.

    An essay that cannot be scored is retained, so that it is counted with the other scoring errors.

    Args:
        rubric: The model's rubric.
        data: A table's path or a `datasets.Dataset`.
        prompt: The ASAP prompt to read. If None and no column matches a trait, it is inferred from `rubric`.
        groups: The names of the group columns to read.
        asap_plus_plus: The directory of ASAP++'s files, which add traits to prompts 1 to 6.
        **reader_options: `text_column`, `id_column`, `allow_files`, `prompt_column` and `template`.

    Returns:
        The labeled essays, and the number of rows that have no label.

    Raises:
        InputError: If the table is invalid, matches no trait of `rubric`, or has the essays in a column of `groups`.
    """
    table = open_table(data, expected_columns=rubric.names if prompt is None else list(ASAP_COLUMNS.values()))
    trait_names = [name for name in rubric.names if any(find_label_columns(table, name, rubric.names, optional=True))]
    if prompt is None and trait_names:
        essays = read_labels(
            data,
            _select_traits(rubric, trait_names),
            lambda _: None,
            groups=groups,
            is_model_rubric=True,
            **reader_options,
        )
        unlabeled_count = sum(1 for _ in table) - len(essays.ids)
    else:
        prompt = _infer_asap_prompt(rubric, table) if prompt is None else prompt
        essays = _read_asap(rubric, table, prompt, asap_plus_plus, groups, reader_options)
        is_unlabeled = np.isnan(essays.labels).all(axis=1)  # ASAP++ may lack an essay, and the model `holistic`
        essays, unlabeled_count = essays.select_rows(np.flatnonzero(~is_unlabeled)), int(is_unlabeled.sum())
    for column, cells in essays.groups.items():
        if cells == [text.strip() for text in essays.texts]:
            raise InputError(
                t"{column!r} holds the essays. Give {Parameter('groups')} a column of labels, such as gender or class."
            )
    return essays, unlabeled_count


def _select_traits(rubric: Rubric, names: Sequence[str]) -> Rubric:
    """Restrict `rubric` to the traits in `names`, plus its total if `names` includes every term of the total."""
    total = rubric.total if rubric.total and set(rubric.total.weights) <= set(names) else None
    selected_names = {*names, total.trait} if total else set(names)
    return Rubric(tuple(trait for trait in rubric.traits if trait.name in selected_names), total)


def _match_traits(rubric: Rubric, other: Rubric) -> dict[str, int]:
    """Map each trait name of `rubric` to the index of the trait in `other` with the same name and scale, if any."""
    indices = {(normalize_key(trait.name), trait.scale): index for index, trait in enumerate(other.traits)}
    return {
        trait.name: indices[key]
        for trait in rubric.traits
        if (key := (normalize_key(trait.name), trait.scale)) in indices
    }


def _infer_asap_prompt(rubric: Rubric, table: Table) -> int:
    """Return the number of the ASAP prompt whose traits are all in `rubric`. `table` must be the ASAP file."""
    if not (table.get_column("essay_set") and table.get_column("rater1_trait1")):
        raise InputError(
            t"{table.name} has no column for any of the model's traits ({', '.join(rubric.names)}). "
            t"Rename its columns of marks to those, or choose another {Parameter('model')}. "
            t"Its columns are {table.format_columns()}."
        )
    for number, prompt in PROMPTS.items():
        # The rubrics of prompts 1 to 6 identify nothing: 3 and 4 share one, and any holistic 1-6 would match 2.
        if prompt.rubric.total and len(_match_traits(rubric, prompt.rubric)) == len(prompt.rubric.traits):
            return number
    raise InputError(
        t"{table.name} is ASAP's file, but the model's rubric is not that of prompt 7 or 8. "
        t"Choose a prompt with {Parameter('prompt')}, or another {Parameter('model')}."
    )


def _read_asap(
    rubric: Rubric,
    table: Table,
    prompt: int,
    asap_plus_plus: str | Path | None,
    groups: Sequence[str],
    reader_options: dict[str, Any],
) -> LabeledEssays:
    """Read one ASAP prompt's labels for the traits that it shares with `rubric`."""
    prompt_rubric = get_prompt(prompt, with_plus_plus=asap_plus_plus is not None).rubric
    if not (matched_traits := _match_traits(rubric, prompt_rubric)):
        raise InputError(
            t"The model's traits ({_format_traits(rubric)}) match none of prompt {prompt}'s "
            t"({_format_traits(prompt_rubric)}). Choose another {Parameter('model')} or {Parameter('prompt')}."
        )
    group_columns = [table.require_column(group) for group in groups]
    nondefault_options = {
        key: value for key, value in reader_options.items() if normalize_key(str(value)) != ASAP_COLUMNS.get(key)
    }
    essays = load_marks(table.path or table.name, prompt=prompt, asap_plus_plus=asap_plus_plus, **nondefault_options)
    group_cells = {}
    if group_columns:  # the ASAP reader drops all other columns, so these are read in a second pass
        id_column = table.require_column("essay_id")
        cells_by_id = {row.cells[id_column].strip(): row.cells for row in table}
        group_cells = {
            column: [cells_by_id[essay_id][column].strip() for essay_id in essays.ids] for column in group_columns
        }
    notes = [*essays.notes, f"Only the essays of ASAP's prompt {prompt} were read, with their resolved marks."]
    if asap_plus_plus is not None:
        notes.append(PLUS_PLUS_TERMS)
    trait_indices = list(matched_traits.values())
    return replace(
        essays,
        rubric=Rubric(tuple(rubric[name] for name in matched_traits)),
        labels=essays.labels[:, trait_indices],
        targets=essays.targets[:, trait_indices],
        raters=essays.raters[..., trait_indices],
        groups=group_cells,
        notes=notes,
    )


def _format_traits(rubric: Rubric) -> str:
    return "; ".join(f"{trait.name} {trait.scale}" for trait in rubric.traits)
