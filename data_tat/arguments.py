"""Normalize arguments that accept either one value or several."""

from collections.abc import Iterable


def to_name_list(names: str | Iterable[str]) -> list[str]:
    """Return column or trait names as a list.

    Args:
        names: One name, or an iterable of names. A string is one name: it is never split, even at commas.

    Returns:
        A new list of the names, in their original order.
    """
    return [names] if isinstance(names, str) else list(names)
