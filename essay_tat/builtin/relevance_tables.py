"""Fit the relevance detector's word tables: topic vectors, word weights and style vectors."""

import random
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file
from scipy.sparse import csr_array
from sklearn.linear_model import Ridge
from torch import Tensor, nn
from torch.nn import functional as F

from essay_tat.builtin.relevance_examples import Essay
from essay_tat.checkpoints.download import resolve_model_directory
from essay_tat.checkpoints.manifest import TOKENIZER_FILE, WEIGHTS_FILE
from essay_tat.progress import create_progress_bar
from essay_tat.tokenization import read_backend_tokenizer
from relevance_tat import (
    COMMON_UNIT_COUNT,
    FIXED_POINT_SCALE,
    STYLE_SIZE,
    TOPIC_SIZE,
    VOCABULARY_SIZE,
    RelevanceDetector,
    hash_unit,
)
from words_tat import split_units

STATIC_EMBEDDINGS = "minishlab/potion-base-8M"
STATIC_EMBEDDINGS_REVISION = "bf8b056651a2c21b8d2565580b8569da283cab23"
STEP_COUNT = 300
BATCH_SIZE = 192
TOPIC_TEMPERATURE = 0.07
STYLE_TEMPERATURE = 0.2
# Keeps the projection near its initial principal components, which also hold for topics that the corpora lack.
PROJECTION_PENALTY = 0.04
QUANTIZATION_STEP = 0.335  # in standard deviations; it minimizes the squared error of 16 levels for a normal variable

type EssayRows = list[list[int]]  # for each sentence, the table rows of its known units


def convert_to_fixed_point(values: Tensor) -> Tensor:
    """Return `values` as the detector's int32 tables store them."""
    return (values.detach().double() * FIXED_POINT_SCALE).round().int()


def compute_document_frequencies(essays: Sequence[Essay], units: Sequence[list[list[bytes]]]) -> dict[bytes, float]:
    """Return the fraction of essays with each unit, as an upper quantile over prompts so that no topic inflates it."""
    counts, sizes = defaultdict[str, Counter[bytes]](Counter), Counter[str]()
    for essay, sentences in zip(essays, units, strict=True):
        group = (
            essay.genre if essay.genre in ("learners", "edited stories") else essay.prompt
        )  # these have many prompts
        counts[group].update(dict.fromkeys((unit for sentence in sentences for unit in sentence), 1))
        sizes[group] += 1
    all_units = sorted(set().union(*counts.values()))
    fractions = [[counts[group][unit] / size for unit in all_units] for group, size in sizes.items()]
    return dict(zip(all_units, np.quantile(fractions, 0.75, axis=0).tolist(), strict=True))


def load_static_embeddings(common_units: list[bytes]) -> tuple[list[bytes], Tensor]:
    """Return the vocabulary, which starts with `common_units`, and its pretrained vectors, of shape (units, 256)."""
    directory = resolve_model_directory(STATIC_EMBEDDINGS, (TOKENIZER_FILE, WEIGHTS_FILE), STATIC_EMBEDDINGS_REVISION)
    tokenizer, embeddings = read_backend_tokenizer(directory), load_file(directory / WEIGHTS_FILE)["embeddings"].float()
    tokens = map(tokenizer.id_to_token, range(len(embeddings)))
    words = [token.encode() for token in tokens if token and token.isascii() and token.isalnum()]
    vocabulary = list(dict.fromkeys([*common_units, *words]))[:VOCABULARY_SIZE]
    encodings = tokenizer.encode_batch([unit.decode(errors="replace") for unit in vocabulary], add_special_tokens=False)
    return vocabulary, sum_rows([encoding.ids for encoding in encodings], embeddings)


def sum_rows(bags: Sequence[list[int]], table: Tensor) -> Tensor:
    """Return the sum of each bag's rows of `table`, of shape (bags, columns)."""
    offsets = torch.tensor([0, *accumulate(map(len, bags[:-1]))])
    return F.embedding_bag(torch.tensor([row for bag in bags for row in bag]), table, offsets, mode="sum")


def _compute_contrastive_loss(vectors: Tensor, temperature: float, mask: Tensor | None = None) -> Tensor:
    """Return the InfoNCE loss of matching each excerpt, in the first half of `vectors`, with its essay."""
    excerpts, remainders = F.normalize(vectors).chunk(2)
    logits = excerpts @ remainders.T / temperature
    return F.cross_entropy(logits if mask is None else logits.masked_fill(mask, -torch.inf), torch.arange(len(logits)))


