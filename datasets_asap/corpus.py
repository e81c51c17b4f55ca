"""The eight ASAP-AES prompts: their rubrics, label resolution, and the parser for Kaggle's file."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import ftfy
import numpy as np

from configuration_tat import Rubric, Total, Trait
from data_tat.errors import InputError
from data_tat.labels import LabeledEssays, compute_fingerprint
from data_tat.tables.loading import Row, Table, open_table
from data_tat.trait_vocabulary import guess_kind
from datasets_asap import plus_plus
from datasets_asap.cells import get_cell, parse_label

HOMEPAGE = "https://www.kaggle.com/c/asap-aes/data"
TERMS = (
    "The essays and their marks are from The Hewlett Foundation's ASAP corpus (kaggle.com/c/asap-aes), marked by its "
    "raters. The corpus has its own terms, and may not be redistributed."
)


@dataclass(frozen=True)
class Prompt:
    """The definition of one ASAP prompt.

    Attributes:
        description: The grade and the topic.
        rubric: `holistic`, followed by any traits. It has a total only if ASAP's own raters labeled the traits.
        is_rater_sum: Whether a label is the sum of two raters' labels. Otherwise it is on a single rater's scale.
        terms: The credit and terms of use for the essays and labels.
    """

    description: str
    rubric: Rubric
    is_rater_sum: bool = False
    terms: str = TERMS

    @property
    def rated_trait_names(self) -> list[str]:
        """The names of the leading traits of `rubric` that have per-rater labels. ASAP++'s traits have none."""
        return list(self.rubric.names) if self.rubric.total else ["holistic"]


def _build_holistic_rubric(min_label: int, max_label: int) -> Rubric:
    return Rubric((Trait("holistic", min_label, max_label),))


def _build_trait_rubric(weights: dict[str, int], min_label: int, max_label: int) -> Rubric:
    """Build a rubric of `holistic` as the weighted total, followed by the traits of `weights` in the file's order."""
    weight_sum = sum(weights.values())
    traits = [Trait(name, min_label, max_label, kind=guess_kind(name)) for name in weights]
    total = Total("holistic", {name: weight for name, weight in weights.items() if weight})
    return Rubric((Trait("holistic", weight_sum * min_label, weight_sum * max_label), *traits), total)


PROMPTS = {
    1: Prompt(
        "grade 8 persuasive letters about computers (ASAP prompt 1)", _build_holistic_rubric(2, 12), is_rater_sum=True
    ),
    2: Prompt("grade 10 persuasive essays about library censorship (ASAP prompt 2)", _build_holistic_rubric(1, 6)),
    3: Prompt("grade 10 responses to a cyclist's essay (ASAP prompt 3)", _build_holistic_rubric(0, 3)),
    4: Prompt("grade 10 responses to a story about a hibiscus (ASAP prompt 4)", _build_holistic_rubric(0, 3)),
    5: Prompt("grade 8 responses to a memoir about home (ASAP prompt 5)", _build_holistic_rubric(0, 4)),
    6: Prompt("grade 10 responses to an article about airships (ASAP prompt 6)", _build_holistic_rubric(0, 4)),
    7: Prompt(
        "grade 7 stories about patience (ASAP prompt 7)",
        _build_trait_rubric({"ideas": 1, "organization": 1, "style": 1, "conventions": 1}, min_label=0, max_label=6),
        is_rater_sum=True,
    ),
    8: Prompt(
        "grade 10 stories about laughter (ASAP prompt 8)",
        _build_trait_rubric(
            {"ideas": 1, "organization": 1, "voice": 0, "word_choice": 0, "sentence_fluency": 1, "conventions": 2},
            min_label=2,
            max_label=12,
        ),
        is_rater_sum=True,
    ),
}


@dataclass(frozen=True)
class AsapEssay:
    """One row of the ASAP file.

    Attributes:
        id: The `essay_id`.
        text: The text, after `clean_transcription`.
        labels: The resolved labels, in the rubric's order. A label that ASAP++ lacks or contradicts is NaN.
        raters: Each of three raters' labels for `Prompt.rated_trait_names`, on a single rater's scale. The third is
            usually None.
    """

    id: str
    text: str
    labels: Sequence[float]
    raters: list[list[int] | None]


