"""Read a table of labeled essays, and validate its labels against a rubric."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import ftfy
import numpy as np
from numpy.typing import NDArray

from configuration_tat import Rubric
from data_tat.arguments import to_name_list
from data_tat.documents.heading import strip_heading
from data_tat.errors import InputError, Message, Parameter
from data_tat.file_references import AllowFiles
from data_tat.label_validation import ScaleSource
from data_tat.labeled_rows import read_labeled_rows
from data_tat.prompts import read_prompts
from data_tat.raters import find_label_columns
from data_tat.scales import MAX_SMALL_SAMPLE_SIZE, build_trait_from_scale
from data_tat.table_essays import TableEssayReader
from data_tat.tables.cells import normalize_key
from data_tat.tables.loading import Source, open_table
from data_tat.trait_labels import TraitLabels, read_trait_labels


@dataclass
class LabeledEssays:
    """Essays and their labels. Traits are in the rubric's order, and a missing label is NaN.

    Attributes:
        rubric: The traits and their scales.
        ids: Each essay's id.
        texts: Each essay's text.
        labels: The evaluation references, shape (essays, traits): the resolved label, else the first rater's, else
            the second's.
        targets: The training targets, shape (essays, traits): the resolved label, else the mean over the raters.
        raters: The two raters' labels on the rubric's scale, shape (2, essays, traits).
        groups: For each group column, its value for each essay.
        notes: Messages for the user about what was assumed or excluded. A note may be a `Message`, and a
            `PrivateNote` must not be written to a file.
        description: A short description of the corpus, if known.
        terms: The corpus's owner and terms of use, for the model card.
        prompts: Each essay's prompt, with "" for an unknown one, or None if the essays share one prompt.
        unlabeled_texts: The essays that have no label. They help to estimate the class's mean and variance.
    """

    rubric: Rubric
    ids: list[str]
    texts: list[str]
    labels: NDArray[np.float64]
    targets: NDArray[np.float64]
    raters: NDArray[np.float64]
    groups: dict[str, list[str]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    description: str = ""
    terms: str = ""
    prompts: list[str] | None = None
    unlabeled_texts: list[str] = field(default_factory=list)

    def select_rows(self, rows: Sequence[int] | NDArray[np.intp]) -> LabeledEssays:
        """Select essays by index.

        Args:
            rows: The indices of the essays, in the order to return them.

        Returns:
            The subset. It shares its `notes` list with this object.
        """
        return replace(
            self,
            ids=[self.ids[row] for row in rows],
            texts=[self.texts[row] for row in rows],
            labels=self.labels[rows],
            targets=self.targets[rows],
            raters=self.raters[:, rows],
            groups={column: [values[row] for row in rows] for column, values in self.groups.items()},
            prompts=self.prompts and [self.prompts[row] for row in rows],
        )

    def compute_mean_targets(self, rows: NDArray[np.intp]) -> NDArray[np.float64]:
        """Average each trait's targets, ignoring missing ones.

        Args:
            rows: The indices of the essays to average over.

        Returns:
            The means, shape (traits,). A trait with no target in `rows` gets the midpoint of its scale.
        """
        counts = (~np.isnan(self.targets[rows])).sum(0)
        midpoints = [trait.min + trait.span / 2 for trait in self.rubric.traits]
        return np.where(counts, np.nansum(self.targets[rows], axis=0) / np.maximum(counts, 1), midpoints)


def compute_fingerprint(text: str) -> str:
    """Hash an essay for duplicate detection.

    Args:
        text: The essay.

    Returns:
        16 hexadecimal digits that do not depend on case, whitespace, punctuation or the heading block.
    """
    normalized_text = "".join(filter(str.isalnum, ftfy.fix_text(strip_heading(text)).casefold()))
    return hashlib.sha256(normalized_text.encode()).hexdigest()[:16]


def read_labels(
    source: Source,
    traits: Rubric | str | Sequence[str],
    get_exclusion_reason: Callable[[str], str | None],
    scale: str | None = None,
    groups: str | Sequence[str] = (),
    *,
    prompt_column: str | None = None,
    template: str | Path | None = None,
    is_model_rubric: bool = False,
    keep_unlabeled: bool = False,
    text_column: str | None = None,
    id_column: str | None = None,
    allow_files: AllowFiles = True,
) -> LabeledEssays:
    """Read a table's essays and labels.

    Args:
        source: A table's path, or a `datasets.Dataset`.
        traits: A rubric, or one or more trait names.
        get_exclusion_reason: Returns why an essay's text is unusable, or None. Such rows are excluded, with a note.
        scale: The scale of every named trait, such as "1-5" or "F,D,C,B,A". None infers each from its labels.
        groups: One or more columns to keep for each essay.
        prompt_column: The column of each essay's prompt. None detects it, and "" turns detection off.
        template: The handout to remove from each essay, or None to remove the paragraphs that most essays share.
        is_model_rubric: Whether `traits` is a trained model's rubric, which an error cannot ask the user to edit.
        keep_unlabeled: Whether usable essays without a label go into `unlabeled_texts`, instead of being excluded.
        text_column: The column of essays or file names, or None to detect it.
        id_column: The column of ids, or None to detect it.
        allow_files: Which files a cell may reference, as for `TableEssayReader`.

    Returns:
        The rows that have a usable essay and at least one label.

    Raises:
        InputError: If a column is missing, a labeled essay cannot be read, a label is not on its scale, a total differs
            from the sum of its parts, a scale cannot be inferred, or no row is usable.
    """
    rubric = traits if isinstance(traits, Rubric) else None
    names = traits.names if isinstance(traits, Rubric) else to_name_list(traits)
    keys = [normalize_key(name) for name in names]
    if duplicates := [name for name, key in zip(names, keys, strict=True) if keys.count(key) > 1]:
        raise InputError(f"The trait {duplicates[0]!r} is named twice.")
    table = open_table(source, names)
    total_name = rubric.total.trait if rubric and rubric.total else None
    label_columns = {name: find_label_columns(table, name, names, optional=name == total_name) for name in names}
    group_columns = [table.require_column(group) for group in to_name_list(groups)]

    scale_source: ScaleSource = "model" if is_model_rubric else "rubric" if rubric else "scale"
    # Parsing needs only the level names. The step of a range depends on the labels, and is set after parsing.
    level_traits = {
        name: rubric[name] if rubric else None if scale is None else build_trait_from_scale(name, scale)
        for name in names
    }
    trait_by_column = {
        column: level_traits[name] for name, columns in label_columns.items() for column in columns if column
    }

    reader = TableEssayReader(table, text_column, id_column, allow_files)
    essays, unlabeled_texts, notes = read_labeled_rows(
        reader, trait_by_column, get_exclusion_reason, template, keep_unlabeled
    )
    prompts, prompt_notes = read_prompts(table, essays, prompt_column, trait_by_column)
    notes += prompt_notes
    labels_by_trait = {}
    for name, columns in label_columns.items():
        labels_by_trait[name] = read_trait_labels(table, essays, prompts, columns, level_traits[name], scale_source)
        if columns.second_rater:
            notes.append(
                f"{name}: two raters, in {columns.first_rater!r} and {columns.second_rater!r}. "
                "If they are not, rename the second."
            )
        if labels_by_trait[name].is_rater_sum:
            notes.append(f"{name} is the raters' sum, so each rater's mark is doubled to lie on its scale.")

    rubric = rubric or _build_rubric(labels_by_trait, scale, notes)
    for trait in rubric.traits:
        labels_by_trait[trait.name].validate_scale(trait, scale_source)
    values = np.stack([trait_labels.values for trait_labels in labels_by_trait.values()], axis=-1)
    row_locations = [f"{table.name}, {table.format_row(essay.row, essay.cells)}" for essay in essays]
    return LabeledEssays(
        rubric,
        [essay.id for essay in essays],
        [essay.text or "" for essay in essays],
        *_combine_raters(rubric, values, row_locations),
        groups={column: [essay.cells[column].strip() for essay in essays] for column in group_columns},
        notes=notes,
        prompts=prompts,
        unlabeled_texts=unlabeled_texts,
    )


def _build_rubric(labels_by_trait: Mapping[str, TraitLabels], scale: str | None, notes: list[str]) -> Rubric:
    """Build a rubric on `scale`, or else infer each scale from its labels. Append what was assumed to `notes`."""
    if scale is not None:
        traits = [
            build_trait_from_scale(name, scale, {cell.label.value for cell in trait_labels.cells})
            for name, trait_labels in labels_by_trait.items()
        ]
        if level_names := list(traits[0].levels):
            notes.append(
                f"The lowest level is {level_names[0]!r} ({traits[0].min:g}), and the highest is {level_names[-1]!r} "
                f"({traits[0].max:g}). If it is the other way round, reverse the scale."
            )
        return Rubric(tuple(traits))
    rubric = Rubric(tuple(trait_labels.infer_trait(name) for name, trait_labels in labels_by_trait.items()))
    inferred_traits = [trait for trait in rubric.traits if not labels_by_trait[trait.name].denominator_cell]
    if any(labels_by_trait[trait.name].labeled_essay_count <= MAX_SMALL_SAMPLE_SIZE for trait in inferred_traits):
        scales = "; ".join(f"{trait.name} {trait.scale}" for trait in inferred_traits)
        notes.append(
            Message(
                t"Warning: the scales were guessed from very few marks ({scales}), and no essay can score outside "
                t"them. If yours are wider, train again with {Parameter('scale')} (such as 1-5) or "
                t"{Parameter('rubric')}."
            )
        )
    elif inferred_traits:
        notes.append(
            Message(
                t"The scales run from the lowest mark found to the highest. A small class rarely uses the lowest mark, "
                t"so if yours are wider, set them with {Parameter('scale')} (such as 1-5) or {Parameter('rubric')}."
            )
        )
    return rubric


def _combine_raters(
    rubric: Rubric, values: NDArray[np.float64], row_locations: Sequence[str]
) -> tuple[NDArray[np.float64], NDArray[np.float64], NDArray[np.float64]]:
    """Return `labels`, `targets` and `raters`, with validated totals, from `values` of shape (3, essays, traits)."""
    resolved, first_rater, second_rater = values
    single_rater = np.where(np.isnan(first_rater), second_rater, first_rater)
    rater_sum = first_rater + second_rater
    rater_mean = np.where(np.isnan(rater_sum), single_rater, rater_sum / 2)
    labels = _fill_totals(rubric, np.where(np.isnan(resolved), single_rater, resolved))
    targets = _fill_totals(rubric, np.where(np.isnan(resolved), rater_mean, resolved))
    raters = _fill_totals(rubric, values[1:])
    # A total in the table may be the sum of either the first rater's labels or the raters' means.
    _validate_totals(rubric, row_locations, resolved, np.where(np.isclose(resolved, targets), targets, labels))
    for actual, expected in zip(values[1:], raters, strict=True):
        _validate_totals(rubric, row_locations, actual, expected)
    return labels, targets, raters


def _fill_totals(rubric: Rubric, labels: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return a copy of `labels`, shape (..., traits), with the total recomputed wherever no part is missing."""
    labels = labels.copy()
    if rubric.total is not None:
        index = rubric.names.index(rubric.total.trait)
        sums = sum(weight * labels[..., rubric.names.index(name)] for name, weight in rubric.total.weights.items())
        labels[..., index] = np.where(np.isnan(sums), labels[..., index], np.round(sums, 9))
    return labels


def _validate_totals(
    rubric: Rubric, row_locations: Sequence[str], actual: NDArray[np.float64], expected: NDArray[np.float64]
) -> None:
    """Raise `InputError` at the first difference between two arrays of shape (essays, traits), ignoring NaN."""
    for row, index in np.argwhere(np.abs(actual - expected) > 1e-6).tolist():
        raise InputError(
            f"{row_locations[row]}: {rubric.names[index]!r} is {actual[row, index]:g}, "
            f"but its parts add up to {expected[row, index]:g}."
        )
