"""Read the one essay in a submission, from its documents, a Blackboard receipt or a Canvas text entry."""

import html
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import PurePosixPath
from typing import BinaryIO, NamedTuple, cast

from data_tat.boilerplate.detection import get_text_key
from data_tat.boilerplate.works_cited import remove_works_cited
from data_tat.documents.heading import strip_heading
from data_tat.documents.loading import MAX_HTML_TAGS, read_text_stream
from data_tat.errors import InputError, Message, translate_read_errors
from data_tat.essay_type import Essay
from data_tat.file_validation import DOCUMENT_TYPES
from data_tat.submissions.export_layouts import BLACKBOARD_PATTERN, CANVAS_PATTERN, Submission
from data_tat.submissions.input_files import InputFile
lazy from data_tat.documents.html_reader import extract_html_paragraphs

MIN_PROSE_WORDS = 25
_MAX_COVER_NOTE_WORDS = 60  # a text up to this length is not prose beside one that is `_COVER_NOTE_RATIO` times as long
_COVER_NOTE_RATIO = 4
# An unreadable file of one of these types may be the essay, so no other file is scored in its place.
_ESSAY_TYPES = (*DOCUMENT_TYPES, ".doc", ".docm", ".dotx", ".pages", ".gdoc", ".wps", ".wpd", ".zip", ".rar", ".7z", "")
_RECEIPT_NAME_PATTERN = re.compile(r"\s*Name: *(?P<name>.*?) *(?:\((?P<user>[^()\n]*)\))? *\r?$", re.MULTILINE)
_RECEIPT_TEXT_PATTERN = re.compile(r"^Submission Field:(.*)^Comments:", re.MULTILINE | re.DOTALL)
_RECEIPT_ATTACHMENT_PATTERN = re.compile(r"^\s+Filename: *(.+?)\s*$", re.MULTILINE)
# Blackboard wraps typed text in HTML, and otherwise writes one negative sentence whose wording depends on its version.
_RECEIPT_PLACEHOLDER_PATTERN = re.compile(
    r"(?=.*(?:\b(?:no|not|none|nothing|empty)|n't)\b)[^.<\n]{1,120}\.?", re.IGNORECASE
)
_CANVAS_HEADING_PATTERN = re.compile(r"<body>\s*(<h1>([^<]*): ([^<]*)</h1>)")


class AmbiguousSubmissionError(InputError):
    """Several files of one submission could be the essay."""


class _Content(NamedTuple):
    text: str | None  # None for a receipt without typed text
    student_name: str | None = None


def read_file_essay(file: InputFile, essay_id: str) -> Essay:
    """Read a document that is an essay by itself.

    Args:
        file: The document.
        essay_id: The id to give the essay.

    Returns:
        The essay.

    Raises:
        InputError: If the document cannot be read, or is a receipt without typed text.
    """
    text, student_name = _read_content(file)
    if text is None:
        raise InputError(f"{file.label} is a Blackboard receipt without an essay. Give the whole download.")
    return Essay(essay_id, text, name=student_name)


def identify_student(submission: Submission) -> tuple[str, str]:
    """Return the student's name and user id, from the Blackboard receipt if `submission` has one."""
    for file in filter(_is_receipt, submission.files):
        with suppress(InputError):  # `read_submission` reports it
            if (match := _RECEIPT_NAME_PATTERN.match(_read_source(file))) and match["name"]:
                return match["name"], match["user"] or submission.name
    return submission.name, submission.user_id


def read_submission(submission: Submission, essay_id: str, add_note: Callable[[str], None]) -> Essay:
    """Read the essay in a submission.

    Args:
        submission: The student's files.
        essay_id: The id to give the essay.
        add_note: Receives a message that names the files that were left out.

    Returns:
        The text of the only file, or of the only document of prose. Copies in several formats count once.

    Raises:
        AmbiguousSubmissionError: If several files could be the essay.
        InputError: If no file can be read.
    """
    contents: dict[InputFile, _Content] = {}
    errors: dict[InputFile, str] = {}
    all_files = [*submission.files, *_list_missing_attachments(submission)]
    for file in all_files:
        try:
            if (content := _read_content(file)).text is not None:
                contents[file] = content
        except InputError as error:
            errors[file] = error.message
    files = [file for file in all_files if file in contents or file in errors]
    if not contents:
        message = Message(f"{essay_id} handed in nothing that can be read.")
        for file_error in list(errors.values())[:5] or [f"{submission.files[0].label} has no typed text and no file."]:
            message = Message(t"{message} {file_error}")
        raise InputError(message)
    essay_file = _select_essay_file(contents, [file for file in errors if not file.is_directory])
    if essay_file is None:
        raise AmbiguousSubmissionError(
            f"{essay_id} handed in several files, and it is not clear which is the essay: {_join_labels(files)}. "
            "Score the right one by itself."
        )
    if other_files := [file for file in files if file is not essay_file]:
        add_note(f"{essay_id}: read {essay_file.label}, and left out {_join_labels(other_files)}.")
    text, student_name = contents[essay_file]
    return Essay(essay_id, text, name=None if student_name == essay_id else student_name)


