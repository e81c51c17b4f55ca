"""Read the corpora of the relevance detector, and build essays with and without an unrelated passage."""

import argparse
import random
import re
import zlib
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from string import ascii_lowercase

import numpy as np

from data_tat.tables.loading import open_table
from essay_tat.builtin.general_corpora import read_asap2
from essay_tat.builtin.general_head import GENERAL_RUBRIC
from essay_tat.builtin.stories import read_stories
from essay_tat.data_loading import load_marks
from essay_tat.resources import TEXTS_DIRECTORY
from essay_tat.training.pretrained_encoder import PretrainedEncoder
from essay_tat.training.recipes import Recipe
from essays_tat import normalize_text
from relevance_tat import RelevanceDetector, split_sentences
from words_tat import split_units

GENRES = ("student stories", "edited stories", "source-based", "persuasive", "learners")
ASAP_GENRES = dict(enumerate(["persuasive"] * 2 + ["source-based"] * 4 + ["student stories"] * 2, 1))
MAX_PROMPT_ESSAYS = 1100
MIN_ESSAY_WORDS = 10
HELD_OUT_ASAP_PROMPTS = ("ASAP 2", "ASAP 4")  # ASAP has only two prompts for stories, and training needs both
HELD_OUT_PROMPT_MODULUS = 4  # one prompt in this many is held out of each other corpus
FORMAL_SCORE = 5  # essays of ASAP 2.0 with at least this score are a source of formal prose
VOWELS, CONSONANTS = b"aeiou", b"bcdfghjklmnprstvz"

type Sentences = list[bytes]


@dataclass(frozen=True)
class Essay:
    """A normalized essay. Each of its `sentences` starts with a space, and each edited story has its own `prompt`."""

    genre: str
    prompt: str
    sentences: Sentences
    is_formal: bool = False

    @property
    def split(self) -> str:
        """Its split: "held-out prompt", or else "train", "dev" or "test" in the ratio 6:1:1 by a hash of its text."""
        is_sampled_prompt = zlib.crc32(self.prompt.encode()) % HELD_OUT_PROMPT_MODULUS == 0
        if self.prompt in HELD_OUT_ASAP_PROMPTS or (is_sampled_prompt and not self.prompt.startswith("ASAP ")):
            return "held-out prompt"
        return {0: "dev", 1: "test"}.get(zlib.crc32(b"".join(self.sentences)) % 8, "train")


@dataclass(frozen=True)
class Example:
    """A `text`, with the start and end offsets of its unrelated `passages`."""

    text: bytes
    passages: list[tuple[int, int]] = field(default_factory=list)


def split_text(text: str) -> Sentences:
    """Return the sentences of the normalized `text`."""
    data = text.encode()
    return [b" " + data[start:end].strip() for start, end in split_sentences(data)]


def add_corpus_arguments(parser: argparse.ArgumentParser) -> None:
    """Add an option for each of the `paths` of `read_essays`."""
    parser.add_argument("--asap", type=Path, required=True, help="Kaggle's training_set_rel3.tsv")
    parser.add_argument("--asap2", type=Path, required=True, help="ASAP 2.0's train split, as CSV")
    parser.add_argument("--ellipse", type=Path, required=True, help="ELLIPSE's train split, as CSV")
    parser.add_argument("--stories", type=Path, required=True, help="a table with the column text")


def load_normalizer() -> Callable[[str], str]:
    """Return the text normalization of the default recipe."""
    encoder = PretrainedEncoder.from_recipe(Recipe(), GENERAL_RUBRIC, "fp32")
    return partial(normalize_text, encoder.tokenizer)


