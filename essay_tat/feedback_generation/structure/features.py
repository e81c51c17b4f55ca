"""Turn an essay into topic-independent features: n-grams of general words, positions and similarities."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import Self

import numpy as np
from numpy.typing import NDArray

from essay_tat.feedback_generation.sentences import split_paragraph_sentences, split_paragraphs
from essay_tat.feedback_records import Span

SEQUENCE_FEATURE_COUNT, PARAGRAPH_FEATURE_COUNT = 18, 14
STOP_WORD_COUNT = 80  # the most frequent words, which similarities ignore
STEM_LENGTH = 5  # characters; a prefix also matches most misspellings of a word
MIN_TOPIC_SENTENCE_RATIO = 0.2  # a word in this share of the sentences, and in three or more, names the essay's topic
MAX_PARAGRAPH_RATIO = 0.85  # an essay with a larger share of its tokens in one paragraph counts as having no paragraphs
# The first tokens of every lexicon: two that separate sentences, and the placeholders.
SPECIAL_TOKENS = ("$", "^", "<word>", "<topic>", "<number>", "<-ing>", "<-ed>", "<-ly>", "<-s>")
UNKNOWN_WORD_ID = SPECIAL_TOKENS.index("<word>")
_TOKEN = re.compile(r"[^\W_]+|[.,!?:;\"(%]")
_NORMALIZED_CHARACTERS = str.maketrans({"“": '"', "”": '"', "'": None, "’": None, "‘": None})
_SUFFIX = re.compile(r"(?:ing|ed|ly|s)$")


@dataclass(frozen=True)
class TokenizedEssay:
    """An essay's sentences.

    Attributes:
        spans: Each sentence's offsets.
        tokens: Each sentence's lowercase words, without apostrophes, and its punctuation marks.
        paragraph_indices: The index of each sentence's paragraph.
    """

    spans: list[Span]
    tokens: list[list[str]]
    paragraph_indices: list[int]

    @classmethod
    def from_text(cls, text: str) -> Self:
        """Split and tokenize `text`."""
        paragraphs = [split_paragraph_sentences(text, paragraph) for paragraph in split_paragraphs(text)]
        spans = [span for paragraph in paragraphs for span in paragraph]
        tokens = [_TOKEN.findall(text[start:end].translate(_NORMALIZED_CHARACTERS).lower()) for start, end in spans]
        return cls(spans, tokens, [index for index, paragraph in enumerate(paragraphs) for _ in paragraph])


class Lexicon:
    """The words and punctuation marks that are common under many topics. Any other token becomes a placeholder.

    Attributes:
        words: The tokens, most frequent first.
        token_index: The id of each of `SPECIAL_TOKENS` and `words`.
    """

    def __init__(self, words: Sequence[str]) -> None:
        self.words = list(words)
        self.token_index = build_index([*SPECIAL_TOKENS, *words])
        self._stop_words = frozenset(words[:STOP_WORD_COUNT])

    def extract_stems(self, essay: TokenizedEssay) -> list[set[str]]:
        """Return the stems of each sentence's content words."""
        return [
            {token[:STEM_LENGTH] for token in tokens if len(token) > 2 and token not in self._stop_words}
            for tokens in essay.tokens
        ]

    def generalize_tokens(self, essay: TokenizedEssay) -> list[list[str]]:
        """Return each sentence's tokens, with a placeholder for each that is not in the lexicon."""
        stem_counts = Counter(stem for stems in self.extract_stems(essay) for stem in stems)
        min_topic_count = max(3, MIN_TOPIC_SENTENCE_RATIO * len(essay.tokens))

        def get_placeholder(token: str) -> str:
            if token[0].isdigit():
                return "<number>"
            if stem_counts[token[:STEM_LENGTH]] >= min_topic_count:
                return "<topic>"
            return f"<-{suffix[0]}>" if (suffix := _SUFFIX.search(token)) else "<word>"

        return [
            [token if token in self.token_index else get_placeholder(token) for token in tokens]
            for tokens in essay.tokens
        ]


def extract_ngrams(tokens: Sequence[str]) -> set[str]:
    """Return a sentence's unigrams and bigrams, and its first one to three tokens after a "^"."""
    openings = (" ".join(["^", *tokens[:length]]) for length in (1, 2, 3))
    return {*tokens, *map(" ".join, pairwise(tokens)), *openings}


@dataclass(frozen=True)
class EssayFeatures:
    """The network's input for one essay.

    Attributes:
        token_ids: The ids of each sentence's tokens after two separators, concatenated.
        token_counts: The number of those ids in each sentence, of shape (sentences,).
        ngram_ids: The ids of each sentence's n-grams, concatenated.
        ngram_counts: The number of those ids in each sentence, of shape (sentences,).
        sequence_features: Shape (sentences, `SEQUENCE_FEATURE_COUNT`).
        paragraph_features: Shape (sentences, `PARAGRAPH_FEATURE_COUNT`). All are 0 in an essay without paragraphs.
    """

    token_ids: NDArray[np.int64]
    token_counts: NDArray[np.int64]
    ngram_ids: NDArray[np.int64]
    ngram_counts: NDArray[np.int64]
    sequence_features: NDArray[np.float32]
    paragraph_features: NDArray[np.float32]


def build_index(items: Iterable[str]) -> dict[str, int]:
    """Return the index of each of `items`, which must be unique."""
    return {item: index for index, item in enumerate(items)}


