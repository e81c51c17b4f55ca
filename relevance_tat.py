"""Find passages that are unrelated to the rest of an essay, such as padding, gibberish or another language.

Every run of sentences is a candidate. A small MLP scores each from its similarity to the remaining sentences in topic,
style and vocabulary. It runs on the CPU, in NumPy, whose calls on small arrays cost a third of torch's. A float32 pass
clears most essays, and float64 decides the others, so no device or precision setting changes the result.
"""

import math
import re
import zlib
from dataclasses import dataclass
from functools import cache
from itertools import chain, compress, pairwise
from typing import TYPE_CHECKING

import numpy as np
import torch
from numpy.typing import DTypeLike
from torch import Tensor

try:  # See modeling_tat.py for why both import forms are needed.
    if TYPE_CHECKING or not __package__:
        from words_tat import WORD_PATTERN, Array, TableModule, index_first_occurrences, split_units
    else:
        from .words_tat import WORD_PATTERN, Array, TableModule, index_first_occurrences, split_units
except ImportError:
    raise

# These sizes are part of the checkpoint format.
VOCABULARY_SIZE = 22_000
COMMON_UNIT_COUNT = 768  # the vocabulary's first entries, which are frequent on any topic and have style vectors
TOPIC_SIZE = 160
STYLE_SIZE = 16
LAYER_SIZES = (160, 96, 48, 1)
FIXED_POINT_SCALE = 2**20  # of the int32 tables

MIN_PASSAGE_WORDS = 30
MAX_PASSAGE_SENTENCES = 24
MIN_REMAINING_WORDS = 50
# A text of two short, unrelated halves does not show which is the essay, so neither is dropped.
MIN_REMAINING_WORDS_AT_EDGE = 106
# A passage that is longer than this must be shorter than the remaining text.
MAX_MAJORITY_WORDS = 110
MAX_PASSAGES_PER_WINDOW = 4
WINDOW_SENTENCES = 72
MAX_STEMS = 192  # per window; it bounds the (stems, stems) similarity matrix
STEM_BYTES = 5
MAX_SUFFIX_BYTES = 3  # an unknown word is looked up again without a suffix of up to this length
MAX_WORD_BYTES = 16  # a longer word, as in a script without spaces, counts as several
UNKNOWN_WORD_WEIGHT = 0.4
MIN_SYNONYM_COSINE = 0.35
EPSILON = 1e-6
WORD_BYTES = frozenset(byte for byte in range(256) if WORD_PATTERN.match(bytes([byte])))
FLOAT32_MARGIN = 0.5  # log odds; float32's rounding error is about a ten-thousandth of this

# Normalization removes line breaks, so a capitalized function word also starts a sentence after a missing full stop.
SENTENCE_BOUNDARY_PATTERN = re.compile(
    rb"[.!?]+(?![0-9])[\"')]*|\b[a-z]++(?= (?=[A-Z])(?:An?|The|This|These|There|They|It|In|If|On|One|My|We|He|She|You"
    rb"|When|What|Many|Most|Some|To|For|As|At|After|Also|Another|But|So|Then|Dear|Do|Have|First|People) )"
)


def split_sentences(text: bytes) -> list[tuple[int, int]]:
    """Return the start and end offsets of sentences that together cover `text`. Each has a word, if `text` has one."""
    offsets = [0]
    for start, end in pairwise([0, *(match.end() for match in SENTENCE_BOUNDARY_PATTERN.finditer(text)), len(text)]):
        if WORD_PATTERN.search(text, start, end) or len(offsets) == 1:
            offsets.append(end)
        else:
            offsets[-1] = end
    return list(pairwise(offsets))


def hash_unit(unit: bytes) -> int:
    """Return the signed 32-bit key of a normalized unit."""
    return zlib.crc32(unit) - 2**31