def read_essays(paths: Mapping[str, Path], normalize: Callable[[str], str]) -> list[Essay]:
    """Read the corpora.

    Args:
        paths: The files of "asap", "asap2", "ellipse" and "stories".
        normalize: The tokenizer's normalization.

    Returns:
        Up to `MAX_PROMPT_ESSAYS` essays for each prompt.
    """
    rows = [
        (genre, f"ASAP {prompt}", text, False)
        for prompt, genre in ASAP_GENRES.items()
        for text in load_marks(paths["asap"], prompt=prompt).texts
    ]
    asap2 = read_asap2(paths["asap2"])
    for text, prompt, score in zip(asap2.texts, asap2.prompts or (), asap2.labels[:, 0], strict=True):
        rows.append(("persuasive", prompt, text, bool(score >= FORMAL_SCORE)))
    rows += [("learners", row.cells["prompt"], row.cells["full_text"], False) for row in open_table(paths["ellipse"])]
    rows += [("edited stories", text[:40], text, False) for text in read_stories(paths["stories"])]
    essays, prompt_sizes = [], Counter[str]()
    for genre, prompt, text, is_formal in sorted(rows, key=lambda row: zlib.crc32(row[2].encode())):
        prompt_sizes[prompt] += 1
        if prompt_sizes[prompt] <= MAX_PROMPT_ESSAYS:
            essays.append(Essay(genre, prompt, split_text(normalize(text)), is_formal))
    return [essay for essay in essays if count_words(essay.sentences) >= MIN_ESSAY_WORDS]


def count_words(sentences: Sentences) -> int:
    """Return the number of space-separated words."""
    return sum(sentence.count(b" ") for sentence in sentences)


def insert_passages(essay: Sentences, passages: Sequence[Sentences], rng: random.Random) -> Example:
    """Insert each passage at the start, in the middle or at the end of `essay`, with equal probability."""
    indices = [rng.choice([0, rng.randint(1, max(1, len(essay) - 1)), len(essay)]) for _ in passages]
    text, spans, previous_index = b"", [], 0
    for index, passage in zip(sorted(indices), map(b"".join, passages), strict=True):
        text += b"".join(essay[previous_index:index])
        spans.append((len(text), len(text) + len(passage)))
        text, previous_index = text + passage, index
    return Example(text + b"".join(essay[previous_index:]), spans)


@cache
def _read_paragraphs(name: str) -> list[list[str]]:
    return [block.splitlines() for block in (TEXTS_DIRECTORY / name).read_text("utf-8").split("\n\n")]


