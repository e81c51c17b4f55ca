"""Read a rubric file."""

import unicodedata
from collections.abc import Mapping
from pathlib import Path

import yaml

from configuration_tat import ConfigError, Rubric, Total, Trait, build_from_settings
from data_tat.encoding import decode_bytes
from data_tat.errors import InputError
from data_tat.tables.cells import is_number, parse_number
from data_tat.trait_vocabulary import guess_kind

LEVEL_VALUE_KEYS = ("value", "mark", "score")


def read_rubric(path: str | Path) -> Rubric:
    """Read a rubric file.

    Args:
        path: A YAML or JSON file with `traits`, and optionally `total` and `format_version`.

    Returns:
        The rubric. A trait without a `kind` gets one from `guess_kind`.

    Raises:
        InputError: If the file cannot be read or parsed, or does not define a valid rubric.
    """
    try:
        settings = yaml.safe_load(unicodedata.normalize("NFC", decode_bytes(Path(path).read_bytes())).expandtabs(2))
    except OSError as error:
        raise InputError(f"{path}: cannot read the rubric ({error.strerror}).") from error
    except yaml.YAMLError as error:
        raise InputError(f"{path}: not valid YAML or JSON ({' '.join(str(error).split())}).") from error
    try:
        return _build_rubric(settings)
    except ConfigError as error:
        raise InputError(f"{path}: {error}") from error


def _build_rubric(settings: object) -> Rubric:
    if not isinstance(settings, Mapping) or not isinstance(settings.get("traits"), list):
        raise ConfigError("A rubric needs `traits`: a list, each with a name, min and max.")
    if unknown_keys := [key for key in settings if key not in ("format_version", "traits", "total")]:
        raise ConfigError(f"Unknown setting {unknown_keys[0]!r}; a rubric has traits, total and format_version.")
    if (version := settings.get("format_version", 1)) != 1:
        raise ConfigError(f"The rubric has format {version!r}, and this release reads format 1. Upgrade essay-tat.")
    traits = []
    for entry in settings["traits"]:
        if not isinstance(entry, Mapping) or "name" not in entry:
            raise ConfigError(f"Each trait needs a name, min and max, got {entry!r}.")
        entry = {"kind": guess_kind(str(entry["name"])), **entry}
        entry |= {key: _coerce_number(entry[key]) for key in ("min", "max", "step") if key in entry}
        if isinstance(entry["kind"], str):
            entry["kind"] = entry["kind"].strip().lower()
        context = f"Trait {entry['name']!r}"
        entry["description"] = _parse_description(entry.get("description"), context)
        if "levels" in entry:
            entry["levels"], level_descriptions = _parse_levels(entry["levels"], context)
            if level_descriptions and entry.setdefault("level_descriptions", level_descriptions) != level_descriptions:
                raise ConfigError(f"{context}: describe its levels in levels or in level_descriptions, not in both.")
        traits.append(build_from_settings(Trait, entry, context))
    total = settings.get("total")
    return Rubric(tuple(traits), None if total is None else build_from_settings(Total, total, "Total"))


def _parse_levels(levels: object, context: str) -> tuple[object, dict[str, str]]:
    """Return `Trait.levels` and `Trait.level_descriptions`. `Trait` rejects `levels` of an unrecognized type."""
    if isinstance(levels, Mapping):
        entries = list(levels.items())
    elif isinstance(levels, list) and all(isinstance(settings, Mapping) for settings in levels):
        entries = [(None, settings) for settings in levels]
    else:
        return levels, {}
    values, descriptions = {}, {}
    for key, settings in entries:
        name, value, description = _parse_level(key, settings, context)
        if name in values:
            raise ConfigError(f"{context}: level {name!r} appears twice.")
        values[name] = value
        if description:
            descriptions[name] = description
    return values, descriptions


def _parse_level(key: object, settings: object, context: str) -> tuple[str, object, str]:
    """Return a level's name, value and description. `key` is None for an element of a list."""
    if not isinstance(settings, Mapping):
        settings = {"description" if isinstance(_coerce_number(settings), str) else "value": settings}
    name = settings.get("name", key)
    context = f"{context}: level {dict(settings) if name is None else name!r}"
    if unknown_keys := [setting for setting in settings if setting not in ("name", "description", *LEVEL_VALUE_KEYS)]:
        raise ConfigError(
            f"{context} has the unknown setting {unknown_keys[0]!r}; a level has name, value and description. "
            "In YAML, put quotes around a description that contains a comma or a colon."
        )
    values = [_coerce_number(settings[value_key]) for value_key in LEVEL_VALUE_KEYS if value_key in settings]
    # Without an explicit value, a level that is keyed or named by a number has that value.
    values = values or [number for number in map(_coerce_number, (key, name)) if type(number) in (int, float)][:1]
    if len(values) != 1:
        raise ConfigError(f"{context} needs exactly one value, as in {{value: 1, description: ...}}.")
    name = values[0] if name is None else name
    if isinstance(name, bool) or not isinstance(name, str | int | float):
        raise ConfigError(f'{context} must have text as its name. In YAML, put quotes around names such as "No".')
    return str(name), values[0], _parse_description(settings.get("description"), context)


def _parse_description(description: object, context: str) -> str:
    if description is not None and not isinstance(description, str):
        raise ConfigError(f"{context}: description must be text, got {description!r}. In YAML, put quotes around it.")
    return (description or "").strip()


def _coerce_number(value: object) -> object:
    """Parse the numbers that YAML loads as strings, such as "2", 0,5 and 5E-01. Return other values unchanged."""
    return parse_number(value) if isinstance(value, str) and is_number(value) else value
