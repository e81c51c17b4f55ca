"""Convert between the fields of the rubric form and a `Rubric`."""

from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count, takewhile

from starlette.datastructures import FormData, UploadFile

from configuration_tat import ConfigError, Rubric
from data_tat.errors import InputError
from essay_tat.app.parameters import get_text, read_upload
from essay_tat.services.assignments.rubrics import (
    RUBRIC_PRESETS,
    TraitForm,
    build_rubric,
    describe_rubric,
    list_levels,
    read_rubric_file,
)
from essay_tat.services.assignments.service import AssignmentService

MAX_DESCRIBED_LEVELS = 15  # a longer scale has fields only for the levels that already have a description


@dataclass(frozen=True)
class TraitRow:
    """One trait in the form.

    Attributes:
        form: Its fields.
        original_name: Its name when the form was filled from a rubric, or "" if the teacher added it.
    """

    form: TraitForm
    original_name: str = ""

    def list_level_names(self) -> list[str]:
        """Return the levels that get a description field."""
        with suppress(InputError, ConfigError):  # saving the form reports an invalid scale
            (trait,) = build_rubric([TraitForm("Trait", self.form.scale)]).traits
            if trait.step_count < MAX_DESCRIBED_LEVELS:
                return [name for name, _ in list_levels(trait)]
        return list(self.form.level_descriptions)


def build_rows(rubric: Rubric) -> list[TraitRow]:
    """Return the rows that show `rubric`."""
    return [TraitRow(form, form.name) for form in describe_rubric(rubric)]


def parse_rows(fields: FormData) -> list[TraitRow]:
    """Read the fields named `trait-INDEX-...`. Descriptions of levels that the scale no longer has are dropped."""
    rows = []
    for prefix in takewhile(lambda prefix: f"{prefix}name" in fields, (f"trait-{index}-" for index in count())):
        level_prefix = f"{prefix}level-"
        descriptions = {
            key.removeprefix(level_prefix): text
            for key in fields
            if key.startswith(level_prefix) and (text := get_text(fields, key))
        }
        name, scale, description = (get_text(fields, prefix + key) for key in ("name", "scale", "description"))
        row = TraitRow(TraitForm(name, scale, description, descriptions), get_text(fields, f"{prefix}original"))
        descriptions = {level: descriptions[level] for level in row.list_level_names() if level in descriptions}
        rows.append(replace(row, form=replace(row.form, level_descriptions=descriptions)))
    return rows


def load_source_rubric(service: AssignmentService, fields: FormData) -> Rubric:
    """Return the rubric that the form started from, which supplies what the form does not show, such as a total.

    Args:
        service: The service.
        fields: The form. Its `rubric_file` takes precedence over its `source`, a preset's name or an assignment's id.

    Raises:
        InputError: If the file is invalid, or the assignment does not exist.
    """
    if isinstance(upload := fields.get("rubric_file"), UploadFile) and (file := read_upload(upload)):
        return read_rubric_file(file)
    source = get_text(fields, "source")
    return RUBRIC_PRESETS[source] if source in RUBRIC_PRESETS else service.get_info(source).rubric