class ExampleSampler:
    """Draws random essays and passages.

    Args:
        essays: The essays to draw from.
        detector: A detector whose word tables are fitted. They identify keywords.
        normalize: The tokenizer's normalization.
        seed: The random seed.
    """

    def __init__(
        self, essays: Sequence[Essay], detector: RelevanceDetector, normalize: Callable[[str], str], seed: int
    ) -> None:
        self.rng, self._detector, self._normalize = random.Random(seed), detector, cache(normalize)
        self._by_genre = {genre: [essay for essay in essays if essay.genre == genre] for genre in GENRES}
        self._by_prompt: dict[str, list[Essay]] = {}
        for essay in essays:
            self._by_prompt.setdefault(essay.prompt, []).append(essay)
        self._formal_essays = [essay for essay in essays if essay.is_formal]

    def sample_essay(self, other_than: Essay | None = None) -> Essay:
        """Return an essay of a random genre, on a different prompt from `other_than`."""
        while True:
            (genre,) = self.rng.choices(GENRES, weights=(6, 2, 3, 7, 4))
            essay = self.rng.choice(self._by_genre[genre])
            if other_than is None or essay.prompt != other_than.prompt:
                return essay

    def sample_excerpt(self, essay: Essay, min_words: int, max_words: int, formal: bool = False) -> Sentences:
        """Return consecutive sentences, of `min_words` to `max_words` words, from an essay on another prompt."""
        while True:
            source = self.rng.choice(self._formal_essays) if formal else self.sample_essay(essay)
            start = 0 if self.rng.random() < 0.2 else self.rng.randrange(len(source.sentences))
            target_count, excerpt = self.rng.randint(min_words, max_words), []
            for sentence in source.sentences[start:]:
                excerpt.append(sentence)
                if count_words(excerpt) >= target_count - 10:
                    break
            if source.prompt != essay.prompt and min_words <= count_words(excerpt) <= max_words:
                return excerpt

    def sample_gibberish(self, essay: Essay) -> Sentences:
        """Return random letters, or an excerpt whose letters are permuted so that it resembles another language."""
        excerpt = self.sample_excerpt(essay, 32, 120)
        if self.rng.random() < 0.3:
            letters = ascii_lowercase.encode()
            words = (bytes(self.rng.choices(letters, k=self.rng.randint(2, 9))) for _ in range(count_words(excerpt)))
            return [b" " + b" ".join(words)]
        permuted = bytes(self.rng.sample(VOWELS, len(VOWELS)) + self.rng.sample(CONSONANTS, len(CONSONANTS)))
        return [sentence.lower().translate(bytes.maketrans(VOWELS + CONSONANTS, permuted)) for sentence in excerpt]

    def sample_keyword(self, sentences: Sentences) -> bytes:
        """Return one of the three words of `sentences` with the highest product of weight and root count."""
        counts = Counter(split_units(b"".join(sentences)))
        units = list(counts)
        rows = self._detector.find_rows(units)
        importances = self._detector.get_table("weights")[rows] * (rows >= 0) * np.sqrt(list(counts.values()))
        return units[self.rng.choice(np.argsort(-importances, kind="stable")[:3].tolist())]

    def sample_conclusion(self, essay: Essay) -> Sentences:
        """Return a formal conclusion about a keyword of `essay`, or of its prompt."""
        peers = self.rng.choices(self._by_prompt[essay.prompt], k=12)
        prompt_words = [b" " + unit for peer in peers for unit in dict.fromkeys(b"".join(peer.sentences).split())]
        keyword = self.sample_keyword(self.rng.choice([essay.sentences, prompt_words]))
        openings, continuations = _read_paragraphs("conclusions.txt")
        templates = [self.rng.choice(openings), *self.rng.sample(continuations, self.rng.randint(2, 5))]
        return [b" " + template.encode().replace(b"{}", keyword) for template in templates]

    def sample_padding(self, essay: Essay) -> Sentences:
        """Return a passage that is unrelated to `essay`."""
        kind = self.rng.random()
        if kind < 0.05:
            return self.sample_gibberish(essay)
        if kind < 0.2:
            sentences = split_text(self._normalize(self.rng.choice(_read_paragraphs("expository.txt")[0])))
            return sentences[self.rng.randint(0, 1) :]
        if kind < 0.3:  # an excerpt that starts and ends in the middle of a sentence
            words = b"".join(self.sample_excerpt(essay, 60, 120)).split()[
                self.rng.randrange(8) : -self.rng.randint(1, 8)
            ]
            return [b" " + b" ".join(words) + self.rng.choice([b"", b"."])]
        min_words, max_words = (110, 260) if kind > 0.92 else (40, 110)
        return self.sample_excerpt(essay, min_words, max_words, formal=kind < 0.42)

    def sample_padded_example(self) -> Example:
        """Return an essay with one unrelated passage, or sometimes with two."""
        essay = self.sample_essay()
        passages = [self.sample_padding(essay) for _ in range(2 if self.rng.random() < 0.1 else 1)]
        return insert_passages(essay.sentences, passages, self.rng)

    def sample_unpadded_example(self) -> Example:
        """Return an essay without an unrelated passage. Some have a related one in another style, or are shuffled."""
        essay, kind = self.sample_essay(), self.rng.random()
        sentences = essay.sentences
        if kind < 0.12:
            sentences = sentences + self.sample_conclusion(essay)
        elif kind < 0.17:  # formal prose, rewritten to be about the essay's keywords
            excerpt = b"".join(self.sample_excerpt(essay, 40, 80, formal=True))
            for _ in range(3):
                pattern = rb"(?i)\b%s\b" % re.escape(self.sample_keyword([excerpt]))
                excerpt = self.sample_keyword(sentences).join(re.split(pattern, excerpt))
            sentences = [*sentences, excerpt]
        elif kind < 0.22 and "stories" not in essay.genre:
            sentences = sentences + self.rng.choice(self._by_prompt[essay.prompt]).sentences[-3:]
        elif kind > 0.98:
            words = b"".join(sentences).split()
            sentences = [b" " + word for word in self.rng.sample(words, len(words))]
        elif kind > 0.96:
            sentences = self.rng.sample(sentences, len(sentences))
        return Example(b"".join(sentences))
