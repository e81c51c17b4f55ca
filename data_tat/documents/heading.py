"""Detect and remove an essay's heading block (name, teacher, course, date) and page numbers, in any file format.

Each of the first lines is split into fields, and each field gets one or more types:

- "KEY:", such as "name:" or "date:", for a field with an explicit key.
- "author" for a field that explicitly identifies the author: "Name: Nora Quill", "By Nora Quill".
- "date", "teacher" and "course" for a field without a key that matches the corresponding pattern.
- "name" (two to four capitalized words), "single_word" (one), "short_phrase" and "title". These are ambiguous, because
  they can also be part of the essay, so they never form a heading block by themselves.
"""

import re
from collections.abc import Iterator
from itertools import islice

_MAX_HEADING_LINES = 10
_UNINFORMATIVE_TYPES = {"single_word", "short_phrase", "title"}
_AMBIGUOUS_TYPES = {"name", *_UNINFORMATIVE_TYPES}
_DATE_PLACEHOLDER = "\0"
_MONTH_REGEX = (
    r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?\.?"
)
_DAY_REGEX = r"\d{1,2}(?:st|nd|rd|th)?"
_DATE_PATTERN = re.compile(
    rf"\b(?:(?:mon|tues|wednes|thurs|fri|satur|sun)day,? )?"
    rf"(?:(?:{_DAY_REGEX} (?:of )?{_MONTH_REGEX}|{_MONTH_REGEX} {_DAY_REGEX})(?:,? \d{{4}})?"
    rf"|{_MONTH_REGEX},? \d{{4}}|\d{{1,4}}[-/.]\d{{1,2}}[-/.]\d{{1,4}})(?!\w)",
    re.IGNORECASE,
)
_AUTHOR_KEY_REGEX = r"(?:(?:student|pupil|candidate|full|first|last)(?:['’]s)? )?name|surname|student|pupil|author|by"
_OTHER_KEY_REGEX = (
    r"(?:(?:student|pupil|candidate|roll) )?(?:id|number|no\.?)"
    r"|(?:teacher|instructor|professor|tutor)(?:['’]s)?(?: name)?"
    r"|(?:due |submission )?date(?: due| submitted)?|due|class(?: period)?|course|period|section|block|hour|grade|year"
    r"|form|group|subject|school|assignment|title|topic|e-?mail|word count|submitted (?:by|to|on)"
)
_KEY_PATTERN = re.compile(
    rf"(?<!\w)({_AUTHOR_KEY_REGEX}|{_OTHER_KEY_REGEX})(?: ?[:：]|\t| ?_{{2,}}| [-–—] )", re.IGNORECASE
)
_TEACHER_PATTERN = re.compile(r"(?:Mr|Mrs|Ms|Mx|Miss|Dr|Prof|Professor|Coach|Sr|Sra|Mme)\.? (.+)")
# Courses are matched by vocabulary, because "Biology 2" and a title such as "Apollo 13" have the same structure.
_SUBJECT_REGEX = (
    "english|ela|eng|esl|esol|language|arts|lang|literature|lit|composition|comp|writing|reading|rhetoric|humanities"
    "|history|geography|social|studies|science|biology|psychology|period|per|block|hour|class|section|grade|year|form"
)
_COURSE_WORD_REGEX = rf"(?:{_SUBJECT_REGEX}|ap|ib|gcse|honou?rs|advanced|creative|academic|and|&|i{{1,3}}|iv|[a-h])\.?"
_COURSE_NUMBER_REGEX = r"(?!(?:19|20)\d\d\b)\d{1,4}(?:st|nd|rd|th|[a-z])?(?:[-.]\w{1,3})?"
_COURSE_PATTERN = re.compile(
    rf"(?i:(?=.*\b(?:{_SUBJECT_REGEX})\b)"
    r"(?=.*(?:\d|\b(?:english|ela|arts|composition|i+|iv)\b|\w writing))"
    rf"(?:(?:{_COURSE_WORD_REGEX}|{_COURSE_NUMBER_REGEX})(?: |$))+)"
    r"|[A-Z]{2,4} ?\d{3,4}[A-Z]?(?:[-.]\w+)?(?::.{1,50})?|\d{1,2}[A-Z]"
)
_SCHOOL_PATTERN = re.compile(r"\b(?:School|Academy|College|University|Department)\b")
_NAME_PARTICLES = {"de", "del", "la", "da", "di", "van", "von", "der", "den", "bin", "al", "el"}
_NAME_STOP_WORDS = {"the", "a", "my", "our", "your", "dear", "why", "how", "what", "when", "is", "i"}
_NAME_STOP_WORDS |= {"of", "to", "in", "on", "at", "for", "from", "with", "and"}
_SENTENCE_END_PATTERN = re.compile(r"(?<!\b[A-Z])(?<!\b[JS]r)[.!?…][\"'”’)]*$")
_LINE_PATTERN = re.compile(r"[^\r\n\f]*(?:\r\n|[\r\n\f]|$)")
_PAGE_OR_WORD_COUNT_PATTERN = re.compile(
    r"Page \d{1,3}(?: ?(?:of|/) ?\d{1,3})?|[-–—] \d{1,3} [-–—]|\(?Word count:? ?[\d,]+(?: words)?\)?", re.IGNORECASE
)
BULLET_PATTERN = re.compile(r"[ \t]*(?:[•◦▪●○■‣\ue000-\uf8ff]|·(?=\s))[^\S\r\n]*")
DOT_LEADER_PATTERN = re.compile(r"\.(?: ?\.){7}\s?\d{1,3}$")
_TOC_TITLE_PATTERN = re.compile(r"(?:table of )?contents:?", re.IGNORECASE)
_TOC_ENTRY_PATTERN = re.compile(r".{1,150}\t\d{1,3}")
_FIRST_SUBHEADING_PATTERN = re.compile(r"(\w+) (?:1|I|A)", re.IGNORECASE)


