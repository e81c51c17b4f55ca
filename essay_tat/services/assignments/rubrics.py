"""Rubrics from a form, a preset or a file, and their form in the database."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from configuration_tat import ConfigError, Rubric, Total, Trait
from data_tat.errors import InputError
from data_tat.rubrics import read_rubric
from data_tat.scales import LETTER_SCALE, build_trait_from_scale
from essay_tat.services.uploads import UploadedFile, stage_uploads


@dataclass(frozen=True)
class TraitForm:
    """One trait, as a form holds it.

    Attributes:
        name: The trait's name.
        scale: A range such as "1-5" or "1-5:0.5", or level names from lowest to highest such as "F,D,C,B,A".
        description: What the trait measures.
        level_descriptions: By a label from `list_levels`, what an essay at that level is like.
    """

    name: str
    scale: str = "1-5"
    description: str = ""
    level_descriptions: Mapping[str, str] = field(default_factory=dict)


def list_levels(trait: Trait) -> list[tuple[str, float]]:
    """Return the label and the value of each step of the trait's scale, lowest first."""
    values = map(trait.get_score, range(trait.step_count + 1))
    return [(trait.get_level_name(value) or f"{value:g}", value) for value in values]


def describe_rubric(rubric: Rubric) -> list[TraitForm]:
    """Return the forms from which `build_rubric`, with `rubric` as its base, builds `rubric` again."""
    return [
        TraitForm(trait.name, _format_scale(trait), trait.description, dict(trait.level_descriptions))
        for trait in rubric.traits
    ]


def build_rubric(forms: Sequence[TraitForm], base: Rubric | None = None) -> Rubric:
    """Build a rubric from a form's values.

    Args:
        forms: The traits. Blank descriptions are dropped.
        base: The rubric that the form was filled from. What a form cannot express is kept from it: an unchanged
            trait's kind and level values, and the total while its parts still add up to it.

    Raises:
        InputError: If a scale cannot be read, or a description belongs to no level.
        ConfigError: If there is no trait, or a name is blank or repeated.
    """
    base_traits = {(trait.name, _format_scale(trait)): trait for trait in (base.traits if base else ())}
    traits = []
    for form in forms:
        name, scale = form.name.strip(), form.scale.strip()
        trait = base_traits.get((name, scale)) or build_trait_from_scale(name, scale)
        descriptions = {label: text.strip() for label, text in form.level_descriptions.items() if text.strip()}
        values = dict(list_levels(trait)) | dict(trait.levels)
        if unknown_labels := [label for label in descriptions if label not in values]:
            raise InputError(f"{name!r} describes the level {unknown_labels[0]!r}, which is not on the scale {scale}.")
        levels = dict(trait.levels) | {label: values[label] for label in descriptions}
        traits.append(
            replace(trait, levels=levels, description=form.description.strip(), level_descriptions=descriptions)
        )
    with suppress(ConfigError):
        return Rubric(tuple(traits), base.total if base else None)
    return Rubric(tuple(traits))


def _format_scale(trait: Trait) -> str:
    labels = [label for label, _ in list_levels(trait)]
    if any(trait.get_level_label(value) for value in trait.levels.values()):
        return (";" if any("," in label for label in labels) else ",").join(labels)
    return f"{trait.min:g}-{trait.max:g}" + (f":{trait.step:g}" if trait.step != 1 else "")


def read_rubric_file(upload: UploadedFile) -> Rubric:
    """Read an uploaded YAML or JSON rubric.

    Raises:
        InputError: If it does not define a valid rubric.
    """
    with stage_uploads([upload]) as uploads:
        return read_rubric(uploads.files[0])


def select_traits(rubric: Rubric, names: Sequence[str]) -> Rubric:
    """Return the traits of `rubric` that are in `names`, with its total if they include it and all of its parts."""
    keeps_total = rubric.total and {rubric.total.trait, *rubric.total.weights} <= set(names)
    return Rubric(tuple(trait for trait in rubric.traits if trait.name in names), rubric.total if keeps_total else None)


def encode_rubric(rubric: Rubric) -> dict[str, Any]:
    """Return `rubric` as JSON values, in the layout of a rubric file."""
    return {"traits": [vars(trait) for trait in rubric.traits], "total": rubric.total and vars(rubric.total)}


def decode_rubric(values: Mapping[str, Any]) -> Rubric:
    """Return the rubric whose `encode_rubric` is `values`."""
    return Rubric(tuple(Trait(**trait) for trait in values["traits"]), values["total"] and Total(**values["total"]))


def _build_preset(traits: Mapping[str, Sequence[str]]) -> Rubric:
    """Build a rubric from each trait's description, followed by those of its levels from 1 up."""
    return build_rubric(
        [
            TraitForm(name, f"1-{len(levels)}", description, {str(value): text for value, text in enumerate(levels, 1)})
            for name, (description, *levels) in traits.items()
        ]
    )


_STYLE = (
    "Word choice and sentence variety.",
    "Words are vague, and sentences are hard to follow.",
    "Words are plain, and most sentences follow one pattern.",
    "Words are accurate, and sentences vary in length and opening.",
    "Words are precise, and sentences are shaped to suit the meaning.",
)
_CONVENTIONS = (
    "Spelling, grammar and punctuation.",
    "Errors often hide the meaning.",
    "Errors slow the reader down, but the meaning comes through.",
    "There are a few errors, and none gets in the way.",
    "There are almost no errors, even in long sentences.",
)
RUBRIC_PRESETS = {
    "One mark, 1 to 6": build_rubric([TraitForm("Overall", "1-6", "The essay as a whole.")]),
    "One letter grade": build_rubric([TraitForm("Overall", LETTER_SCALE, "The essay as a whole.")]),
    "Argument, four traits": _build_preset(
        {
            "Ideas": (
                "The position, and the reasons and evidence for it.",
                "The position is unclear or has no support.",
                "There is a position, with reasons that are only listed.",
                "A clear position rests on reasons, each with evidence.",
                "The evidence is explained, and the other side is answered.",
            ),
            "Organization": (
                "The order of the points, and the links between them.",
                "The points come in no clear order.",
                "Related points are grouped, but the groups are not linked.",
                "An introduction, linked paragraphs and a conclusion guide the reader.",
                "Each paragraph builds on the one before it.",
            ),
            "Style": _STYLE,
            "Conventions": _CONVENTIONS,
        }
    ),
    "Story, four traits": _build_preset(
        {
            "Ideas": (
                "The events, the people and the details.",
                "It is hard to tell what happens.",
                "The events are told with few details.",
                "Details bring the main event and the people to life.",
                "Well-chosen details show why the events matter.",
            ),
            "Organization": (
                "The order and the pace of the events.",
                "The events come in no clear order.",
                "The events are in order, but the story starts or stops abruptly.",
                "The beginning, the middle and the end follow smoothly.",
                "The pace leads to a turning point and a fitting end.",
            ),
            "Style": _STYLE,
            "Conventions": _CONVENTIONS,
        }
    ),
    "Five traits, 1 to 6": build_rubric(
        [
            TraitForm("Ideas", "1-6", "A clear main idea, developed with details."),
            TraitForm("Organization", "1-6", "An order that the reader can follow."),
            TraitForm("Word choice", "1-6", "Precise and varied words."),
            TraitForm("Sentence fluency", "1-6", "Sentences that are varied and easy to read aloud."),
            TraitForm("Conventions", "1-6", _CONVENTIONS[0]),
        ]
    ),
}
DEFAULT_RUBRIC = RUBRIC_PRESETS["One mark, 1 to 6"]
