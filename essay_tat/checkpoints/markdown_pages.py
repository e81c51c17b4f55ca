"""Render Markdown pages for the Hub. Every template value is escaped, so user text is never parsed as markup."""

import json
import re
from pathlib import Path

import yaml
from huggingface_hub import CardData
from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

# Markup characters, and the characters that trigger an automatic link. An underscore inside a word is not markup.
MARKUP_PATTERN = re.compile(r"[\\`*\[\]<>|~&$#@{}]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.", re.IGNORECASE)


def _escape_markdown(value: object) -> str:
    """Return `value` as one line of literal text, which is safe anywhere except at the start of a line."""
    if isinstance(value, Markup):
        return value
    text = "".join(character if character.isprintable() else " " for character in str(value))
    return MARKUP_PATTERN.sub(r"\\\g<0>", text)


def _format_python_literal(text: str) -> Markup:
    """Return `text` as a Python string literal, for a code block."""
    return Markup(json.dumps(text) if text.isascii() else repr(text))


JINJA_ENVIRONMENT = Environment(
    finalize=_escape_markdown,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
JINJA_ENVIRONMENT.filters["python_literal"] = _format_python_literal


def render_markdown_page(template_path: Path, metadata: CardData, **context: object) -> str:
    """Render a Markdown page with a YAML header.

    Args:
        template_path: The Jinja template of the page's body.
        metadata: The header's fields. Those that are None are omitted.
        **context: The template's variables.

    Returns:
        The page's text.
    """
    # Unlike `CardData.to_yaml`, this escapes Unicode line separators and never emits a Python object tag.
    header = yaml.safe_dump(metadata.to_dict(), sort_keys=False, width=120)
    body = JINJA_ENVIRONMENT.from_string(template_path.read_text("utf-8")).render(context)
    return f"---\n{header}---\n\n{body}"