def ends_sentence(line: str) -> bool:
    """Test for sentence-final punctuation.

    Args:
        line: The text to test.

    Returns:
        Whether `line` ends a sentence. The period after an initial, "Jr" or "Sr" does not count.
    """
    return bool(_SENTENCE_END_PATTERN.search(line.strip()))


def strip_heading(text: str) -> str:
    """Remove the heading block, a table of contents, bullets, and lines with only a page number or a word count.

    Args:
        text: The text of one document.

    Returns:
        The remaining text, including any title, with its whitespace unchanged.
    """
    lines = list(_iter_content_lines(text))
    alphanumeric_indices = (index for index, line in enumerate(lines) if re.search(r"[^\W_]", line))
    candidate_indices = list(islice(alphanumeric_indices, _MAX_HEADING_LINES))
    candidate_lines = [re.sub(r"[^\S\t]+", " ", lines[index].strip()) for index in candidate_indices]
    block = _find_heading_block(candidate_lines, text)
    if not block:
        return "".join(lines)
    start = candidate_indices[block[0]] if block[0] else 0
    end = candidate_indices[block[-1]] + 1
    while end < len(lines) and re.fullmatch(r"[\s_=*—–-]*", lines[end]):  # skip blank lines and horizontal rules
        end += 1
    return "".join(lines[:start] + lines[end:])


def _iter_content_lines(text: str) -> Iterator[str]:
    """Yield the lines of `text` without bullets, skipping page numbers, word counts and a table of contents."""
    in_toc = False
    for line in _LINE_PATTERN.findall(text):
        content = line.strip()
        is_toc_line = _TOC_TITLE_PATTERN.fullmatch(content) or DOT_LEADER_PATTERN.search(content[-30:])
        in_toc = bool(is_toc_line or (in_toc and (not content or _TOC_ENTRY_PATTERN.fullmatch(content))))
        if not in_toc and not _PAGE_OR_WORD_COUNT_PATTERN.fullmatch(content):
            yield line[bullet.end() :] if (bullet := BULLET_PATTERN.match(line)) else line


