"""Stage a browser's uploads in one directory under their original names, so that the library's readers apply."""

import os
import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath

from data_tat.atomic_io import translate_space_errors
from data_tat.errors import InputError, Message, translate_read_errors
from data_tat.essays import Essay, EssayCollection, read_essays
from data_tat.file_validation import TABLE_TYPES
from data_tat.submissions.input_files import replace_in_message
from data_tat.tables.cells import normalize_key
from data_tat.tables.loading import open_table
from data_tat.temporary_directories import create_private_directory


@dataclass(frozen=True)
class UploadedFile:
    """A file from a browser.

    Attributes:
        name: Its name on the user's computer.
        content: Its bytes.
    """

    name: str
    content: bytes = field(repr=False)

    @property
    def base_name(self) -> str:
        """`name` without any directory part, or "" if nothing usable remains."""
        name = PurePosixPath(self.name.encode(errors="replace").decode().replace("\\", "/")).name
        return "" if name == ".." else name


@dataclass
class StagedUploads:
    """Copies of uploaded files in a temporary directory.

    Attributes:
        directory: The staging directory.
        files: The copies, in upload order, without duplicates.
        handout: The copy of the teacher's handout, if one was uploaded. It is outside `directory`, so that it is
            neither read as an essay nor referenced by a table.
    """

    directory: Path
    files: list[Path] = field(default_factory=list)
    handout: Path | None = None

    @property
    def tables(self) -> list[Path]:
        """The files that are tables."""
        return [path for path in self.files if path.suffix.lower() in TABLE_TYPES]

    def add_upload(self, upload: UploadedFile) -> None:
        """Copy an upload into the directory, unless an identical file of its name is already there.

        Args:
            upload: The uploaded file. Any directory part of its name is dropped.

        Raises:
            InputError: If its name is not usable, or a different file has the same name.
        """
        destination = self.directory / upload.base_name
        with translate_read_errors(destination, "a file"):
            if destination.parent != self.directory:  # an empty name, or on Windows a name such as C:a.txt
                raise InputError(f"{upload.name!r} cannot be used as a file's name. Rename the file.")
            if not destination.exists():
                with translate_space_errors(destination):
                    destination.write_bytes(upload.content)
                self.files.append(destination)
            elif destination.read_bytes() != upload.content:
                raise InputError(f"Two different files are both called {destination.name}. Rename one of them.")

    def read_columns(self) -> list[str]:
        """Return the distinct column names of all the tables, in order."""
        return list(dict.fromkeys(column for table in self.tables for column in open_table(table).columns))

    def restore_referenced_paths(self, text_column: str | None, id_column: str | None = None) -> set[Path]:
        """Copy each upload to the relative path that a table gives it, such as essays/a.docx.

        A browser sends file names without their directories.

        Args:
            text_column: The column of essays or file names, or None to detect it.
            id_column: The column of ids, or None to detect it.

        Returns:
            The tables, the paths that they reference, and the uploads that were copied to those paths.

        Raises:
            InputError: If a table is invalid, or a referenced path cannot be created.
        """
        if not self.tables:
            return set()
        referenced_paths = set(read_essays(self.tables, text_column, id_column, "confined").paths)
        uploads_by_name = {normalize_key(path.name): path for path in self.files}
        reference_counts = Counter(normalize_key(path.name) for path in referenced_paths)
        for path in list(referenced_paths):
            name = normalize_key(path.name)
            # If paths in two directories have the same file name, the upload could belong to either student.
            if not path.exists() and reference_counts[name] == 1 and name in uploads_by_name:
                with translate_read_errors(path, "a file's name"), translate_space_errors(path):
                    path.parent.mkdir(parents=True, exist_ok=True)
                    shutil.copyfile(uploads_by_name[name], path)
                referenced_paths.add(uploads_by_name[name])
        return referenced_paths

    def read_essays(self, text_column: str | None, id_column: str | None) -> EssayCollection:
        """Read each table's essays, then every ZIP archive and every document that no table references.

        Args:
            text_column: The column of essays or file names, or None to detect it.
            id_column: The column of ids, or None to detect it.

        Returns:
            The essays, whose ids, errors and notes omit the staging directory. They are read lazily, so iterate over
            them while the directory exists.

        Raises:
            InputError: If a table is invalid.
        """
        referenced_paths = self.restore_referenced_paths(text_column, id_column)
        referenced_ids = {_get_file_id(path) for path in referenced_paths if path.exists()}
        unreferenced_files = [path for path in self.files if _get_file_id(path) not in referenced_ids]
        essays = read_essays([*self.tables, *unreferenced_files], text_column, id_column, "confined", self.handout)
        notes: list[str] = []

        def iter_essays() -> Iterator[Essay]:
            yield from map(self._strip_directory_from_essay, essays)
            notes[:] = map(self.strip_directory, essays.notes)

        return replace(essays, notes=notes, parts=[iter_essays])

    def strip_directory(self, message: str) -> Message:
        """Return `message` with the staging directory removed from its paths, and its parameter references intact."""
        if self.handout:
            message = replace_in_message(message, f"{self.handout.parent}{os.sep}", "")
        return replace_in_message(message, f"{self.directory}{os.sep}", "")

    def _strip_directory_from_essay(self, essay: Essay) -> Essay:
        essay_id = essay.id.replace(f"{self.directory}{os.sep}", "")
        return replace(essay, id=essay_id, error=essay.error and self.strip_directory(essay.error))


def _get_file_id(path: Path) -> tuple[int, int]:
    """Return the device and inode, which identify a file even on a case-insensitive file system."""
    status = path.stat()
    return status.st_dev, status.st_ino


@contextmanager
def stage_uploads(uploads: Sequence[UploadedFile], handout: UploadedFile | None = None) -> Iterator[StagedUploads]:
    """Copy uploads to an owner-only temporary directory that is deleted when the block ends.

    Args:
        uploads: The uploaded files.
        handout: The uploaded handout, or None.

    Yields:
        The staged files.

    Raises:
        InputError: If an upload cannot be staged or the block raises one. Its message omits the staging directory.
    """
    with ExitStack() as stack:
        staged_uploads = StagedUploads(stack.enter_context(create_private_directory()))
        if handout:
            (staged_uploads.handout,) = stack.enter_context(stage_uploads([handout])).files
        try:
            for upload in uploads:
                staged_uploads.add_upload(upload)
            yield staged_uploads
        except InputError as error:
            raise InputError(staged_uploads.strip_directory(error.message)) from error
