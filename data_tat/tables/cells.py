"""Convert cell values and column names to text, and parse text as numbers."""

import datetime
import json
import math
import re
import unicodedata
from collections.abc import Iterable
from decimal import ROUND_HALF_UP, Decimal, localcontext

from data_tat.encoding import decode_bytes

_NUMBER_PATTERN = re.compile(r"[+-]?([0-9]+([.,][0-9]*)?|[.,][0-9]+)([eE][+-]?[0-9]+)?")
_NUMERIC_CHARACTERS_TO_ASCII = str.maketrans("０１２３４５６７８９．，＋－−", "0123456789.,+--")
_SURROGATE_PATTERN = re.compile("[\ud800-\udfff]")
_FORMAT_LITERAL_PATTERN = re.compile(r'"[^"]*"|[\\_*].|\[[^]]*]')  # quoted text, escapes, padding and colors

type TypedValue = float | datetime.date | datetime.time | datetime.timedelta


class TypedCell(str):
    """The text of a workbook cell that is not text, with what an XLSX gradebook needs to write the cell again.

    Attributes:
        value: The number, boolean, date, time or duration.
        number_format: The Excel number format, such as "0.0%".
    """

    __slots__ = ("number_format", "value")

    value: TypedValue
    number_format: str


def parse_number(text: str) -> float:
    """Parse a finite number.

    Args:
        text: A number with a decimal point or a decimal comma. Full-width digits and U+2212 (minus) are accepted.

    Returns:
        The number.

    Raises:
        ValueError: If `text` is anything else, including "nan", "inf" and a fraction.
    """
    ascii_text = text.strip().translate(_NUMERIC_CHARACTERS_TO_ASCII)
    if not _NUMBER_PATTERN.fullmatch(ascii_text) or math.isinf(number := float(ascii_text.replace(",", "."))):
        raise ValueError(f"{text!r} is not a number")
    return number


def is_number(text: str) -> bool:
    """Return whether `text` is a number in ASCII digits, with a decimal point or a decimal comma."""
    return bool(_NUMBER_PATTERN.fullmatch(text.strip()))


def has_min_words(text: str, count: int) -> bool:
    """Return whether `text` has at least `count` whitespace-separated words."""
    return len(text.split(maxsplit=count)) >= count


def format_cell(value: object) -> str:
    """Format a stored value as the text that a user would type into a spreadsheet.

    Args:
        value: A value from any table format.

    Returns:
        The text. None and NaN give "", 4.0 gives "4", and a list or a dict gives JSON.
    """
    match value:
        case None:
            return ""
        case str():
            return _SURROGATE_PATTERN.sub("\ufffd", value)  # JSON allows lone surrogates, which UTF-8 cannot encode
        case bytes():
            return decode_bytes(value)
        case bool():
            return str(value).upper()
        case float():
            return "" if math.isnan(value) else repr(value).removesuffix(".0")
        case datetime.datetime():
            return value.isoformat(" ").removesuffix(" 00:00:00")
        case list() | dict():
            return format_cell(json.dumps(value, ensure_ascii=False, default=str))
    return str(value)


def format_workbook_cell(value: TypedValue | str | None, number_format: str) -> str:
    """Format a workbook's cell as text.

    Args:
        value: The stored value.
        number_format: The cell's Excel number format.

    Returns:
        The text, as a `TypedCell` unless `value` is a string or None. A percentage ("85%") and leading zeros ("007")
        are as the sheet displays them. Any other value is formatted by `format_cell`.
    """
    text = format_cell(value)
    if value is None or isinstance(value, str):
        return text
    if type(value) in (int, float) and text:
        pattern = _FORMAT_LITERAL_PATTERN.sub("", number_format).partition(";")[0]
        if "%" in pattern:
            decimals = pattern.partition(".")[2]
            with localcontext(rounding=ROUND_HALF_UP):  # as in a spreadsheet
                text = f"{Decimal(f'{value:.15g}'):.{sum(map(decimals.count, '0#?'))}%}"
        elif text.isdigit() and re.fullmatch("0+", number_format):
            text = text.zfill(len(number_format))
    cell = TypedCell(text)
    cell.value, cell.number_format = value, number_format
    return cell


def normalize_key(name: str) -> str:
    """Return a comparison key for `name`: NFKC-normalized, case-folded and with whitespace collapsed."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def deduplicate_names(names: Iterable[str]) -> list[str]:
    """Make column names non-blank and unique.

    Args:
        names: The column names, in order.

    Returns:
        One name per input. A blank name becomes "Column N", counted from 1, and a duplicate gets a suffix such as
        " (2)" that collides with no other name.
    """
    base_names = [name if name.strip() else f"Column {number}" for number, name in enumerate(names, 1)]
    reserved_names, unique_names = set(base_names), dict[str, None]()
    for name in base_names:
        candidate, occurrence = name, 1
        while candidate in unique_names or (occurrence > 1 and candidate in reserved_names):
            occurrence += 1
            candidate = f"{name} ({occurrence})"
        unique_names[candidate] = None
    return list(unique_names)