def fit_vectors(
    essays: Sequence[Essay], rows: Sequence[EssayRows], embeddings: Tensor, frequencies: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Train the tables so that a few sentences are closer to the rest of their essay than to other essays.

    Args:
        essays: The training essays.
        rows: Their units.
        embeddings: The pretrained vectors, of shape (VOCABULARY_SIZE, pretrained size).
        frequencies: The document frequencies, of shape (VOCABULARY_SIZE,).

    Returns:
        The unit topic vectors, the weights from 0 to 1, and the common units' style vectors.
    """
    directions = F.normalize(embeddings)
    directions = directions - directions.mean(0)
    initial_projection = torch.linalg.eigh(directions.T @ directions).eigenvectors[:, -TOPIC_SIZE:]
    rarities = torch.stack([-(frequencies + 0.003).log(), -frequencies, (embeddings.norm(dim=1) + 0.01).log()], 1)
    weight_inputs = torch.cat([(rarities - rarities.mean(0)) / rarities.std(0), directions], 1)
    projection, styles = (
        nn.Parameter(initial_projection.clone()),
        nn.Parameter(torch.randn(COMMON_UNIT_COUNT, STYLE_SIZE) / 10),
    )
    weight_layer = nn.Linear(weight_inputs.shape[1], 1)
    weight_layer.weight.data[0, :3] = 0.1

    def compute_topics(selected: Tensor | slice) -> tuple[Tensor, Tensor]:
        return F.normalize(directions[selected] @ projection), weight_layer(weight_inputs[selected]).sigmoid()

    parameter_groups: list[dict[str, Any]] = [
        {"params": [projection], "lr": 2e-3},
        {"params": [styles, *weight_layer.parameters()]},
    ]
    optimizer = torch.optim.Adam(parameter_groups, 0.02)
    scheduler = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, STEP_COUNT)
    genre_sizes, rng = Counter(essay.genre for essay in essays), random.Random(0)
    probabilities = [
        (len(sentences) > 5) / genre_sizes[essay.genre] for essay, sentences in zip(essays, rows, strict=True)
    ]
    prompt_ids = torch.tensor(np.unique([essay.prompt for essay in essays], return_inverse=True)[1])
    for _ in create_progress_bar(range(STEP_COUNT), "Fitting word tables", unit="step"):
        batch, excerpts, remainders = torch.tensor(probabilities).multinomial(BATCH_SIZE), [], []
        for sentences in (rows[index] for index in batch.tolist()):
            start = rng.randrange(len(sentences) - 1)
            end = start + rng.randint(1, 4)
            excerpts.append([row for sentence in sentences[start:end] for row in sentence])
            remainders.append([row for sentence in (sentences[:start] + sentences[end:])[:20] for row in sentence])
        bags = excerpts + remainders
        selected, columns = torch.tensor([row for bag in bags for row in bag]).unique(return_inverse=True)
        counts = torch.zeros(len(bags), len(selected))
        bag_indices = torch.repeat_interleave(torch.tensor([len(bag) for bag in bags]))
        counts.index_put_((bag_indices, columns), torch.ones(1), accumulate=True)
        is_common = selected < COMMON_UNIT_COUNT
        same_prompt = (prompt_ids[batch, None] == prompt_ids[batch]).fill_diagonal_(False)
        loss = _compute_contrastive_loss(counts @ torch.mul(*compute_topics(selected)), TOPIC_TEMPERATURE, same_prompt)
        loss += _compute_contrastive_loss(counts[:, is_common] @ styles[selected[is_common]], STYLE_TEMPERATURE)
        (loss + PROJECTION_PENALTY * (projection - initial_projection).square().sum()).backward()
        optimizer.step()
        scheduler.step()
        optimizer.zero_grad()
    topics, weights = compute_topics(slice(None))
    return topics.detach(), weights.detach()[:, 0] / weights.max().item(), styles.detach()


def fit_position_scores(rows: Sequence[EssayRows]) -> Tensor:
    """Regress whether a sentence opens or ends its essay on its common units. Returns shape (COMMON_UNIT_COUNT, 2)."""
    sentences = [[row for row in sentence if row < COMMON_UNIT_COUNT] for essay in rows for sentence in essay]
    targets = [(index == 0, index >= len(essay) - 2) for essay in rows for index in range(len(essay))]
    lengths = np.array([len(sentence) for sentence in sentences])
    values, offsets = np.repeat(lengths.clip(1) ** -0.5, lengths), np.r_[0, lengths.cumsum()]
    inputs = csr_array(
        (values, [row for sentence in sentences for row in sentence], offsets), (len(lengths), COMMON_UNIT_COUNT)
    )
    inputs.sum_duplicates()
    return torch.tensor(Ridge(10).fit(inputs, np.array(targets, float)).coef_.T)


def fit_word_tables(essays: Sequence[Essay]) -> RelevanceDetector:
    """Return a detector with word tables that are fitted on `essays`. Its MLP and threshold are still zero."""
    torch.manual_seed(0)
    units = [[split_units(sentence) for sentence in essay.sentences] for essay in essays]
    frequencies = compute_document_frequencies(essays, units)
    vocabulary, embeddings = load_static_embeddings(
        sorted(frequencies, key=frequencies.__getitem__)[::-1][:COMMON_UNIT_COUNT]
    )
    detector = RelevanceDetector()
    keys, key_rows = torch.tensor([hash_unit(unit) for unit in vocabulary]).sort(stable=True)
    detector.keys.copy_(keys)
    detector.rows.copy_(key_rows)

    row_by_unit = dict(zip(frequencies, detector.find_rows(list(frequencies)).tolist(), strict=True))
    rows = [[[row for unit in sentence if (row := row_by_unit[unit]) >= 0] for sentence in essay] for essay in units]
    topics, weights, styles = fit_vectors(
        essays, rows, embeddings, torch.tensor([frequencies.get(unit, 0) for unit in vocabulary])
    )
    high_bits, low_bits = (topics * TOPIC_SIZE**0.5 / QUANTIZATION_STEP + 7.5).round().clamp(0, 15).chunk(2, 1)
    detector.topics.copy_(16 * high_bits + low_bits)
    detector.weights.copy_((255 * weights).round())
    detector.styles.copy_(convert_to_fixed_point(torch.cat([styles, fit_position_scores(rows)], 1)))
    return detector