@dataclass
class SentenceFeatures:
    """The sentences of one window, and the word stems that carry the most weight in them.

    Attributes:
        word_counts: Shape (sentences,).
        topics: The weighted sum of the words' topic vectors, of shape (sentences, TOPIC_SIZE).
        styles: The sum of the units' style vectors, of shape (sentences, STYLE_SIZE).
        statistics: The log word count, the fraction of unknown words, and how much the sentence resembles an essay's
            opening and its ending, of shape (sentences, 4).
        stem_counts: Shape (sentences, stems).
        stem_topics: Unit vectors, or zero for an unknown word, of shape (stems, TOPIC_SIZE).
        stem_weights: How specific each stem is to a topic, from 0 to 1, of shape (stems,).
        stem_similarities: From 0 for unrelated stems to 1, of shape (stems, stems).
    """

    word_counts: Array
    topics: Array
    styles: Array
    statistics: Array
    stem_counts: Array
    stem_topics: Array
    stem_weights: Array
    stem_similarities: Array


def _multiply_matrices(left: Array, right: Array) -> Array:
    """Return `left @ right` for two matrices. NumPy's BLAS would start threads that compete with the encoder's."""
    product = np.empty((len(left), right.shape[1]), left.dtype)
    torch.mm(torch.from_numpy(left), torch.from_numpy(right), out=torch.from_numpy(product))  # `out` bypasses autocast
    return product


def _clamp_array(values: Array, low: float = -math.inf, high: float = math.inf) -> Array:
    """Clamp `values` in place, and return it. On large arrays this is three times as fast as `np.minimum`."""
    torch.from_numpy(values).clamp_(low, high)
    return values


@cache
def _list_ranges(sentence_count: int) -> Array:
    """Return the start and exclusive end of each run of up to `MAX_PASSAGE_SENTENCES` sentences, of shape (runs, 2)."""
    starts, ends = np.triu_indices(sentence_count + 1, 1)
    return np.stack([starts, ends], 1)[ends - starts <= MAX_PASSAGE_SENTENCES]


def list_candidates(word_counts: Array) -> Array:
    """Return each possible passage's first sentence index and exclusive end index, of shape (candidates, 2)."""
    ranges = _list_ranges(len(word_counts))
    passage_words, remaining_words = _sum_groups(word_counts, ranges)
    is_at_edge = (ranges[:, 0] == 0) | (ranges[:, 1] == len(word_counts))
    mask = remaining_words >= np.where(is_at_edge, MIN_REMAINING_WORDS_AT_EDGE, MIN_REMAINING_WORDS)
    mask &= (passage_words >= MIN_PASSAGE_WORDS) & (passage_words <= np.maximum(remaining_words, MAX_MAJORITY_WORDS))
    return ranges[mask]


def _sum_groups(values: Array, candidates: Array) -> Array:
    """Sum `values`, of shape (sentences, ...), inside and outside each candidate. The shape is (2, candidates, ...)."""
    prefix_sums = np.zeros((len(values) + 1, *values.shape[1:]), values.dtype)
    values.cumsum(0, out=prefix_sums[1:])
    sums = prefix_sums.take(candidates.T, 0)
    np.subtract(sums[1], sums[0], out=sums[0])
    np.subtract(prefix_sums[-1], sums[0], out=sums[1])
    return sums


def _compute_cosines(dot_products: Array, first_norms: Array, second_norms: Array, minimum: float) -> Array:
    """Divide `dot_products` by the root of the product of two squared norms, which is raised to `minimum` first."""
    denominators = _clamp_array(first_norms * second_norms, minimum)
    return np.divide(dot_products, np.sqrt(denominators, out=denominators), out=denominators)


def _compute_part_products(gram: Array, candidates: Array) -> Array:
    """Return the dot products of the sums of the sentences before, inside and after each candidate.

    Args:
        gram: The sentences' dot products, of shape (channels, sentences, sentences).
        candidates: The result of `list_candidates`.

    Returns:
        Shape (3, 3, channels, candidates).
    """
    sentence_count = gram.shape[1]
    summed_areas = np.zeros((len(gram), sentence_count + 1, sentence_count + 1))  # float64, as differences cancel
    summed_areas[:, 1:, 1:] = gram.cumsum(1, np.float64).cumsum(2)
    edges = np.zeros((4, len(candidates)), np.int64)
    edges[1:3], edges[3] = candidates.T, sentence_count
    corners = summed_areas.reshape(len(gram), -1).take(edges[:, None] * (sentence_count + 1) + edges, 1)
    return np.diff(np.diff(corners, axis=1), axis=2).astype(gram.dtype).transpose(1, 2, 0, 3)


