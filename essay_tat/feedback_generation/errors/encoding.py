"""Compute a contextual state for each word, with the lower layers of the pinned encoder."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, Self

import torch
from tokenizers import Tokenizer
from torch import Tensor
from transformers import AutoConfig, AutoModel

from backends_tat import (
    EncodedWindow,
    WindowInputs,
    create_constant_weights_context,
    map_without_grad,
    prefers_batches,
    select_backend,
    select_compute_dtype,
)
from batching_tat import BatchEncoder
from essay_tat.checkpoints.encoders import download_encoder
from essay_tat.feedback_generation.errors.words import SENTENCE_END_MARKS, Word
from essay_tat.library_logging import suppress_transformers_logging
from essay_tat.tokenization import read_backend_tokenizer

LAYER_COUNT = 6
MAX_WINDOW_TOKENS = 200
MAX_WORD_TOKENS = 8


@dataclass(frozen=True)
class _TokenizedWords:
    windows: list[WindowInputs]
    token_counts: list[int]  # one for each word


@dataclass(frozen=True)
class WordEncoder:
    """The frozen encoder, which reads the text with its names and its mistakes.

    Attributes:
        model: A transformers encoder.
        tokenizer: Its tokenizer, without this package's name normalization.
        compute_dtype: The dtype of the matrix multiplications.
    """

    model: Any
    tokenizer: Tokenizer
    compute_dtype: torch.dtype

    @classmethod
    def load(cls, precision: str = "auto", device: torch.device | str = "cpu") -> Self:
        """Load the first `LAYER_COUNT` layers of the pinned encoder.

        Args:
            precision: "fp32", "bf16", or "auto" for fp16 on a GPU and bf16 on a CPU that has native support.
            device: The device to run on.

        Raises:
            InputError: If the encoder's download fails.
        """
        directory = download_encoder()
        config = AutoConfig.from_pretrained(directory)
        config.num_hidden_layers = min(config.num_hidden_layers, LAYER_COUNT)
        with suppress_transformers_logging():
            model = AutoModel.from_pretrained(
                directory, config=config, add_pooling_layer=False, dtype=torch.float32, use_safetensors=True
            )
        model.requires_grad_(False).eval().to(device)
        return cls(model, read_backend_tokenizer(directory), select_compute_dtype(model, precision))

    def encode_words(self, words: Sequence[Word]) -> Tensor:
        """Return the mean state of each word's tokens on the CPU, of shape (words, hidden)."""
        return next(self.iter_word_states([words]))

    def iter_word_states(self, texts: Iterable[Sequence[Word]]) -> Iterator[Tensor]:
        """Lazily yield `encode_words` of each text's words, in batches on a GPU and in threads on a CPU."""
        tokenized_texts = map(self._tokenize_words, texts)
        if prefers_batches(self.model.device):
            return BatchEncoder(self.model, self.compute_dtype).map_texts(self._pool_words, tokenized_texts)

        def encode_text(text: _TokenizedWords) -> Tensor:
            with create_constant_weights_context(self.model):
                outputs = select_backend(self.model, self.compute_dtype).encode_windows(text.windows)
            return self._pool_words(text, outputs)

        return map_without_grad(self.model, encode_text, tokenized_texts)

    def _tokenize_words(self, words: Sequence[Word]) -> _TokenizedWords:
        if not words:
            return _TokenizedWords([], [])
        config, word_texts = self.model.config, [word.separator + word.text for word in words]
        ids_by_text = {
            text: self.tokenizer.encode(text, add_special_tokens=False).ids[:MAX_WORD_TOKENS]
            for text in set(word_texts)
        }
        word_token_ids = [ids_by_text[text] for text in word_texts]
        token_counts = list(map(len, word_token_ids))
        max_tokens = min(MAX_WINDOW_TOKENS, config.max_position_embeddings - 4)  # 2 special tokens, 2 unused positions
        windows = [
            [config.bos_token_id, *chain.from_iterable(word_token_ids[window]), config.eos_token_id]
            for window in _split_windows(words, token_counts, max_tokens)
        ]
        return _TokenizedWords([{"input_ids": torch.tensor(ids)} for ids in windows], token_counts)

    def _pool_words(self, text: _TokenizedWords, outputs: list[EncodedWindow]) -> Tensor:
        if not outputs:
            return torch.empty(0, self.model.config.hidden_size)
        token_states = torch.cat([output.last_hidden_state[1:-1] for output in outputs]).float().cpu()
        return torch.segment_reduce(token_states, "mean", lengths=torch.tensor(text.token_counts))


def _split_windows(words: Sequence[Word], token_counts: Sequence[int], max_tokens: int) -> Iterator[slice]:
    """Yield consecutive slices of `words` of up to `max_tokens` tokens, which end with a sentence where possible."""
    start_index = sentence_index = token_count = 0
    for index, word in enumerate(words):
        if word.separator == "\n" or (word.separator and words[index - 1].text in SENTENCE_END_MARKS):
            sentence_index = index
        token_count += token_counts[index]
        while token_count > max_tokens:
            end_index = sentence_index if sentence_index > start_index else index
            yield slice(start_index, end_index)
            start_index, token_count = end_index, sum(token_counts[end_index : index + 1])
    yield slice(start_index, len(words))
