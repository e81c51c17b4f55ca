"""Extract plain-text paragraphs from a PDF file, without page numbers or running headers."""

import re
from collections import Counter, defaultdict
from functools import cache
from itertools import pairwise
from pathlib import Path

from spellchecker import SpellChecker

from data_tat.documents.pdf_layout import Layout, Line
from data_tat.documents.pdf_process import WorkerProcess
from data_tat.errors import InputError
from data_tat.file_validation import DOCUMENT_SIZE_REMEDY, MAX_DOCUMENT_CHARACTERS, MAX_FILE_BYTES, check_byte_count

MAX_PAGES = 200

_WORKER = WorkerProcess(Path(__file__).with_name("pdf_worker.py"))

# Keyed by error code. `pdf_worker.read_pages` returns all but "worker_failed" and "comments".
_ERROR_MESSAGES = {
    "encrypted": "has a password. Save a copy without one.",
    "corrupt": "is damaged, or is not a PDF. Export it again, or give the DOCX file.",
    "worker_failed": "is damaged, or takes too much time or memory to read. Export it again, or give the DOCX file.",
    "too_long": f"is too long: the limit is {MAX_PAGES} pages and {MAX_DOCUMENT_CHARACTERS:,} characters. "
    "Give one essay in each file.",
    "annotation_text": "has text in form fields or comment boxes. "
    "Print it to a new PDF, or give the essay as DOCX or TXT.",
    "rotated_text": "has text that runs sideways. Export it upright, or give the DOCX file.",
    "comments": "shows comments beside the text. Export it without markup, or give the DOCX file.",
}
# Control, private-use and replacement characters, which result from a font without a Unicode mapping.
_UNMAPPED_CHARACTER_PATTERN = re.compile(r"[\x00-\x08\x0e-\x1f\ue000-\uf8ff\ufffd]")
_LIGATURES = ("ti", "tt", "tti", "tf", "ft", "fi", "fl", "ff", "ffi", "ffl")
_LIGATURE_SAMPLE_CHARACTERS = 20_000
_MS_WORD_COMMENT_PATTERN = re.compile(r"Comment(?:ed)? \[\w+\]:")


def extract_pdf_paragraphs(path: Path) -> list[str]:
    """Extract the paragraphs of the body text, omitting headers, footers, page numbers and footnotes.

    Args:
        path: A PDF file.

    Returns:
        The text of each paragraph, with its lines joined and automatic hyphenation removed.

    Raises:
        InputError: If the file is encrypted, corrupt or too large, or if extraction would give incomplete or wrong
            text: a scanned page, rotated text, text in annotations, printed comments, or wrongly mapped fonts.
    """
    pages = _run_worker(path)
    lines = [Line(page_number=number, **fields) for number, page in enumerate(pages, 1) for fields in page["lines"]]
    remedy = "Type the essay, or run text recognition (OCR) on it."
    if not lines:
        raise InputError(f"{path} has no text: it is a scan, or blank. {remedy}")
    if any(_MS_WORD_COMMENT_PATTERN.search(line.text) for line in lines):
        raise InputError(f"{path} {_ERROR_MESSAGES['comments']}")
    layout = Layout(lines)
    body_lines = layout.extract_body_lines()
    word_counts = Counter(line.page_number for line in body_lines for _ in line.text.split())
    for page_number, page in enumerate(pages, 1):
        word_count = word_counts[page_number]
        max_image_fraction = 0.25 if word_count else 0.05
        if word_count < 30 and (page["image_fraction"] > max_image_fraction or page["stroke_count"] > 30):
            raise InputError(
                f"{path} has no text on page {page_number}, which is a scan or a picture. {remedy} "
                "If the page is no part of the essay, remove it."
            )
    paragraphs = _join_wrapped_lines(layout.group_paragraphs(body_lines))
    text = "".join(paragraphs)
    if len(_UNMAPPED_CHARACTER_PATTERN.findall(text)) > len(text) / 50:
        raise InputError(f"{path} has no text that can be read, because of its fonts. Give the DOCX file.")
    if garbled_word := _find_garbled_ligature(" ".join(paragraphs)):
        raise InputError(
            f"{path} has a font whose ligatures are read as wrong letters, as in {garbled_word!r}. Give the DOCX file."
        )
    return paragraphs


