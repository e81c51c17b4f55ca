"""The text representation of paragraphs, list numbers and table rows, which all document readers share."""

from data_tat.documents.heading import has_heading_field, is_heading
from data_tat.errors import InputError

MAX_MARKER_CHARACTERS = 40  # a list definition's marker is repeated for every item
PARAGRAPH_END = "\0"  # neither XML nor parsed HTML can contain this character


def format_numeral(number: int, numeral_type: str) -> str:
    """Format the number of a list item.

    Args:
        number: The item's number.
        numeral_type: "a", "A", "i" or "I" for letters or Roman numerals, as in HTML. Any other value gives digits.

    Returns:
        The numeral, without punctuation.
    """
    text = str(number)
    if numeral_type in ("a", "A"):
        text = chr(ord("a") + (number - 1) % 26)
    elif numeral_type in ("i", "I") and 0 < number < 40:
        text = "x" * (number // 10) + ("", "i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix")[number % 10]
    return text.upper() if numeral_type.isupper() else text


def join_table_cells(cell_texts: list[str]) -> str:
    """Join the cells of one table row.

    Args:
        cell_texts: The text of each cell, with `PARAGRAPH_END` between its paragraphs.

    Returns:
        The cells as separate paragraphs. A row of heading fields, such as the cells "Name" and "Ann", is one
        tab-separated paragraph instead, so that `strip_heading` finds each key with its value.
    """
    cell_texts = [stripped for text in cell_texts if (stripped := text.strip(f"{PARAGRAPH_END} \t\r\n"))]
    line = "\t".join(cell_texts)
    is_heading_row = PARAGRAPH_END not in line and has_heading_field(line)
    return (line if is_heading_row else PARAGRAPH_END.join(cell_texts)) + PARAGRAPH_END


def format_text_box(text: str) -> str:
    """Separate a text box from the paragraph that anchors it.

    Args:
        text: The content of the box, with `PARAGRAPH_END` after each paragraph.

    Returns:
        The content as separate paragraphs, or "" if it is a heading block. A box at the top of the page can be anchored
        anywhere in the body, where `strip_heading` would not find it.
    """
    if not text.strip(f"{PARAGRAPH_END} ") or is_heading(text.replace(PARAGRAPH_END, "\n")):
        return ""
    return PARAGRAPH_END + text + PARAGRAPH_END


def check_not_scanned(source_name: object, paragraphs: list[str], has_picture: bool) -> None:
    """Reject a document whose essay is probably in a picture.

    Args:
        source_name: The document's name or path, for the error message.
        paragraphs: The extracted text.
        has_picture: Whether the document contains a picture.

    Raises:
        InputError: If `has_picture` is true and `paragraphs` have fewer than 20 words.
    """
    if has_picture and len(" ".join(paragraphs).split(maxsplit=20)) < 20:
        raise InputError(
            f"{source_name} has a picture and almost no text. Type the essay, or run text recognition (OCR)."
        )
