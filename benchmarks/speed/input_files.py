"""Write essays in the formats that the readers take."""

import html
import json
import shutil
import textwrap
from collections.abc import Callable, Sequence
from pathlib import Path

import docx
import matplotlib
import odfdo
import pyarrow
import pyarrow.parquet
from matplotlib.figure import Figure

from data_tat.gradebook import write_gradebook

PDF_LINE_LENGTH = 100  # characters


def _write_docx(path: Path, text: str) -> None:
    (document := docx.Document()).add_paragraph(text)
    document.save(str(path))


def _write_odt(path: Path, text: str) -> None:
    (document := odfdo.Document("text")).body.append(odfdo.Paragraph(text))
    document.save(path)


def _write_pdf(path: Path, text: str) -> None:
    with matplotlib.rc_context({"pdf.use14corefonts": True, "font.weight": "medium"}):  # much faster than embedding
        (page := Figure((8.5, 11))).text(0.1, 0.9, textwrap.fill(text, PDF_LINE_LENGTH), va="top", parse_math=False)
        page.savefig(path)


def _write_rtf(path: Path, text: str) -> None:
    escaped_text = "".join(char if char.isascii() and char not in "\\{}" else f"\\u{ord(char)}?" for char in text)
    path.write_text(f"{{\\rtf1\\ansi {escaped_text}\\par}}", "ascii")


DOCUMENT_WRITERS: dict[str, Callable[[Path, str], object]] = {
    "txt": lambda path, text: path.write_text(text, "utf-8"),
    "docx": _write_docx,
    "odt": _write_odt,
    "rtf": _write_rtf,
    "html": lambda path, text: path.write_text(f'<meta charset="utf-8"><p>{html.escape(text)}</p>', "utf-8"),
    "pdf": _write_pdf,
}
TABLE_EXTENSIONS = ("csv", "xlsx", "jsonl", "parquet")


def write_documents(directory: Path, extension: str, texts: Sequence[str]) -> Path:
    """Create `directory`, write a document of the type `extension` in it for each text, and return `directory`."""
    directory.mkdir(parents=True)
    for index, text in enumerate(texts):
        DOCUMENT_WRITERS[extension](directory / f"{index:05}.{extension}", text)
    return directory


def write_archive(directory: Path) -> Path:
    """Write the files of `directory` to a ZIP file beside it, and return that file's path."""
    return Path(shutil.make_archive(str(directory), "zip", directory))


def write_table(path: Path, texts: Sequence[str]) -> Path:
    """Write the columns `id` and `essay` to `path`, whose extension is in `TABLE_EXTENSIONS`, and return `path`."""
    rows = [{"id": str(index), "essay": text} for index, text in enumerate(texts)]
    match path.suffix:
        case ".jsonl":
            path.write_text("".join(json.dumps(row) + "\n" for row in rows))
        case ".parquet":
            pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), path)
        case _:
            write_gradebook(path, ["id", "essay"], [], ((row, []) for row in rows))
    return path
