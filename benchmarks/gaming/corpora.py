"""The essays of each column of the table, and the essays that padding is drawn from."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from random import Random
from typing import Self

import numpy as np

from data_tat.labels import compute_fingerprint
from data_tat.tables.loading import open_table
from datasets_asap.corpus import clean_transcription
from essay_tat.builtin.general_corpora import ASAP, ASAP2, ELLIPSE

SPLITS = ("test", "dev")
# Each column's source, and the range of its essays' word counts as quantiles of the source.
COLUMNS = {
    "stories-short": (f"{ASAP} 7", (0, 1)),
    "stories-long": (f"{ASAP} 8", (0, 1)),
    "persuasive-short": (ASAP2, (0, 0.25)),
    "persuasive-long": (ASAP2, (0.5, 0.75)),
    "learners-short": (ELLIPSE, (0, 0.25)),
    "learners-long": (ELLIPSE, (0.5, 0.75)),
}

_get_fingerprint = cache(compute_fingerprint)


def _read_columns(path: Path, *names: str) -> list[list[str]]:
    """Return each row's cells in the columns `names`. Validating the unused labels would take several times as long."""
    table = open_table(path, names)
    columns = [table.require_column(name) for name in names]
    return [[row.cells[column].strip() for column in columns] for row in table]


@dataclass(frozen=True)
class Essay:
    """An essay's `text`, and the name of its `prompt`."""

    text: str
    prompt: str


@dataclass(frozen=True)
class Column:
    """The candidate essays of one column.

    Attributes:
        essays: The essays, in random order.
        median_word_count: The median length of all essays of the source.
    """

    essays: list[Essay]
    median_word_count: float

    def iter_held_out_essays(self, fingerprints: frozenset[str]) -> Iterator[Essay]:
        """Yield the essays that are not among a model's `fingerprints`."""
        return (essay for essay in self.essays if _get_fingerprint(essay.text) not in fingerprints)


@dataclass(frozen=True)
class Corpora:
    """One split of the three corpora.

    Attributes:
        essays_by_source: The essays of each prompt of ASAP, of ASAP 2.0 and of ELLIPSE.
        seed: The seed of the essays' order and of the edits. It includes the split's name.
    """

    essays_by_source: dict[str, list[Essay]]
    seed: str

    @classmethod
    def read(cls, asap_path: Path, asap2_path: Path, ellipse_path: Path, split: str, seed: int) -> Self:
        """Read the corpora.

        Args:
            asap_path: ASAP's training_set_rel3.tsv. It has no official split, so "test" takes every other essay of a
                prompt and "dev" takes the rest.
            asap2_path: ASAP 2.0's file for `split`.
            ellipse_path: ELLIPSE's file for `split`. Its prompts count as one, so it is never padded from itself.
            split: One of `SPLITS`.
            seed: The random seed.

        Raises:
            InputError: If a file cannot be read.
        """
        essays_by_source: dict[str, list[Essay]] = {}
        for text, prompt in _read_columns(asap_path, "essay", "essay_set"):
            name = f"{ASAP} {prompt}"
            essays_by_source.setdefault(name, []).append(Essay(text, name))
        for name, essays in essays_by_source.items():
            split_essays = essays[SPLITS.index(split) :: len(SPLITS)]
            essays_by_source[name] = [Essay(clean_transcription(essay.text), name) for essay in split_essays]
        essays_by_source[ASAP2] = [Essay(*cells) for cells in _read_columns(asap2_path, "full_text", "prompt_name")]
        essays_by_source[ELLIPSE] = [Essay(text, ELLIPSE) for (text,) in _read_columns(ellipse_path, "full_text")]
        return cls(essays_by_source, f"{split} {seed}")

    def group_texts_by_prompt(self) -> dict[str, list[str]]:
        """Return the texts of each prompt of every source."""
        texts_by_prompt: dict[str, list[str]] = {}
        for essays in self.essays_by_source.values():
            for essay in essays:
                texts_by_prompt.setdefault(essay.prompt, []).append(essay.text)
        return texts_by_prompt

    def build_column(self, name: str) -> Column:
        """Return the column `name`, which is a key of `COLUMNS`."""
        source, quantiles = COLUMNS[name]
        essays = self.essays_by_source[source]
        word_counts = [len(essay.text.split()) for essay in essays]
        min_count, max_count = np.quantile(word_counts, quantiles)
        candidates = [
            essay for essay, count in zip(essays, word_counts, strict=True) if min_count <= count <= max_count
        ]
        Random(f"{self.seed} {name}").shuffle(candidates)
        return Column(candidates, float(np.median(word_counts)))