def is_heading(text: str) -> bool:
    """Test whether a text consists only of a heading block.

    Args:
        text: The text to test, such as the content of a text box.

    Returns:
        Whether `text` is not blank, and is blank after `strip_heading`.
    """
    return bool(text.strip()) and not strip_heading(text).strip()


def has_heading_field(line: str) -> bool:
    """Test whether a line consists of heading fields, at least one of which has a key.

    Args:
        line: The text to test, such as "Name: Nora Quill".

    Returns:
        Whether `line` could be part of a labeled heading block.
    """
    return any(field_type.endswith(":") for field_type in _classify_line(line))


def _find_heading_block(lines: list[str], text: str) -> range:
    """Return the indices of the heading block in a document's first `lines`. One title line may precede it."""
    line_types = _classify_leading_lines(lines, text)
    unambiguous_indices = [index for index, types in enumerate(line_types) if set(types) - _AMBIGUOUS_TYPES]
    if not unambiguous_indices:
        return range(0)
    start = end = unambiguous_indices[0]
    while next_indices := [index for index in unambiguous_indices if end < index <= end + 2]:
        end = next_indices[0]
    if "by:" in line_types[end][1:] and "".join(lines[end + 1 : end + 2])[:1].islower():
        return range(0)  # "Bees by: Nora A", followed by "few years ago", is line-wrapped prose
    has_author = any("author" in types for types in line_types[start : end + 1])
    if not has_author:  # extend the block up to the author's name, which a school or subject line may follow
        preceding_indices = reversed(range(max(start - 2, 0), start))
        has_given_name = start > 0 and end > start and line_types[start - 1] == ["single_word"]
        default_start = start - 1 if has_given_name else start
        start = next((index for index in preceding_indices if line_types[index] == ["name"]), default_start)
    # Include an MLA page header, such as "Quill 1", that was typed into the body, or the table cell "Name".
    if start == 1 and re.fullmatch(rf"{re.escape(lines[1].split()[-1])} 1|(?i:{_AUTHOR_KEY_REGEX})", lines[0]):
        start = 0
    # In a table saved as text, a value such as "3" is on the line after its key.
    if re.fullmatch(rf"(?i:{_OTHER_KEY_REGEX}):?", lines[end]) and re.fullmatch(
        r"\d+", "".join(lines[end + 1 : end + 2])
    ):
        end += 1
    block_types = {field_type for types in line_types[start : end + 1] for field_type in types} - _UNINFORMATIVE_TYPES
    is_block = start <= 1 and (has_author or len(block_types) > 1 or "date:" in block_types)
    return range(start, end + 1) if is_block else range(0)


def _classify_leading_lines(lines: list[str], text: str) -> list[list[str]]:
    """Return each line's field types, stopping at the first line that cannot belong to a heading block."""
    line_types: list[list[str]] = []
    seen_types: set[str] = set()
    vocabulary = set(re.findall(r"\w+", text))
    for line in lines:
        types = _classify_line(line)
        is_name_like = types in (["name"], ["single_word"], ["author"])
        # "Summer Bees" is a title, not a name, if the document also contains "summer" and "bees" in lowercase.
        if is_name_like and vocabulary.issuperset(line.lower().removeprefix("by ").split()):
            types = ["short_phrase"]
        follows_field = bool(line_types) and not _AMBIGUOUS_TYPES.issuperset(line_types[-1])
        if types == ["course"] and _is_first_subheading(line, text, follows_field):
            types = ["short_phrase"]
        if not types and not line_types and len(line.split()) <= 15 and not line.endswith((".", ",")):
            types = ["title"]
        # A repeated key, such as "Teacher:", indicates dialogue.
        if any(field_type.endswith(":") for field_type in seen_types.intersection(types)):
            return []
        # A second date starts a letter or a diary entry, which is part of the essay.
        if not types or ("date" in types and seen_types & {"date", "date:"}):
            break
        seen_types.update(types)
        line_types.append(types)
    return line_types