def compute_features(essay: TokenizedEssay, lexicon: Lexicon, ngram_index: Mapping[str, int]) -> EssayFeatures:
    """Compute the network's input.

    Args:
        essay: An essay with at least one sentence.
        lexicon: The general words.
        ngram_index: The id of each known n-gram. Other n-grams are ignored.

    Returns:
        The features.
    """
    sentences = lexicon.generalize_tokens(essay)
    token_ids = [[lexicon.token_index[token] for token in ("$", "^", *tokens)] for tokens in sentences]
    # Sorting fixes the order of summation, which would otherwise depend on the process's hash seed.
    ngram_ids = [
        sorted(ngram_index[ngram] for ngram in extract_ngrams(tokens) if ngram in ngram_index) for tokens in sentences
    ]
    stem_matrix = _build_stem_matrix(lexicon.extract_stems(essay))
    vectors = stem_matrix * np.log1p(len(stem_matrix) / stem_matrix.sum(0))  # inverse sentence frequency
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-6)
    similarities = vectors @ vectors.T
    np.fill_diagonal(similarities, 0)
    lengths = np.array([len(tokens) + 1 for tokens in essay.tokens])
    return EssayFeatures(
        *_concatenate_ids(token_ids),
        *_concatenate_ids(ngram_ids),
        _compute_sequence_features(lengths, similarities, stem_matrix),
        _compute_paragraph_features(lengths, similarities, np.array(essay.paragraph_indices)),
    )


def _concatenate_ids(sentence_ids: Sequence[list[int]]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return all ids in order, and the number in each sentence."""
    return np.fromiter(chain.from_iterable(sentence_ids), np.int64), np.fromiter(map(len, sentence_ids), np.int64)


def _build_stem_matrix(sentence_stems: Sequence[set[str]]) -> NDArray[np.float32]:
    """Return whether each sentence has each of the essay's stems, with shape (sentences, stems)."""
    stem_index = build_index(sorted(set().union(*sentence_stems)))
    matrix = np.zeros((len(sentence_stems), len(stem_index)), np.float32)
    for row, stems in zip(matrix, sentence_stems, strict=True):
        row[[stem_index[stem] for stem in stems]] = 1
    return matrix


def _compute_sequence_features(lengths: NDArray, similarities: NDArray, stem_matrix: NDArray) -> NDArray[np.float32]:
    """Return the features that need no paragraph breaks, scaled to about unit range."""
    count = len(lengths)
    indices, ends = np.arange(count), lengths.cumsum()
    stem_counts, cumulative_counts = stem_matrix.sum(1).clip(1), stem_matrix.cumsum(0)
    columns = [
        (ends - lengths) / ends[-1],
        ends / ends[-1],
        1 / (1 + indices),
        1 / (count - indices),
        np.log1p(ends - lengths) / 3 - 1,
        np.log1p(ends[-1] - ends) / 3 - 1,
        np.log(lengths / 20),
        np.full(count, np.log(count / 20)),
        3 * np.r_[0, similarities.diagonal(1)],
        3 * np.r_[similarities.diagonal(1), 0],
        3 * np.tril(similarities).max(1),
        3 * np.triu(similarities).max(1),
        3 * similarities[:, :3].max(1),
        3 * similarities[:, -3:].max(1),
        10 * similarities.mean(1),
        similarities.mean(1) / similarities.mean(1).max().clip(1e-6),
        2 * (stem_matrix * (cumulative_counts == 1)).sum(1) / stem_counts,  # stems that are new here
        2 * (stem_matrix * (cumulative_counts < cumulative_counts[-1])).sum(1) / stem_counts,  # stems that recur later
    ]
    return np.stack(columns, 1, dtype=np.float32)


def _compute_paragraph_features(lengths: NDArray, similarities: NDArray, paragraphs: NDArray) -> NDArray[np.float32]:
    """Return the features that need paragraph breaks. `paragraphs` has each sentence's paragraph index."""
    paragraph_lengths = np.bincount(paragraphs, lengths)
    if paragraph_lengths.max() > MAX_PARAGRAPH_RATIO * lengths.sum():
        return np.zeros((len(lengths), PARAGRAPH_FEATURE_COUNT), np.float32)
    sentence_counts = np.bincount(paragraphs)[paragraphs]
    indices = np.arange(len(lengths)) - np.searchsorted(paragraphs, paragraphs)  # within the paragraph
    paragraph_ends = paragraph_lengths.cumsum()[paragraphs] / lengths.sum()
    paragraph_starts = paragraph_ends - paragraph_lengths[paragraphs] / lengths.sum()
    # A title, a greeting or a signature does not displace the first or the last paragraph.
    is_first, is_last = paragraph_starts < 0.03, paragraph_ends > 0.97
    is_same_paragraph = paragraphs[:, None] == paragraphs
    other_similarities = similarities * ~is_same_paragraph
    columns = [
        np.ones(len(lengths)),
        indices == 0,
        indices == sentence_counts - 1,
        indices / sentence_counts,
        np.log(sentence_counts / 4),
        paragraph_starts,
        paragraph_ends,
        is_first,
        is_last,
        3 * (other_similarities * is_first).max(1),
        3 * (other_similarities * is_last).max(1),
        3 * (other_similarities * (indices == 0)).max(1),
        10 * (similarities * is_same_paragraph).sum(1) / sentence_counts,
        np.full(len(lengths), np.log(len(paragraph_lengths) / 5)),
    ]
    return np.stack(columns, 1, dtype=np.float32)