def _compute_similarity_features(
    gram: Array, squared_norms: Array, masks: Array, word_counts: Array, boundaries: Array
) -> Array:
    """Compare each sentence with the other sentences of two groups: the passage and the remaining text.

    Args:
        gram: The sentences' dot products, of shape (channels, sentences, sentences).
        squared_norms: Of each group's sum, of shape (channels, 2, candidates).
        masks: 1 for each group's members, of shape (sentences, 2, candidates).
        word_counts: Shape (sentences,).
        boundaries: The sentences on either side of each seam, from -1 to the sentence count, of shape (4, candidates).

    Returns:
        Summaries of the cosines, of shape (channels, features, candidates).
    """
    sentence_count, _, candidate_count = masks.shape
    own_products = gram.diagonal(0, 1, 2)
    off_diagonal = (gram * ~np.eye(sentence_count, dtype=bool)).reshape(-1, sentence_count)
    other_products = _multiply_matrices(off_diagonal, masks.reshape(sentence_count, -1)).reshape(-1, *masks.shape)
    other_norms = -2 * other_products  # a group's squared norm without each member, computed in place
    other_norms -= own_products[..., None, None]
    other_norms *= masks
    other_norms += squared_norms[:, None]
    cosines = _compute_cosines(other_products, own_products[..., None, None], other_norms, EPSILON)
    margins, inside, outside = cosines[:, :, 0] - cosines[:, :, 1], masks[:, 0], masks[:, 1]
    extremes = [(cosines[:, :, 1] - 2 * outside).max(1), (margins + 4 * outside).min(1), (margins - 4 * inside).max(1)]
    weights = masks * word_counts[:, None, None]
    mean_cosines = np.einsum("dsgc,smc->dmgc", cosines, weights) / weights.sum(0)[:, None]

    is_sentence = (boundaries >= 0) & (boundaries < sentence_count)
    boundary_cosines = cosines.transpose(0, 2, 1, 3)[:, :, boundaries % sentence_count, np.arange(candidate_count)]
    # An index of up to two before the first sentence, or after the last, selects the zero padding at the end.
    pair_cosines = np.zeros((len(gram), sentence_count + 2, sentence_count + 2), gram.dtype)
    norms = np.sqrt(np.maximum(own_products, EPSILON))
    pair_cosines[:, :-2, :-2] = gram / (norms[:, None] * norms[..., None])
    neighbors = np.concatenate([boundaries + 1, boundaries[::2] - 1, boundaries[3:]])
    features = [
        np.stack(extremes, 1),
        mean_cosines.reshape(len(gram), -1, candidate_count),
        (boundary_cosines * is_sentence).reshape(len(gram), -1, candidate_count),
        pair_cosines[:, boundaries[[0, 1, 2, 3, 0, 2, 0]], neighbors],
    ]
    return np.concatenate(features, 1)