def _is_first_subheading(line: str, text: str, follows_field: bool) -> bool:
    """Return whether a `line` that resembles a course, such as "Section 1" or "Hour 1", is a subheading of `text`."""
    match = _FIRST_SUBHEADING_PATTERN.fullmatch(line)
    if not match:
        return False
    has_successor = re.search(rf"^[ \t]*{match[1]} (?:2|II|B)[ \t\r]*$", text, re.IGNORECASE | re.MULTILINE)
    return bool(has_successor) or (match[1].lower() == "section" and not follows_field)


def _classify_line(line: str) -> list[str]:
    """Return the types of all fields in `line`, or an empty list if it could be prose."""
    if len(line) > 200:
        return []
    unkeyed_text, *keys_and_values = _KEY_PATTERN.split(line)
    keyed_fields = zip(keys_and_values[::2], keys_and_values[1::2], strict=True)
    unkeyed_fields = re.split(r"\t|[,|•·;]| [-–—/] ", _DATE_PATTERN.sub(f"\t{_DATE_PLACEHOLDER}\t", unkeyed_text))
    types_by_field = [_classify_unkeyed_field(field.strip()) for field in unkeyed_fields if field.strip()]
    types_by_field += [_classify_keyed_field(key.lower(), value) for key, value in keyed_fields]
    if line.endswith(",") or not all(types_by_field):
        return []
    is_uninformative = [types in (["short_phrase"], ["single_word"]) for types in types_by_field]
    if len(types_by_field) > 1 and any(is_uninformative) and (len(types_by_field) < 3 or is_uninformative[0]):
        return []
    return [field_type for types in types_by_field for field_type in types]


def _classify_keyed_field(key: str, value: str) -> list[str]:
    """Return the types of a "key: value" field, or an empty list if it could be prose."""
    value = value.strip(" \t_,;|")
    word_count = len(value.split())
    if key in ("title", "topic", "assignment"):
        return [f"{key}:"] if word_count <= 15 and not value.endswith(".") else []
    if word_count > 8 or ends_sentence(value) or ("date" in key and word_count > 1 and not re.search(r"\d", value)):
        return []
    if word_count > 1 and re.match(r"(?:An?|My|Why|How|What|Is) [^\W\d]{2}", value):
        return []  # a title with a subtitle, such as "School: A Second Home"
    if re.fullmatch(_AUTHOR_KEY_REGEX, key):
        if key in ("student", "pupil") and word_count == 1 and value.isalpha() and value.islower():
            return []  # dialogue, such as "Student: no"
        return [f"{key}:", "author"] if word_count <= 3 or _is_person_name(re.split(r"[,(\t]", value)[0]) else []
    return [f"{key}:"]


def _classify_unkeyed_field(field: str) -> list[str]:
    """Return the type of a field without a key as a one-item list, or an empty list if it could be prose."""
    if field == _DATE_PLACEHOLDER:
        return ["date"]
    if ends_sentence(field):
        return []
    if (teacher_match := _TEACHER_PATTERN.fullmatch(field)) and _is_person_name(teacher_match[1], min_words=1):
        return ["teacher"]
    if field[:3].lower() == "by " and _is_person_name(field[3:]):
        return ["author"]
    if _COURSE_PATTERN.fullmatch(field):
        return ["course"]
    if _is_person_name(field, min_words=1) and not _SCHOOL_PATTERN.search(field):
        return ["name" if " " in field else "single_word"]
    is_short_phrase = len(field.split()) <= 5 and not field[0].islower() and not field.startswith("Dear ")
    return ["short_phrase"] if is_short_phrase else []


def _is_person_name(text: str, min_words: int = 2) -> bool:
    words = [word for word in text.split() if word not in _NAME_PARTICLES]
    return min_words <= len(words) <= 4 and all(
        word[0].isupper() and word.lower() not in _NAME_STOP_WORDS and not re.search(r"[\d:]", word) for word in words
    )
