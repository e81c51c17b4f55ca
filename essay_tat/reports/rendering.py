"""Render Jinja templates. Every value is escaped, so user text is never interpreted as HTML."""

from collections.abc import Iterable

from jinja2 import Environment, PackageLoader, StrictUndefined

from configuration_tat import Trait
from essay_tat.feedback_records import ELEMENT_DESCRIPTIONS, ERROR_TYPE_NAMES
from essay_tat.formatting import format_count, format_trait_name

MAX_LETTER_GRADE_CHARACTERS = 2  # as in "B+"


def get_letter_grade(trait: Trait, score: float) -> str | None:
    """Return the level name of `score` if every score of `trait` has a letter grade, and otherwise None."""
    has_letter_grades = len(trait.levels) > trait.step_count and all(
        len(name) <= MAX_LETTER_GRADE_CHARACTERS for name in trait.levels
    )
    return trait.get_level_label(score) if has_letter_grades else None


def replace_trait_names(text: str, trait_names: Iterable[str]) -> str:
    """Return `text` with `format_trait_name` applied to each of `trait_names` that occurs in it."""
    for name in sorted(trait_names, key=len, reverse=True):  # one name may contain another
        text = text.replace(name, format_trait_name(name))
    return text


ENVIRONMENT = Environment(
    loader=PackageLoader("essay_tat.reports"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
ENVIRONMENT.globals.update(
    format_count=format_count,
    get_letter_grade=get_letter_grade,
    error_type_names=ERROR_TYPE_NAMES,
    element_descriptions=ELEMENT_DESCRIPTIONS,
)
ENVIRONMENT.filters.update(format_trait_name=format_trait_name, replace_trait_names=replace_trait_names)


def render_template(template: str, **context: object) -> str:
    """Render a template. One that extends base.html is a self-contained page that makes no network request.

    Args:
        template: A file name in `templates/`.
        **context: The template's variables.

    Returns:
        The HTML.
    """
    return ENVIRONMENT.get_template(template).render(context)