def _compute_overlap_features(sentences: SentenceFeatures, candidates: Array, squared_norms: Array) -> Array:
    """Measure how many content words the passage and the remaining text share.

    Args:
        sentences: The window.
        candidates: The result of `list_candidates`.
        squared_norms: Of the sums of the topics inside and outside each candidate, of shape (2, candidates).

    Returns:
        Shape (features, candidates).
    """
    counts = _sum_groups(sentences.stem_counts, candidates)  # (2, candidates, stems); [::-1] selects the other group
    root_counts = np.sqrt(counts)
    root_counts *= sentences.stem_weights
    is_present = _clamp_array(counts, high=1)
    similarities = _multiply_matrices(is_present.reshape(-1, counts.shape[2]), sentences.stem_similarities)
    matches = _clamp_array(similarities, high=1).reshape(counts.shape)[::-1] * root_counts
    shared = is_present[::-1] * root_counts
    stem_products = _multiply_matrices(sentences.topics, sentences.stem_topics.T)  # (sentences, stems)
    alignments = _sum_groups(stem_products, candidates)[::-1] * root_counts
    other_norms = np.sqrt(np.maximum(squared_norms[::-1], EPSILON**2))

    # torch reduces short rows faster than NumPy.
    total, shared_sum, match_sum = (torch.from_numpy(rows).sum(2).numpy() for rows in (root_counts, shared, matches))
    root_counts -= shared
    *maxima, max_alignment = (
        torch.from_numpy(rows).amax(2).numpy() for rows in (shared, matches, root_counts, alignments)
    )
    alignment_norm, shared_norm = (
        np.sqrt(np.einsum("gck,gck->gc", rows, rows)) for rows in (_clamp_array(alignments, 0), shared)
    )
    features = [shared_sum / (total + 1), match_sum / (total + 1), *maxima, max_alignment / other_norms]
    features += [alignment_norm / other_norms, np.log1p(total), shared_norm]
    return np.stack(features, 1).reshape(-1, len(candidates))


def compute_candidate_features(sentences: SentenceFeatures, candidates: Array) -> Array:
    """Return the MLP's inputs, of shape (candidates, LAYER_SIZES[0]), for the result of `list_candidates`."""
    statistics, word_counts = sentences.statistics, sentences.word_counts
    (starts, ends), indices = np.ascontiguousarray(candidates.T), np.arange(len(word_counts))[:, None]
    is_inside = (indices >= starts) & (indices < ends)
    masks = np.stack([is_inside, ~is_inside], 1).astype(statistics.dtype)
    boundaries = np.array([starts - 1, starts, ends - 1, ends])

    channels = sentences.topics, sentences.styles, np.sqrt(sentences.stem_counts) * sentences.stem_weights
    gram = np.array([_multiply_matrices(vectors, vectors.T) for vectors in channels])
    products = _compute_part_products(gram, candidates)
    squared_norms = np.stack([products[1, 1], products[::2, ::2].sum((0, 1))], 1)
    group_cosines = _compute_cosines(products[1, 0] + products[1, 2], squared_norms[:, 0], squared_norms[:, 1], EPSILON)
    similarities = _compute_similarity_features(gram, squared_norms, masks, word_counts, boundaries)
    first, second = [0, 1, 1], [2, 0, 2]  # the pairs of parts
    part_cosines = _compute_cosines(
        products[first, second], products[first, first], products[second, second], EPSILON**4
    )

    values = np.vstack([sentences.styles.T, statistics.T * word_counts, word_counts])
    group_sums = _multiply_matrices(values, masks.reshape(len(masks), -1)).reshape(len(values), 2, -1)
    words_before = (word_counts.cumsum() - word_counts)[starts]
    side_word_counts = np.array([words_before, group_sums[-1, 1] - words_before])
    padded_statistics = np.vstack([statistics, np.zeros_like(statistics[0])])  # the last row is also index -1
    blocks = [
        np.concatenate([group_cosines[:, None], similarities], 1),
        _compute_overlap_features(sentences, candidates, squared_norms[0]),
        padded_statistics[boundaries].transpose(0, 2, 1),
        statistics[[0, -1], 2:].repeat(len(candidates)),
        np.log(ends - starts),
        np.concatenate([group_sums[:-1] / group_sums[-1], np.log(group_sums[-1:])]).transpose(1, 0, 2),
        np.log1p(side_word_counts),
        side_word_counts > 0,
        part_cosines[:, :2].transpose(1, 0, 2),  # in topic and style
    ]
    return np.concatenate([block.reshape(-1, len(candidates)) for block in blocks], dtype=statistics.dtype).T