def _find_garbled_ligature(text: str) -> str | None:
    """Return a word such as "pa5ent" if a font maps a ligature to an unrelated character, or else None.

    The evidence is a character that gives dictionary words when replaced by one ligature, more often than that
    ligature's letters occur in `text`.
    """
    # Letters, apostrophes and hyphens are normal inside a word, so they are suspect only if "ti" never occurs.
    character_regex = r"[^a-z\s'’-]" if "ti" in text else r"\S"
    words_by_substitution = defaultdict(list)
    for match in re.finditer(rf"(?<=[A-Za-z]){character_regex}(?=[a-z])", text[:_LIGATURE_SAMPLE_CHARACTERS]):
        head = re.split(r"[^A-Za-z]", text[max(match.start() - 20, 0) : match.start()])[-1]
        tail = re.split(r"[^a-z]", text[match.end() : match.end() + 20])[0]
        word, dictionary = head + match[0] + tail, _load_dictionary()
        for ligature in _LIGATURES:
            if head + ligature + tail in dictionary and word not in dictionary:
                words_by_substitution[match[0], ligature].append(word)
    for (character, ligature), words in words_by_substitution.items():
        # A typing error or a missing space explains one or two words, unless the character is a digit or a symbol.
        min_word_count = 3 if re.match(r"[a-z.,;:!?/'’-]", character) else 2 if "A" <= character <= "Z" else 1
        if len(set(words)) >= min_word_count and len(words) > text.count(ligature):
            return words[0]
    return None


def _run_worker(path: Path) -> list[dict]:
    """Run `pdf_worker.read_pages` in a subprocess, and raise `InputError` if it fails or returns an error code."""
    check_byte_count(path, path.stat().st_size, MAX_FILE_BYTES, DOCUMENT_SIZE_REMEDY)
    path.open("rb").close()  # raise a permission error here, because the worker would report a corrupt file
    try:
        result = _WORKER.send_request([str(path.absolute()), MAX_PAGES, MAX_DOCUMENT_CHARACTERS])
    except ChildProcessError as error:
        raise InputError(f"{path} {_ERROR_MESSAGES['worker_failed']}") from error
    if isinstance(result, str):
        raise InputError(f"{path} {_ERROR_MESSAGES[result]}")
    return result


def _join_wrapped_lines(paragraphs: list[list[str]]) -> list[str]:
    """Join the lines of each paragraph, removing the hyphens that automatic hyphenation inserted."""
    split_words = {
        line_pair: word_parts
        for lines in paragraphs
        for line_pair in pairwise(lines)
        if (word_parts := _find_split_word(*line_pair))
    }
    vocabulary = set(re.findall(r"[\w-]+", " ".join(line for lines in paragraphs for line in lines).lower()))
    # A hyphen is automatic if the hyphenated form occurs nowhere else, and the joined form is a known word.
    candidates = {(head, tail) for head, tail in split_words.values() if f"{head}-{tail}" not in vocabulary}
    automatic_splits = {
        (head, tail) for head, tail in candidates if head + tail in vocabulary or head + tail in _load_dictionary()
    }
    if automatic_splits:  # the document uses automatic hyphenation, which also splits misspelled words
        dictionary = _load_dictionary()
        automatic_splits |= {
            (head, tail) for head, tail in candidates if not (head in dictionary and tail in dictionary)
        }

    def replace_line_break(line: str, next_line: str) -> str:
        if split_words.get((line, next_line)) in automatic_splits:
            return line[:-1]
        return line if re.fullmatch(r"\S[-‐\xad–—/]", line[-2:]) or re.match(r"—\S", next_line) else f"{line} "

    return [
        "".join(replace_line_break(*line_pair) for line_pair in pairwise([*lines, ""])).replace("\xad", "")
        for lines in paragraphs
    ]


def _find_split_word(line: str, next_line: str) -> tuple[str, str] | None:
    """Return the two lowercase parts of a word that is hyphenated across the line break, if there is one."""
    head, tail = re.search(r"([^\W\d]+)[-‐]$", line[-40:]), re.match(r"[^\W\d]+", next_line)
    return (head[1].lower(), tail[0].lower()) if head and tail else None


@cache
def _load_dictionary() -> SpellChecker:
    return SpellChecker(language="en")