def get_prompt(prompt: int | str, with_plus_plus: bool = False) -> Prompt:
    """Look up a prompt.

    Args:
        prompt: The prompt's number.
        with_plus_plus: Whether to add ASAP++'s traits and terms, if it covers `prompt`.

    Returns:
        Its definition.

    Raises:
        InputError: If `prompt` is not 1 to 8.
    """
    if str(prompt) not in map(str, PROMPTS):
        raise InputError(f"ASAP has prompts 1 to 8, not {prompt!r}.")
    definition = PROMPTS[int(prompt)]
    if with_plus_plus and (trait_by_column := plus_plus.TRAITS_BY_PROMPT.get(int(prompt))):
        rubric = Rubric((*definition.rubric.traits, *trait_by_column.values()))
        return replace(definition, rubric=rubric, terms=f"{definition.terms} {plus_plus.TERMS}")
    return definition


def require_asap_file(path: str | Path) -> Path:
    """Check that the ASAP file exists.

    Args:
        path: The file's path.

    Returns:
        `path` as a `Path`.

    Raises:
        InputError: If it is not a file. The message says where to download it.
    """
    if not Path(path).is_file():
        raise InputError(f"{path}: no such file. Download training_set_rel3.tsv from {HOMEPAGE} (a free account).")
    return Path(path)


def clean_transcription(text: str) -> str:
    """Return `text` without transcription artifacts: mojibake, and the "???" that replaces an illegible word."""
    text = ftfy.fix_encoding(text.replace("_x009D_", "\x9d").replace("_x009d_", "\x9d"))
    return re.sub(r" *\?{3,} *", " ", text).strip()


def read_essays(path: str | Path, prompt: int | str) -> list[AsapEssay]:
    """Read every row of one prompt, with ASAP's own labels.

    Args:
        path: Kaggle's training_set_rel3, as .tsv or .xlsx.
        prompt: The ASAP prompt, 1 to 8.

    Returns:
        The essays, in file order.

    Raises:
        InputError: If `prompt` is unsupported, or the file is missing, has no essays for it or has an invalid label.
    """
    prompt_spec = get_prompt(prompt)
    table = open_table(require_asap_file(path), ["essay_id", "essay_set", "essay"])
    prompt_column = table.require_column("essay_set")
    essays = [_parse_essay(table, row, prompt_spec) for row in table if row.cells[prompt_column].strip() == str(prompt)]
    if not essays:
        raise InputError(f"{path}: has no essays for prompt {prompt}. Use training_set_rel3 from {HOMEPAGE}.")
    return essays


def _parse_essay(table: Table, row: Row, prompt: Prompt) -> AsapEssay:
    holistic = prompt.rubric["holistic"]
    holistic_label = parse_label(table, row, "domain1_score", holistic.min, holistic.max)
    first, second = (_parse_rater_labels(table, row, prompt, rater_number) for rater_number in (1, 2))
    has_third_rater = prompt.rubric.total and get_cell(table, row, "rater3_trait1")
    third = _parse_rater_labels(table, row, prompt, 3) if has_third_rater else None
    if not prompt.is_rater_sum:
        labels = [holistic_label]  # an adjudicated label may differ from both raters', so it cannot be recomputed
    elif third:
        labels = [2 * label for label in third]
    else:
        labels = [a + b for a, b in zip(first, second, strict=True)]
    if holistic_label != labels[0]:
        raise InputError(
            f"{table.name}, row {row.number}: domain1_score is {holistic_label}, but the raters give {labels[0]}."
        )
    text = clean_transcription(get_cell(table, row, "essay"))
    return AsapEssay(get_cell(table, row, "essay_id"), text, labels, [first, second, third])


def _parse_rater_labels(table: Table, row: Row, prompt: Prompt, rater_number: int) -> list[int]:
    """Return one rater's labels for `prompt.rated_trait_names`."""

    def parse_rater_label(column_suffix: str, trait: Trait) -> int:
        divisor = 2 if prompt.is_rater_sum else 1
        return parse_label(table, row, f"rater{rater_number}_{column_suffix}", trait.min / divisor, trait.max / divisor)

    holistic, *traits = prompt.rubric.traits
    if (total := prompt.rubric.total) is None:
        return [parse_rater_label("domain1", holistic)]
    labels = {trait.name: parse_rater_label(f"trait{number}", trait) for number, trait in enumerate(traits, 1)}
    return [int(sum(weight * labels[name] for name, weight in total.weights.items())), *labels.values()]


