"""Remove the text that is not the student's writing: the teacher's handout, and lists of works cited."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from data_tat.boilerplate.detection import (
    GroupedEssay,
    detect_handouts,
    get_text_key,
    has_directions,
    index_paragraphs,
)
from data_tat.boilerplate.handouts import Handout
from data_tat.boilerplate.works_cited import remove_works_cited
from data_tat.documents.heading import strip_heading
from data_tat.documents.loading import read_document
from data_tat.errors import InputError, Message, Parameter
from data_tat.essay_type import Essay
from data_tat.formatting import format_count

_MAX_NAMED_IDS = 20


def remove_boilerplate(
    essays: Sequence[Essay], template: str | Path | Handout | None = None
) -> tuple[list[Essay], list[str]]:
    """Remove the handout and any list of works cited from the essays of one class.

    Args:
        essays: The essays.
        template: The handout or its document's path, or None to remove the paragraphs that most essays share.

    Returns:
        The essays in the same order, and notes that say what was removed. An essay with nothing left has `error` set.

    Raises:
        InputError: If `template` cannot be read or has no text.
    """
    notes: list[str] = []
    remover = BoilerplateRemover(template, notes.append)
    return list(remover.clean_essays((essay, ("The class",)) for essay in essays)), notes


class BoilerplateRemover:
    """Removes handouts and lists of works cited from a stream of essays.

    Args:
        template: The handout or its document's path, or None to detect each class's handout.
        add_note: Receives each message for the user.

    Raises:
        InputError: If `template` cannot be read or has no text.
    """

    def __init__(self, template: str | Path | Handout | None, add_note: Callable[[str], None]) -> None:
        self._add_note = add_note
        self._handout = template if isinstance(template, Handout) else None
        self._template = "the handout" if self._handout else template
        if isinstance(template, str | Path):
            if not get_text_key(text := read_document(template)):
                raise InputError(t"{template} has no text. Give the handout as {Parameter('template')}.")
            self._handout = Handout(text)

    def clean_essays(self, essays: Iterable[GroupedEssay]) -> Iterator[Essay]:
        """Yield each essay without its boilerplate. The notes are complete once the iterator is exhausted.

        Args:
            essays: The essays with their classes. Up to `MAX_SAMPLE_ESSAYS` are read ahead.

        Yields:
            The essays in order. An essay with nothing left has `error` set.
        """
        citing_ids, directions_ids, removal_count = _IdList(), _IdList(), 0
        pairs = (
            ((essay, self._handout) for essay, _ in essays)
            if self._handout
            else detect_handouts(essays, self._add_note)
        )
        for essay, handout in pairs:
            if not essay.text:
                yield essay
                continue
            text = uncited_text = remove_works_cited(essay.text)
            has_list, has_handout = text != essay.text, False
            if handout and (text := handout.remove_from(text)) != uncited_text:
                # The handout can hide a heading block below it, or a list above it.
                body = strip_heading(text).strip() if essay.row is None else text
                text = remove_works_cited(body)
                has_list, has_handout = has_list or text != body, True
            removal_count += has_handout
            if has_list:
                citing_ids.add_id(essay.id)
            if not self._handout and has_directions(text):
                directions_ids.add_id(essay.id)
            if text == essay.text:
                yield essay
            elif any(index_paragraphs(text)):
                yield replace(essay, text=text)
            else:
                content = "the handout's text" if has_handout else "a list of works cited"
                error = Message(f"{essay.id} has only {content}, and no writing to score. Ask the student for it.")
                yield replace(essay, text=None, error=error)
        if self._handout:
            self._add_note(f"Left out the text of {self._template} from {format_count(removal_count, 'essay')}.")
        if citing_ids.count:
            self._add_note(f"Left out a list of works cited from {citing_ids}.")
        if directions_ids.count:
            self._add_note(
                Message(
                    t"What looks like a teacher's directions was kept in {directions_ids}. "
                    t"To leave it out, give the handout as {Parameter('template')}."
                )
            )


class _IdList:
    """A count of essays that keeps only the first ids, for a note."""

    def __init__(self) -> None:
        self.count = 0
        self._ids: list[str] = []

    def add_id(self, essay_id: str) -> None:
        self.count += 1
        if self.count <= _MAX_NAMED_IDS:
            self._ids.append(essay_id)

    def __str__(self) -> str:
        ellipsis = ", …" if self.count > _MAX_NAMED_IDS else ""
        return f"{format_count(self.count, 'essay')} ({', '.join(self._ids)}{ellipsis})"
