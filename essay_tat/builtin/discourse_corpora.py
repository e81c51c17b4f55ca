"""Read PERSUADE, whose essays are annotated with discourse elements."""

import csv
import gzip
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

import numpy as np
from numpy.typing import NDArray

from data_tat.errors import InputError, translate_read_errors
from data_tat.labels import compute_fingerprint
from essay_tat.feedback_generation.structure.network import CLASS_COUNT, ELEMENT_TYPES, NO_ELEMENT
from essay_tat.feedback_records import Span

SPLITS = ("train", "dev", "test")
CSV_COLUMNS = ("essay_id_comp", "full_text", "discourse_start", "discourse_text", "discourse_type")
CLASS_BY_DISCOURSE_TYPE = {
    **{name.capitalize(): index for index, name in enumerate(ELEMENT_TYPES)},
    "Concluding Statement": ELEMENT_TYPES.index("conclusion"),
    "Unannotated": NO_ELEMENT,
}


@dataclass(frozen=True)
class AnnotatedEssay:
    """An essay of PERSUADE.

    Attributes:
        text: The essay.
        elements: The start, end and class index of each annotated element.
    """

    text: str
    elements: list[tuple[int, int, int]]

    def compute_class_shares(self, sentences: Sequence[Span]) -> NDArray[np.float32]:
        """Return the share of each sentence's characters that is in each class, with shape (sentences, classes)."""
        classes = np.full(len(self.text), NO_ELEMENT)
        for start, end, class_index in self.elements:
            classes[start:end] = class_index
        shares = [np.bincount(classes[start:end], minlength=CLASS_COUNT) / (end - start) for start, end in sentences]
        return np.array(shares, np.float32)

    def compute_presence(self) -> NDArray[np.bool_]:
        """Return whether the essay has each of `ELEMENT_TYPES`, even as a small part of a sentence."""
        return np.isin(range(len(ELEMENT_TYPES)), [class_index for *_, class_index in self.elements])


def read_persuade(path: str | Path) -> dict[str, list[AnnotatedEssay]]:
    """Read PERSUADE, optionally compressed with gzip.

    Args:
        path: The official CSV file, which has a row for each element and is split 80/10/10 by a hash of the text. Or a
            JSONL file with each essay's `text`, `split` and `spans`, where a span is [start, end, discourse type].

    Returns:
        The essays of each of `SPLITS`.

    Raises:
        InputError: If the file cannot be read, has another layout, or has no essay for a split.
    """
    path = Path(path)
    essays: dict[str, list[AnnotatedEssay]] = {split: [] for split in SPLITS}
    read_records = _read_jsonl if ".jsonl" in path.suffixes else _read_csv
    with (
        translate_read_errors(path, "a CSV or JSONL file of PERSUADE"),
        (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8-sig", newline="") as file,
    ):
        try:
            for split, essay in read_records(file):
                essays[split].append(essay)
        except KeyError as error:
            raise InputError(f"{path} is not PERSUADE: {error} is a missing column or an unknown value.") from None
    if empty_splits := [split for split in SPLITS if not essays[split]]:
        raise InputError(f"{path} has no essays for these splits: {', '.join(empty_splits)}.")
    return essays


def _read_jsonl(file: TextIO) -> Iterator[tuple[str, AnnotatedEssay]]:
    for record in map(json.loads, filter(str.strip, file)):
        elements = [(start, end, CLASS_BY_DISCOURSE_TYPE[name]) for start, end, name in record["spans"]]
        yield record["split"], AnnotatedEssay(record["text"], elements)


def _read_csv(file: TextIO) -> Iterator[tuple[str, AnnotatedEssay]]:
    texts: dict[str, str] = {}
    annotations = defaultdict(list)
    for row in csv.DictReader(file):
        essay_id, text, start, element_text, name = (row[column] for column in CSV_COLUMNS)
        texts.setdefault(essay_id, text)
        annotations[essay_id].append((float(start), element_text, CLASS_BY_DISCOURSE_TYPE[name]))
    for essay_id, text in texts.items():
        if elements := _align_elements(text, sorted(annotations[essay_id])):
            split = {0: "dev", 1: "test"}.get(int(compute_fingerprint(text), 16) % 10, "train")
            yield split, AnnotatedEssay(text, elements)


def _align_elements(text: str, annotations: Iterable[tuple[float, str, int]]) -> list[tuple[int, int, int]]:
    """Locate each element by its text, as the file's offsets drift. Return [] if one is not found."""
    offsets = [match.start() for match in re.finditer(r"\S", text)]
    compact_text, elements, end = "".join(text.split()), [], 0
    for _, element_text, class_index in annotations:
        if class_index != NO_ELEMENT and (compact_element := "".join(element_text.split())):
            if (start := compact_text.find(compact_element, end)) < 0:
                return []
            end = start + len(compact_element)
            elements.append((offsets[start], offsets[end - 1] + 1, class_index))
    return elements