class RelevanceDetector(TableModule):
    """The fitted tables and the search. The tables are indexed by word, so they serve any tokenizer."""

    keys: Tensor  # (VOCABULARY_SIZE,): each unit's `hash_unit`, ascending
    rows: Tensor  # (VOCABULARY_SIZE,): each key's row in the next four tables
    topics: Tensor  # (VOCABULARY_SIZE, TOPIC_SIZE / 2); two 4-bit values a byte, centered on 7.5
    weights: Tensor  # (VOCABULARY_SIZE,): 255 times each word's weight
    styles: Tensor  # (COMMON_UNIT_COUNT, STYLE_SIZE + 2); the last columns score a sentence as an opening and an ending
    threshold: Tensor  # (1,): the log odds above which a passage is unrelated

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("topics", torch.zeros(VOCABULARY_SIZE, TOPIC_SIZE // 2, dtype=torch.uint8))
        self.register_buffer("weights", torch.zeros(VOCABULARY_SIZE, dtype=torch.uint8))
        shapes = {"keys": [VOCABULARY_SIZE], "rows": [VOCABULARY_SIZE], "threshold": [1]}
        shapes["styles"] = [COMMON_UNIT_COUNT, STYLE_SIZE + 2]
        for index, (input_size, output_size) in enumerate(pairwise(LAYER_SIZES)):
            shapes[f"layer_{index}"] = [input_size + 1, output_size]  # the last row is the bias
        for name, shape in shapes.items():
            self.register_buffer(name, torch.zeros(shape, dtype=torch.int32))

    def find_rows(self, units: list[bytes]) -> Array:
        """Return the row of each normalized unit or of its longest known prefix, or else -1, of shape (units,)."""
        keys, rows = self.get_table("keys"), self.get_table("rows")

        def look_up_rows(queries: list[bytes]) -> Array:
            query_keys = np.fromiter(map(hash_unit, queries), keys.dtype, len(queries))
            indices = keys[:-1].searchsorted(query_keys)
            return np.where(keys[indices] == query_keys, rows[indices], -1)

        unit_rows = look_up_rows(units)
        unknown_indices = np.flatnonzero(unit_rows < 0)
        prefixes = [
            units[index][: max(len(units[index]) - suffix_length, STEM_BYTES - 1)]
            for index in unknown_indices.tolist()
            for suffix_length in range(MAX_SUFFIX_BYTES, 0, -1)
        ]
        for prefix_rows in look_up_rows(prefixes).reshape(-1, MAX_SUFFIX_BYTES).T:  # a longer prefix overwrites
            unit_rows[unknown_indices[prefix_rows >= 0]] = prefix_rows[prefix_rows >= 0]
        return unit_rows

    def compute_sentence_features(
        self, sentences: list[list[bytes]], dtype: DTypeLike = np.float64
    ) -> SentenceFeatures:
        """Look up the units of each sentence, as `split_units` gives them. There must be at least one unit."""
        all_units = list(chain.from_iterable(sentences))
        first_indices = index_first_occurrences(all_units)
        is_first = first_indices == np.arange(len(all_units))
        units, unit_indices = list(compress(all_units, is_first.tolist())), (is_first.cumsum() - 1)[first_indices]
        row_offsets = np.repeat(np.arange(len(sentences)) * len(units), list(map(len, sentences)))

        def count_by_sentence(columns: Array) -> Array:
            cell_counts = np.bincount(row_offsets + columns, minlength=len(sentences) * len(units))
            return cell_counts.reshape(len(sentences), -1).astype(dtype)

        rows = self.find_rows(units)
        is_known, is_common = rows >= 0, (rows >= 0) & (rows < COMMON_UNIT_COUNT)
        sizes = np.ceil(np.array([len(unit) if unit[0] in WORD_BYTES else 0 for unit in units]) / MAX_WORD_BYTES)
        weights = np.where(is_known, self.get_table("weights")[rows] / 255, UNKNOWN_WORD_WEIGHT) * (sizes > 0)
        packed_topics = self.get_table("topics").take(rows, 0)
        topics = np.concatenate([packed_topics >> 4, packed_topics & 15], 1).astype(dtype) - 7.5
        topics *= (is_known / np.sqrt(np.einsum("ut,ut->u", topics, topics)))[:, None]
        styles = self.get_table("styles").take(rows, 0, mode="clip") * (is_common / FIXED_POINT_SCALE)[:, None]
        counts = count_by_sentence(unit_indices)
        sums = _multiply_matrices(counts, np.column_stack([styles, sizes, sizes * ~is_known]).astype(dtype))
        word_counts, position_scores = np.maximum(sums[:, -2], 1), sums[:, STYLE_SIZE:-2]
        statistics = [np.log(word_counts), sums[:, -1] / word_counts, *position_scores.T / np.sqrt(word_counts)]

        # Each stem is represented by its first unit. The ranking is in float64, so `dtype` does not change it.
        stems = index_first_occurrences([unit[:STEM_BYTES] for unit in units])[unit_indices]
        stem_totals = np.bincount(stems, minlength=len(units))
        ranking = np.argsort(-np.sqrt(stem_totals) * weights, kind="stable")
        selected, weights = ranking[: min(np.count_nonzero(stem_totals), MAX_STEMS)], weights.astype(dtype)
        stem_topics = topics.take(selected, 0)
        cosines = _multiply_matrices(stem_topics, stem_topics.T)
        np.fill_diagonal(cosines, 1)
        return SentenceFeatures(
            word_counts=word_counts,
            topics=_multiply_matrices(counts * weights, topics),
            styles=sums[:, :STYLE_SIZE],
            statistics=np.array(statistics).T,
            stem_counts=count_by_sentence(stems).take(selected, 1),
            stem_topics=stem_topics,
            stem_weights=weights[selected],
            stem_similarities=np.square(_clamp_array((cosines - MIN_SYNONYM_COSINE) / (1 - MIN_SYNONYM_COSINE), 0)),
        )

    def compute_logits(self, features: Array) -> Array:
        """Return each candidate's log odds against there being no unrelated passage, of shape (candidates,)."""
        for index in range(len(LAYER_SIZES) - 1):
            layer = self.get_table(f"layer_{index}").astype(features.dtype) / FIXED_POINT_SCALE
            features = _multiply_matrices(_clamp_array(features, 0) if index else features, layer[:-1]) + layer[-1]
        return features[:, 0]

    def find_unrelated_sentences(self, text: bytes) -> list[tuple[int, int]]:
        """Return the start and end offsets of the unrelated sentences of `text`, which is a normalized essay."""
        spans = split_sentences(text)
        sentences = [split_units(text[start:end]) for start, end in spans]
        if sum(map(len, sentences)) < MIN_REMAINING_WORDS:
            return []
        # Windows overlap, so that every candidate lies within one. Each adds a chance of a false positive.
        max_start = max(0, len(sentences) - WINDOW_SENTENCES)
        window_starts = [*range(0, max_start, WINDOW_SENTENCES - MAX_PASSAGE_SENTENCES), max_start]
        threshold = self.get_table("threshold").item() / FIXED_POINT_SCALE + math.log(len(window_starts))
        unrelated: set[int] = set()
        for window_start in window_starts:
            window = range(len(sentences))[window_start : window_start + WINDOW_SENTENCES]
            for _ in range(MAX_PASSAGES_PER_WINDOW):
                indices = [index for index in window if index not in unrelated]
                passage = self._find_passage([sentences[index] for index in indices], threshold)
                if passage is None:
                    break
                unrelated.update(indices[passage])
        return [spans[index] for index in sorted(unrelated)]

    def _find_passage(self, sentences: list[list[bytes]], threshold: float) -> slice | None:
        """Return the most probable unrelated passage of `sentences`, or None if its log odds are below `threshold`."""
        for dtype, margin in ((np.float32, FLOAT32_MARGIN), (np.float64, 0)):
            features = self.compute_sentence_features(sentences, dtype)
            if not len(candidates := list_candidates(features.word_counts)):
                return None
            logits = self.compute_logits(compute_candidate_features(features, candidates))
            if np.logaddexp.reduce(logits) <= threshold - margin:
                return None
        return slice(*candidates[logits.argmax()].tolist())