def read_prompt(
    path: str | Path, prompt: int | str, asap_plus_plus: str | Path | None = None
) -> tuple[Prompt, list[AsapEssay], list[str]]:
    """Read one prompt's essays, join ASAP++'s labels to them, and drop the copies in prompts 1 to 6.

    Args:
        path: Kaggle's training_set_rel3, as .tsv or .xlsx.
        prompt: The ASAP prompt, 1 to 8.
        asap_plus_plus: The directory of ASAP++'s files, for prompts 1 to 6. None reads only ASAP's own labels.

    Returns:
        The prompt's definition, its essays in file order, and notes for the user. The notes hold no id or path.

    Raises:
        InputError: If a file is missing or invalid, there is no such prompt, or ASAP++ does not cover it.
    """
    definition = get_prompt(prompt, with_plus_plus=asap_plus_plus is not None)
    trait_path = None if asap_plus_plus is None else plus_plus.require_trait_file(asap_plus_plus, prompt)
    all_essays = read_essays(path, prompt)
    # The published folds separate copies in prompts 3 and 4, which would put a test essay in the training set.
    essays = all_essays if definition.rubric.total else _drop_copies(all_essays)
    notes = []
    if copy_count := len(all_essays) - len(essays):
        notes.append(f"Left out {copy_count:,} of prompt {prompt}'s {len(all_essays):,} essays, as copies of others.")
    if trait_path:
        essay_ids = {essay.id for essay in all_essays}
        labels_by_id = plus_plus.read_trait_labels(trait_path, int(prompt), essay_ids)
        missing_labels = [np.nan] * (len(definition.rubric.traits) - 1)
        essays = [
            replace(essay, labels=[*essay.labels, *(labels_by_id.get(essay.id) or missing_labels)]) for essay in essays
        ]
        if missing_count := sum(essay.id not in labels_by_id for essay in essays):
            notes.append(f"ASAP++ lacks {missing_count:,} of the {len(essays):,} essays. Their traits are missing.")
        if conflict_count := sum(labels_by_id.get(essay.id, []) is None for essay in essays):
            notes.append(
                f"ASAP++ has conflicting rows for {conflict_count:,} of the {len(essays):,} essays. "
                "Their traits are missing."
            )
        if extra_count := len(labels_by_id.keys() - essay_ids):
            notes.append(
                f"Ignored {extra_count:,} of ASAP++'s {len(labels_by_id):,} ids, which are not in prompt {prompt}."
            )
    return definition, essays, notes


def _drop_copies(essays: list[AsapEssay]) -> list[AsapEssay]:
    """Keep the first essay with each fingerprint."""
    essay_by_fingerprint: dict[str, AsapEssay] = {}
    for essay in essays:
        essay_by_fingerprint.setdefault(compute_fingerprint(essay.text), essay)
    return list(essay_by_fingerprint.values())


def read_labeled_essays(path: str | Path, prompt: int | str, asap_plus_plus: str | Path | None = None) -> LabeledEssays:
    """Read one prompt for training or evaluation.

    Args:
        path: Kaggle's training_set_rel3, as .tsv or .xlsx.
        prompt: The ASAP prompt, 1 to 8.
        asap_plus_plus: The directory of ASAP++'s files, for prompts 1 to 6. None reads only ASAP's own labels.

    Returns:
        The essays and notes of `read_prompt`, converted by `to_labeled_essays`.

    Raises:
        InputError: As for `read_prompt`.
    """
    definition, essays, notes = read_prompt(path, prompt, asap_plus_plus)
    return replace(to_labeled_essays(essays, definition), notes=notes)


def to_labeled_essays(essays: list[AsapEssay], prompt: Prompt) -> LabeledEssays:
    """Convert parsed ASAP rows to arrays.

    Args:
        essays: The essays of one prompt.
        prompt: That prompt's definition.

    Returns:
        The labeled essays. `raters` holds the first two raters' labels, doubled if a resolved label is their sum, and
        NaN for ASAP++'s traits.
    """
    labels = np.array([essay.labels for essay in essays], dtype=float)
    rater_labels = np.array([essay.raters[:2] for essay in essays], dtype=float).swapaxes(0, 1)
    raters = np.full((2, *labels.shape), np.nan)
    raters[..., : len(prompt.rated_trait_names)] = 2 * rater_labels if prompt.is_rater_sum else rater_labels
    ids, texts = [essay.id for essay in essays], [essay.text for essay in essays]
    return LabeledEssays(
        prompt.rubric, ids, texts, labels, labels, raters, description=prompt.description, terms=prompt.terms
    )
