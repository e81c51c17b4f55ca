"""ASAP++, which adds trait labels to ASAP's prompts 1 to 6: its traits, its terms, and the parser for its files."""

from collections.abc import Set
from pathlib import Path

from configuration_tat import Trait
from data_tat.errors import InputError, Parameter
from data_tat.tables.loading import open_table
from datasets_asap.cells import get_cell, parse_label

HOMEPAGE = "https://lwsam.github.io/ASAP++/lrec2018.html"
TERMS = (
    "The marks other than holistic are from ASAP++ (Mathias and Bhattacharyya 2018, lwsam.github.io/ASAP++), marked by "
    "its annotators. ASAP++ is for non-commercial research use, under a Creative Commons Attribution-ShareAlike "
    "licence."
)

# Each maps a column to its trait's name and kind. "Content" takes the name that prompts 7 and 8 have for that trait.
_PERSUASIVE_COLUMNS = {
    "Content": ("ideas", "content"),
    "Organization": ("organization", "structure"),
    "Word Choice": ("word_choice", None),
    "Sentence Fluency": ("sentence_fluency", None),
    "Conventions": ("conventions", "mechanics"),
}
_SOURCE_BASED_COLUMNS = {
    "Content": ("ideas", "content"),
    "Prompt Adherence": ("prompt_adherence", "content"),
    "Language": ("language", "mechanics"),
    "Narrativity": ("narrativity", "structure"),
}

# Prompt number -> column -> trait.
TRAITS_BY_PROMPT = {
    prompt: {column: Trait(name, min_label, max_label, kind=kind) for column, (name, kind) in columns.items()}
    for prompts, columns, min_label, max_label in (
        ((1, 2), _PERSUASIVE_COLUMNS, 1, 6),
        ((3, 4), _SOURCE_BASED_COLUMNS, 0, 3),
        ((5, 6), _SOURCE_BASED_COLUMNS, 0, 4),
    )
    for prompt in prompts
}


def require_trait_file(directory: str | Path, prompt: int | str | None) -> Path:
    """Locate one prompt's ASAP++ file.

    Args:
        directory: The directory of `Prompt-1.csv` to `Prompt-6.csv`. Only the file of `prompt` has to exist.
        prompt: The ASAP prompt, or None if the caller was given none.

    Returns:
        The file's path.

    Raises:
        InputError: If ASAP++ does not cover `prompt`, or the directory or the file is missing.
    """
    if prompt is None:
        raise InputError(t"{Parameter('asap_plus_plus')} needs {Parameter('prompt')}, from 1 to 6.")
    if str(prompt) not in map(str, TRAITS_BY_PROMPT):
        raise InputError(
            t"{Parameter('asap_plus_plus')} covers prompts 1 to 6, not {prompt!r}. "
            t"Leave it out for prompts 7 and 8, whose traits are in ASAP's own file."
        )
    path = Path(directory, f"Prompt-{prompt}.csv")
    if not path.is_file():
        reason = f"has no {path.name}" if path.parent.is_dir() else "is not a folder"
        raise InputError(
            t"{directory} {reason}. Download {path.name} from {HOMEPAGE}, and give its folder as "
            t"{Parameter('asap_plus_plus')}."
        )
    return path


def read_trait_labels(path: Path, prompt: int, essay_ids: Set[str]) -> dict[str, list[int] | None]:
    """Read one prompt's ASAP++ file.

    Args:
        path: The file, from `require_trait_file`.
        prompt: The ASAP prompt, 1 to 6.
        essay_ids: The ids of that prompt's essays.

    Returns:
        Each row's labels by essay id, in the order of `TRAITS_BY_PROMPT[prompt]`. Ids outside `essay_ids` are included.
        An id whose rows conflict maps to None. Prompt 2 has one, and nothing in the file says which row is right.

    Raises:
        InputError: If a column is missing, a label is off its scale, or no id is in `essay_ids`.
    """
    trait_by_column = TRAITS_BY_PROMPT[prompt]
    table = open_table(path, list(trait_by_column))
    id_column = table.get_column("EssayID") or table.require_column("Essay ID")  # only prompt 1 has the first spelling
    if essay_ids.isdisjoint(get_cell(table, row, id_column) for row in table):
        raise InputError(f"{path}: lists none of prompt {prompt}'s essays. Download it again from {HOMEPAGE}.")
    labels_by_id: dict[str, list[int] | None] = {}
    for row in table:
        essay_id = get_cell(table, row, id_column)
        labels = [parse_label(table, row, column, trait.min, trait.max) for column, trait in trait_by_column.items()]
        if labels_by_id.setdefault(essay_id, labels) != labels:
            labels_by_id[essay_id] = None
    return labels_by_id