def _list_missing_attachments(submission: Submission) -> list[InputFile]:
    """Return an unreadable file for each one that a Blackboard receipt lists, if the download has none of them."""
    receipt, *other_files = submission.files
    if other_files or not _is_receipt(receipt):
        return []
    names = []
    with suppress(InputError):  # `read_submission` reports it
        names = _RECEIPT_ATTACHMENT_PATTERN.findall(_read_source(receipt))
    return [InputFile(name, (name,), error=f"{name} is listed in the receipt, but is missing.") for name in names]


def _select_essay_file(contents: dict[InputFile, _Content], unreadable_files: list[InputFile]) -> InputFile | None:
    """Return the only file that can be the essay, or None."""
    # A copy in any other format has more reliable paragraphs than a PDF.
    files = sorted(contents, key=lambda file: file.suffix == ".pdf")
    if len(files) == 1 and not unreadable_files:
        return files[0]
    texts = {file: remove_works_cited(contents[file].text or "") for file in files}
    files_by_key = {key: file for file in reversed(files) if (key := get_text_key(texts[file]))}
    if len(files_by_key) <= 1 and not unreadable_files:
        return next(iter(files_by_key.values()), files[0])
    word_counts = {file: len(texts[file].split()) for file in files_by_key.values()}
    longest_file = max(word_counts, key=word_counts.__getitem__, default=None)
    if longest_file is None:
        return None
    word_count = word_counts.pop(longest_file)
    cover_note_limit = min(_MAX_COVER_NOTE_WORDS, word_count / _COVER_NOTE_RATIO)
    if word_count >= MIN_PROSE_WORDS:
        cover_note_limit = max(cover_note_limit, MIN_PROSE_WORDS - 1)
    if any(count > cover_note_limit for count in word_counts.values()):
        return None
    # A short text beside an unreadable file can be the cover note for a photograph of the essay.
    if unreadable_files and word_count < (_MAX_COVER_NOTE_WORDS if _is_typed_entry(longest_file) else MIN_PROSE_WORDS):
        return None
    stem = _get_original_stem(longest_file)
    has_rival = any(file.suffix in _ESSAY_TYPES and _get_original_stem(file) != stem for file in unreadable_files)
    return None if has_rival else longest_file


def _get_original_stem(file: InputFile) -> str:
    """Return the name without the extension, and without the prefix that differs between a Canvas student's files."""
    return re.sub(r"^.*?_\d+_\d+_", "", PurePosixPath(file.parts[-1]).stem).casefold()


def _read_content(file: InputFile) -> _Content:
    if _is_receipt(file):
        source = _read_source(file)
        name_match, text_match = _RECEIPT_NAME_PATTERN.match(source), _RECEIPT_TEXT_PATTERN.search(source)
        if not text_match:
            raise InputError(f"{file.label} is not a Blackboard receipt in English. Give the essay in its own file.")
        text = text_match[1].strip()
        if not text or _RECEIPT_PLACEHOLDER_PATTERN.fullmatch(text):
            return _Content(None)
        is_html = re.search(r"</\w+>|<br\b|<p>", text, re.IGNORECASE)
        return _Content(
            _extract_text(text, file) if is_html else strip_heading(text), name_match and name_match["name"]
        )
    if file.suffix == ".html" and (match := CANVAS_PATTERN.fullmatch(file.parts[-1])):
        if match["entry"] == "link":
            raise InputError(f"{file.label} is a link. Download the document that it opens, and give that.")
        # Canvas puts the title "Assignment: Student" above a text entry.
        source = _read_source(file) if file.parts[-1].endswith("_text.html") else ""
        if heading := _CANVAS_HEADING_PATTERN.search(source):
            student_name = None if match["anonymous"] else html.unescape(heading[3]).strip()
            return _Content(_extract_text(source.replace(heading[1], "", 1), file), student_name)
    return _Content(file.read_text())


def _is_receipt(file: InputFile) -> bool:
    return bool((match := BLACKBOARD_PATTERN.fullmatch(file.parts[-1])) and match["receipt"])


def _is_typed_entry(file: InputFile) -> bool:
    """Return whether `file` holds what the student typed into a Blackboard, Moodle or Canvas text box."""
    return _is_receipt(file) or file.parts[-1].endswith(("onlinetext.html", "_text.html"))


def _read_source(file: InputFile) -> str:
    with file.open_stream() as stream:
        return read_text_stream(cast(BinaryIO, stream), file.label)


def _extract_text(markup: str, file: InputFile) -> str:
    if markup.count("<") > MAX_HTML_TAGS:
        raise InputError(f"{file.label} is too large: the limit is {MAX_HTML_TAGS:,} HTML tags. Save it as TXT.")
    with translate_read_errors(file.label, "HTML"):
        return strip_heading("\n\n".join(extract_html_paragraphs(markup))).strip()


def _join_labels(files: list[InputFile]) -> str:
    return ", ".join(file.label for file in files)
