"""Group files into submissions, by the names that learning management systems (LMS) give them."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import NamedTuple

from data_tat.file_validation import DOCUMENT_TYPES, TABLE_TYPES
from data_tat.submissions.input_files import InputFile

CANVAS_PATTERN = re.compile(
    r"(?:(?:LATE_)?(?P<anonymous>anon_[A-Za-z0-9]{5})|(?P<name>[^\W\d_][\w'. -]*?)(?:_LATE|_late)?_(?P<user>[1-9]\d*))"
    r"_(?:[1-9]\d{2,}_.+|(?P<entry>text|link)\.html)"
)
BLACKBOARD_PATTERN = re.compile(
    r"(?P<prefix>.+_(?P<user>[^_]+))_attempt_(?P<attempt>\d{4}(?:-\d\d){5})(?:(?P<receipt>\.txt)|[_.].+)?"
)
_MOODLE_PATTERN = re.compile(r"(?P<name>.+?)(?:_(?P<user>\d+))?_assignsubmission_[a-z]+(?:[_.].*)?")
_CLASSROOM_PATTERN = re.compile(r"(?P<name>.+?) - (?P<title>.+?) ?(?P<copy>\(\d+\))?\.\w+")
_NAME_PARTICLES = {"de", "del", "la", "da", "di", "dos", "van", "von", "der", "den", "bin", "al", "el"}
_NON_NAME_WORDS = {
    *("class", "period", "block", "group", "year", "grade", "section", "term", "week", "set", "english", "writing"),
    *("essay", "essays", "story", "stories", "draft", "drafts", "final", "work", "submissions", "the", "my", "new"),
    *("mr", "mrs", "ms", "miss", "dr", "school", "chapter", "part"),
}
_MAX_STUDENT_DIRECTORY_FILES = 5

type _Children = dict[str, list[InputFile]]  # the files under each name in one directory


class _Owner(NamedTuple):
    name: str
    user_id: str  # distinguishes students who share a name
    attempt: str = ""  # sorts in order of time


@dataclass
class Submission:
    """The files that one student handed in.

    Attributes:
        name: The student's name, or their username if the file names have no other.
        user_id: The system's identifier of the student. It may be empty.
        files: The files of the last attempt.
        earlier_files: The files of earlier attempts.
    """

    name: str
    user_id: str
    files: list[InputFile] = field(default_factory=list)
    earlier_files: list[InputFile] = field(default_factory=list)


@dataclass
class Export:
    """The submissions in one directory.

    Attributes:
        description: The layout with its article, such as "a Canvas export".
        parts: The directory's path within the input.
        submissions: One submission per student.
        other_files: The files beside the submissions that the system did not write, and that belong to no student.
        is_certain: Whether only an LMS writes this layout. Otherwise it can be an ordinary directory of essays.
    """

    description: str
    parts: tuple[str, ...]
    submissions: list[Submission]
    other_files: list[InputFile]
    is_certain: bool


def find_exports(files: list[InputFile], is_directory: bool = True) -> list[Export]:
    """Find the exports among the files of one input.

    Args:
        files: The files.
        is_directory: Whether `files` is a whole directory or archive. If they were named one by one, only the
            unmistakable layouts are recognized, and `Export.other_files` is empty.

    Returns:
        The exports, in the input's root or in its subdirectories. A file belongs to one at most.
    """
    return list(_find_directory_exports(files, (), is_directory))


def _find_directory_exports(files: list[InputFile], parts: tuple[str, ...], is_directory: bool) -> Iterator[Export]:
    depth = len(parts)
    children: _Children = defaultdict(list)
    for file in files:
        children[file.parts[depth]].append(file)
    layouts: list[tuple[str, Callable[[_Children, int], dict[str, _Owner]], bool]] = [
        ("a Moodle export", _match_moodle, True),
        ("a Blackboard export", _match_blackboard, True),
        ("a Canvas export", _match_canvas, True),
        ("a Google Classroom export", _match_classroom, False),
        ("a folder for each student,", _match_student_directories, False),
    ]
    for description, match_names, is_certain in layouts:
        if (is_directory or is_certain) and (owners := match_names(children, depth)):
            submissions = _build_submissions({name: (owner, children.pop(name)) for name, owner in owners.items()})
            other_files = [file for group in children.values() for file in group if len(file.parts) == depth + 1]
            is_complete_export = is_directory and is_certain and len(other_files) <= len(owners)
            yield Export(description, parts, submissions, other_files if is_complete_export else [], is_certain)
            break
    for name, group in children.items():
        if len(group[0].parts) > depth + 1:
            yield from _find_directory_exports(group, (*parts, name), is_directory)


def _build_submissions(groups: dict[str, tuple[_Owner, list[InputFile]]]) -> list[Submission]:
    last_attempts = {owner[:2]: owner.attempt for owner in sorted(owner for owner, _ in groups.values())}
    submissions: dict[tuple[str, str], Submission] = {}
    for owner, files in groups.values():
        submission = submissions.setdefault(owner[:2], Submission(owner.name, owner.user_id))
        (submission.files if owner.attempt == last_attempts[owner[:2]] else submission.earlier_files).extend(files)
    return list(submissions.values())


def _match_names(pattern: re.Pattern[str], children: _Children) -> dict[str, re.Match[str]]:
    return {name: match for name in children if (match := pattern.fullmatch(name))}


def _match_moodle(children: _Children, depth: int) -> dict[str, _Owner]:
    matches = _match_names(_MOODLE_PATTERN, children)
    return {name: _Owner(match["name"], match["user"] or "") for name, match in matches.items()}


def _match_blackboard(children: _Children, depth: int) -> dict[str, _Owner]:
    matches = _match_names(BLACKBOARD_PATTERN, children)
    return {name: _Owner(match["user"], match["prefix"], match["attempt"]) for name, match in matches.items()}


def _match_canvas(children: _Children, depth: int) -> dict[str, _Owner]:
    owners = {
        name: _Owner(student, match["user"] or student)
        for name, match in _match_names(CANVAS_PATTERN, children).items()
        if (student := match["anonymous"] or match["name"]) == student.lower() or match["anonymous"]
    }
    # An ordinary name such as "essay_10_2024_ann.txt" matches too, but its "user ids" do not identify its "names".
    students = set(owners.values())
    has_unique_ids = len({student.user_id for student in students}) == len(students)
    has_varied_names = len({student.name for student in students}) >= len(students) / 2
    year_counts = Counter(year for name in owners for year in re.findall(r"_(20[1-3]\d)_", name)[:1])
    has_common_year = len(owners) in year_counts.values()
    is_majority = 2 * len(owners) >= sum(PurePosixPath(name).suffix.lower() in DOCUMENT_TYPES for name in children)
    return owners if has_unique_ids and has_varied_names and is_majority and not has_common_year else {}


def _match_classroom(children: _Children, depth: int) -> dict[str, _Owner]:
    matches = {
        name: match
        for name, match in _match_names(_CLASSROOM_PATTERN, children).items()
        if _is_person_name(match["name"])
    }
    students = {match["name"] for match in matches.values()}
    documents = [match for name, match in matches.items() if PurePosixPath(name).suffix.lower() in DOCUMENT_TYPES]
    title_counts = Counter(title for title, _ in {match.group("title", "name") for match in documents})
    # With two common titles, the directory holds two assignments, and each file is an essay.
    if sum(count >= 2 and 2 * count > len(students) for count in title_counts.values()) != 1:
        return {}
    # Drive numbers a repeated file name, which two students with the same name produce.
    return {name: _Owner(match["name"], (match["copy"] or "").strip("()")) for name, match in matches.items()}


def _match_student_directories(children: _Children, depth: int) -> dict[str, _Owner]:
    directories = {
        name: files
        for name, files in children.items()
        if (len(files[0].parts) > depth + 1 or files[0].is_directory) and not name.lower().endswith(".zip")
    }
    names = [name for name in directories if _is_person_name(re.sub(r" ?\(\d+\)$", "", name))]
    document_counts = [sum(file.suffix in DOCUMENT_TYPES for file in directories[name]) for name in names]
    is_layout = (
        len(names) >= 2
        and 2 * len(names) > len(directories)
        and len({name.split()[0] for name in names}) > 1
        and 2 * document_counts.count(1) >= len(names) - document_counts.count(0) > 0
    )
    # A directory with many documents, or with only tables, is a class that is named like a person.
    return {
        name: _Owner(name, "")
        for name, files in directories.items()
        if is_layout
        and name in names
        and sum(file.suffix in DOCUMENT_TYPES for file in files) <= _MAX_STUDENT_DIRECTORY_FILES
        and not all(file.suffix in TABLE_TYPES for file in files)
    }


def _is_person_name(text: str) -> bool:
    words = [word.strip(".,") for word in text.split() if word not in _NAME_PARTICLES]
    return 2 <= len(words) <= 5 and all(
        re.fullmatch(r"[^\W\d_][^\d_()&]*", word) and not word.islower() and word.lower() not in _NON_NAME_WORDS
        for word in words
    )
