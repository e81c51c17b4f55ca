"""The sequence model: a bag of n-grams and a convolution for each sentence, and GRUs over the sentences."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self, get_args

import numpy as np
import torch
from torch import Tensor, nn

from essay_tat.feedback_generation.structure.features import (
    PARAGRAPH_FEATURE_COUNT,
    SEQUENCE_FEATURE_COUNT,
    UNKNOWN_WORD_ID,
    EssayFeatures,
)
from essay_tat.feedback_records import ElementType

ELEMENT_TYPES: tuple[ElementType, ...] = get_args(ElementType.__value__)
NO_ELEMENT = len(ELEMENT_TYPES)  # the class of a sentence that is not part of the argument, such as a greeting
CLASS_COUNT = NO_ELEMENT + 1
NGRAM_EMBEDDING_SIZE, TOKEN_EMBEDDING_SIZE, FILTER_COUNT, FILTER_WIDTH, HIDDEN_SIZE, GRU_COUNT = 24, 32, 48, 4, 128, 2
DROPOUT, NGRAM_DROPOUT, TOKEN_DROPOUT, PARAGRAPH_DROPOUT = 0.2, 0.6, 0.1, 0.25


@dataclass(frozen=True)
class Batch:
    """Essays that have the same number of sentences, so that none needs padding.

    Attributes:
        token_ids: The token ids of all sentences, concatenated.
        token_counts: Shape (essays * sentences,).
        ngram_ids: The n-gram ids of all sentences, concatenated.
        ngram_counts: Shape (essays * sentences,).
        sequence_features: Shape (essays, sentences, `SEQUENCE_FEATURE_COUNT`).
        paragraph_features: Shape (essays, sentences, `PARAGRAPH_FEATURE_COUNT`).
    """

    token_ids: Tensor
    token_counts: Tensor
    ngram_ids: Tensor
    ngram_counts: Tensor
    sequence_features: Tensor
    paragraph_features: Tensor

    @classmethod
    def from_features(cls, essays: Sequence[EssayFeatures]) -> Self:
        """Collate `essays`."""
        return cls(
            torch.from_numpy(np.concatenate([essay.token_ids for essay in essays])),
            torch.from_numpy(np.concatenate([essay.token_counts for essay in essays])),
            torch.from_numpy(np.concatenate([essay.ngram_ids for essay in essays])),
            torch.from_numpy(np.concatenate([essay.ngram_counts for essay in essays])),
            torch.from_numpy(np.stack([essay.sequence_features for essay in essays])),
            torch.from_numpy(np.stack([essay.paragraph_features for essay in essays])),
        )


class DiscourseNetwork(nn.Module):
    """Predict each sentence's class, and which element types occur anywhere in the essay."""

    def __init__(self, token_count: int, ngram_count: int) -> None:
        super().__init__()
        self.ngram_embedding = nn.EmbeddingBag(ngram_count, NGRAM_EMBEDDING_SIZE, mode="sum")
        self.token_embedding = nn.Embedding(token_count, TOKEN_EMBEDDING_SIZE)
        nn.init.zeros_(self.ngram_embedding.weight)
        nn.init.normal_(self.token_embedding.weight, std=0.1)
        self.filters = nn.Linear(FILTER_WIDTH * TOKEN_EMBEDDING_SIZE, FILTER_COUNT)
        input_size = 2 * NGRAM_EMBEDDING_SIZE + FILTER_COUNT + SEQUENCE_FEATURE_COUNT + PARAGRAPH_FEATURE_COUNT
        self.projection = nn.Linear(input_size, HIDDEN_SIZE)
        self.grus = nn.ModuleList(
            nn.GRU(HIDDEN_SIZE, HIDDEN_SIZE // 2, batch_first=True, bidirectional=True) for _ in range(GRU_COUNT)
        )
        self.dropout = nn.Dropout(DROPOUT)
        self.sentence_head = nn.Linear(HIDDEN_SIZE, CLASS_COUNT)
        self.presence_head = nn.Linear(HIDDEN_SIZE, len(ELEMENT_TYPES))

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Return class logits of shape (essays, sentences, classes), and presence logits of shape (essays, types)."""
        paragraph_features, shape = batch.paragraph_features, batch.paragraph_features.shape[:2]
        if self.training:  # some essays lose their paragraph breaks, as pasted text does
            paragraph_features = paragraph_features * (torch.rand(shape[0], 1, 1) > PARAGRAPH_DROPOUT)
        bags = self._embed_ngrams(batch).unflatten(0, shape)  # (essays, sentences, embedding)
        essay_means = bags.mean(1, keepdim=True).expand_as(bags)
        activations = self.dropout(self._convolve_tokens(batch)).unflatten(0, shape)  # (essays, sentences, filters)
        inputs = torch.cat([bags, essay_means, activations, batch.sequence_features, paragraph_features], -1)
        states = self.projection(inputs).relu()  # (essays, sentences, hidden)
        for gru in self.grus:
            states = states + gru(self.dropout(states))[0]
        states = self.dropout(states)
        return self.sentence_head(states), self.presence_head(states).logsumexp(1)

    def _embed_ngrams(self, batch: Batch) -> Tensor:
        """Return each sentence's sum of n-gram embeddings, divided by the square root of their number."""
        counts = batch.ngram_counts
        weights = nn.functional.dropout(counts.rsqrt().repeat_interleave(counts), NGRAM_DROPOUT, self.training)
        return self.ngram_embedding(batch.ngram_ids, counts.cumsum(0) - counts, weights)

    def _convolve_tokens(self, batch: Batch) -> Tensor:
        """Return each filter's highest activation in each sentence, or 0 if that is higher."""
        token_ids = batch.token_ids
        if self.training:
            token_ids = token_ids.masked_fill(torch.rand(len(token_ids)) < TOKEN_DROPOUT, UNKNOWN_WORD_ID)
        windows = nn.functional.pad(token_ids, (1, FILTER_WIDTH - 2)).unfold(0, FILTER_WIDTH, 1)  # (tokens, width)
        activations = self.filters(self.token_embedding(windows).flatten(1))
        sentence_indices = torch.repeat_interleave(batch.token_counts)[:, None].expand_as(activations)
        maxima = activations.new_zeros(len(batch.token_counts), FILTER_COUNT)
        return maxima.scatter_reduce(0, sentence_indices, activations, "amax")
