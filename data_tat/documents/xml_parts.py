"""Parse the XML parts of a DOCX or ODT archive."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from lxml import etree

from data_tat.file_validation import DOCUMENT_SIZE_REMEDY, check_office_file

MAX_TAGS = 1_000_000
MAX_STYLE_DEPTH = 20  # ends a cycle of styles that inherit from each other

type Element = Any  # lxml has no type annotations


@contextmanager
def open_archive(path: Path) -> Iterator[ZipFile]:
    """Open a DOCX or ODT file that passes `check_office_file`.

    Args:
        path: The file to open.

    Yields:
        The open archive.
    """
    check_office_file(path, MAX_TAGS, DOCUMENT_SIZE_REMEDY)
    with ZipFile(path) as archive:
        yield archive


def parse_part(archive: ZipFile, name: str) -> Element:
    """Parse one XML part, without loading a DTD or expanding an entity.

    Args:
        archive: The result of `open_archive`.
        name: The part's path in the archive, in any letter case.

    Returns:
        The root element, or an empty element if the archive has no XML part called `name`.

    Raises:
        ValueError: If the part has a document type declaration, which no word processor writes.
    """
    member = next((member for member in archive.infolist() if member.filename.lower() == name.lower()), None)
    if member is None or not name.lower().endswith((".xml", ".rels")):  # `MAX_TAGS` covers only these extensions
        return etree.Element("missing")
    parser = etree.XMLParser(resolve_entities=False, no_network=True, remove_comments=True, remove_pis=True)
    with archive.open(member) as stream:
        root = etree.fromstring(stream.read(member.file_size), parser)
    if root.getroottree().docinfo.doctype:
        raise ValueError(f"{name} has a document type declaration")
    return root


def get_local_name(element: Element) -> str:
    """Return the tag of `element` without its namespace."""
    return element.tag.rpartition("}")[2]


def get_attribute(element: Element | None, local_name: str) -> str | None:
    """Return the attribute `local_name` of `element` in any namespace, or None if either is missing."""
    attributes = () if element is None else element.items()
    return next((value for name, value in attributes if name.rpartition("}")[2] == local_name), None)


def find_descendant(element: Element | None, tag_path: str) -> Element | None:
    """Return the first element at `tag_path`, such as "pPr/pStyle", below `element` and in any namespace."""
    return None if element is None else element.find("{*}" + tag_path.replace("/", "/{*}"))
