"""Load labeled essays from an ASAP prompt or from a user's table."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from configuration_tat import Rubric
from data_tat.errors import InputError, Parameter
from data_tat.labels import LabeledEssays, read_labels
from data_tat.rubrics import read_rubric
from datasets_asap.corpus import read_labeled_essays
from datasets_asap.plus_plus import require_trait_file
from essays_tat import get_essay_error


def load_marks(
    data: Any,
    *,
    prompt: int | None = None,
    asap_plus_plus: str | Path | None = None,
    traits: str | Sequence[str] | None = None,
    rubric: Rubric | str | Path | None = None,
    scale: str | None = None,
    groups: str | Sequence[str] = (),
    prompt_column: str | None = None,
    template: str | Path | None = None,
    **reader_options: Any,
) -> LabeledEssays:
    """Load essays and their labels. Exactly one of `prompt`, `traits` and `rubric` is required.

    Args:
        data: A table's path, or a `datasets.Dataset`. With `prompt`, the path of ASAP's training_set_rel3.
        prompt: The ASAP prompt, 1 to 8. Prompts 1 to 6 have only `holistic`, unless `asap_plus_plus` is given.
        asap_plus_plus: The directory of ASAP++'s files, which add traits to prompts 1 to 6.
        traits: The name of one label column, or a sequence of names.
        rubric: A `Rubric`, or the path of a YAML or JSON rubric file.
        scale: The scale of every trait in `traits`, such as "1-5", "1-5:0.5", or level names from lowest to highest
            such as "F,D,C,B,A". None infers each from the labels.
        groups: The name of one column, or a sequence of names. Essays that share a value stay together in a split.
        prompt_column: The column of each essay's prompt, which makes every QWK a within-prompt figure. None detects a
            column with a name such as "prompt" or "essay_set", and "" turns detection off.
        template: The handout to remove from each essay, or None to remove the paragraphs that most essays share.
        **reader_options: `text_column`, `id_column` and `allow_files`, as for `data_tat.essays.read_essays`.

    Returns:
        The rows that have a usable essay and at least one label. The other usable essays of a table are its
        `unlabeled_texts`, and its `notes` say what was read and excluded.

    Raises:
        InputError: If the arguments conflict, or the table, the rubric or a label is invalid.
    """
    if asap_plus_plus is not None:
        require_trait_file(asap_plus_plus, prompt)
    if sum(argument is not None for argument in (prompt, traits, rubric)) != 1:
        raise InputError(
            t"Specify the marks with exactly one of {Parameter('prompt')}, {Parameter('traits')} and "
            t"{Parameter('rubric')}."
        )
    if scale is not None and traits is None:
        raise InputError(
            t"{Parameter('scale')} applies only to {Parameter('traits')}. A prompt or a rubric has its own scales."
        )
    if prompt is not None:
        if groups or prompt_column or template or any(reader_options.get(key) for key in ("text_column", "id_column")):
            raise InputError(
                t"{Parameter('prompt')} reads ASAP's own columns, so it cannot be combined with {Parameter('groups')}, "
                t"{Parameter('text_column')}, {Parameter('id_column')}, {Parameter('prompt_column')} or "
                t"{Parameter('template')}."
            )
        return read_labeled_essays(data, prompt, asap_plus_plus)
    if isinstance(rubric, str | Path):
        rubric = read_rubric(rubric)
    return read_labels(
        data,
        rubric or traits or [],
        get_essay_error,
        scale,
        groups,
        prompt_column=prompt_column,
        template=template,
        keep_unlabeled=True,
        **reader_options,
    )
