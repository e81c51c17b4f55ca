"""Split essays into windows that fit the encoder, and map per-token outputs back to input positions.

An essay's *content tokens* are its tokens other than padding and the tokenizer's start and end tokens.
"""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

SECTION_FRACTION = 0.2  # of an essay's sentences, for its introduction and again for its conclusion
NEAREST_NEIGHBOR_CHUNK_SIZE = 512  # tokens; it bounds the size of the (tokens, vocabulary) similarity matrix


@dataclass
class TokenSequence:
    """One essay's model inputs, without a batch dimension.

    Attributes:
        input_ids: Shape (tokens,).
        token_type_ids: Shape (tokens,), or None for all zeros.
        inputs_embeds: Word embeddings to encode instead of those of `input_ids`, of shape (tokens, hidden), or None.
    """

    input_ids: Tensor
    token_type_ids: Tensor | None = None
    inputs_embeds: Tensor | None = None

    def select_tokens(self, mask: Tensor) -> "TokenSequence":
        """Return the sequence of the tokens for which `mask`, of shape (tokens,), is true."""
        return TokenSequence(
            self.input_ids[mask], _index_optional(self.token_type_ids, mask), _index_optional(self.inputs_embeds, mask)
        )


@torch.no_grad()
def infer_token_ids(inputs_embeds: Tensor, word_embeddings: nn.Module) -> Tensor:
    """Return the id of the word embedding nearest to each vector.

    Cosine similarity keeps the ids constant along integrated gradients' path from zero. A zero vector has no
    direction, so it gets the vocabulary's last id, which counts as content.

    Args:
        inputs_embeds: Shape (batch, tokens, hidden).
        word_embeddings: The encoder's input embeddings.

    Returns:
        Shape (batch, tokens).
    """
    with torch.autocast(inputs_embeds.device.type, enabled=False):
        vocabulary = F.normalize(word_embeddings.get_parameter("weight").float(), dim=-1)
        chunks = inputs_embeds.flatten(0, 1).float().split(NEAREST_NEIGHBOR_CHUNK_SIZE)
        token_ids = torch.cat([F.linear(chunk, vocabulary).argmax(-1) for chunk in chunks])
    return token_ids.view(inputs_embeds.shape[:2]).masked_fill(~inputs_embeds.any(-1), len(vocabulary) - 1)


@dataclass(frozen=True)
class Windower:
    """Applies a model's windowing settings.

    Attributes:
        config: The model's `TATConfig`, for `window`, `truncate` and `sentence_ends`.
        encoder_config: The encoder's config, for the ids of the special tokens.
    """

    config: Any
    encoder_config: Any

    def get_content_mask(self, input_ids: Tensor) -> Tensor:
        """Return a boolean tensor, shaped like `input_ids`, that is true for content tokens."""
        config = self.encoder_config
        special_token_ids = input_ids.new_tensor([config.pad_token_id, config.bos_token_id, config.eos_token_id])
        return ~torch.isin(input_ids, special_token_ids)

    def split_batch(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None,
        token_type_ids: Tensor | None,
        inputs_embeds: Tensor | None,
    ) -> list[TokenSequence]:
        """Split the arguments of the model's `forward` into one sequence per essay.

        Args:
            input_ids: Shape (batch, tokens).
            attention_mask: Shape (batch, tokens), or None. Masked tokens are replaced with the padding token.
            token_type_ids: Shape (batch, tokens), or None.
            inputs_embeds: Shape (batch, tokens, hidden), or None.

        Returns:
            One sequence for each essay, with its special tokens and padding.

        Raises:
            ValueError: If the shapes disagree, or `token_type_ids` has a value that the encoder does not support.
        """
        arguments = {"attention_mask": attention_mask, "token_type_ids": token_type_ids, "inputs_embeds": inputs_embeds}
        if input_ids.ndim != 2:
            raise ValueError(f"input_ids must be (batch, tokens), got {tuple(input_ids.shape)}.")
        for name, tensor in arguments.items():
            if tensor is not None and tensor.shape[:2] != input_ids.shape:
                raise ValueError(
                    f"{name} must start with (batch, tokens) = {tuple(input_ids.shape)}, got {tuple(tensor.shape)}."
                )
        if attention_mask is not None:
            input_ids = input_ids.masked_fill(~attention_mask.bool(), self.encoder_config.pad_token_id)
        if token_type_ids is not None and not token_type_ids.any():
            token_type_ids = None  # zeros are the default, and ModernBERT does not accept the argument
        type_count = max(1, getattr(self.encoder_config, "type_vocab_size", 1))
        if token_type_ids is not None and (max_type := int(token_type_ids.max())) >= type_count:
            raise ValueError(f"token_type_ids must be below {type_count} for this encoder, got {max_type}.")
        return [
            TokenSequence(ids, _index_optional(token_type_ids, index), _index_optional(inputs_embeds, index))
            for index, ids in enumerate(input_ids)
        ]

    def split_windows(self, token_ids: Tensor) -> list[Tensor]:
        """Split an essay into the fewest equal windows that fit the encoder.

        Args:
            token_ids: The essay's content tokens, of shape (tokens,).

        Returns:
            Each window's ids, with a start and an end token. An empty essay has one window.
        """
        start_token = token_ids.new_tensor([self.encoder_config.bos_token_id])
        end_token = token_ids.new_tensor([self.encoder_config.eos_token_id])
        if self.config.sentence_ends:
            token_ids = self._insert_section_separators(token_ids, end_token)
        if self.config.truncate:
            token_ids = token_ids[: self.config.window]
        window_count = max(1, math.ceil(len(token_ids) / self.config.window))
        return [torch.cat([start_token, chunk, end_token]) for chunk in token_ids.tensor_split(window_count)]

    def _insert_section_separators(self, token_ids: Tensor, separator: Tensor) -> Tensor:
        """Separate the introduction, body and conclusion of an essay that has at least three sentences."""
        is_sentence_end = torch.isin(token_ids, token_ids.new_tensor(self.config.sentence_ends))
        boundaries = ((is_sentence_end[:-1] & ~is_sentence_end[1:]).nonzero()[:, 0] + 1).tolist()
        if len(boundaries) < 2:
            return token_ids
        section_size = max(1, round(SECTION_FRACTION * (len(boundaries) + 1)))  # in sentences
        split_points = [boundaries[section_size - 1], boundaries[-section_size]]
        introduction, body, conclusion = token_ids.tensor_split(split_points)
        return torch.cat([introduction, separator, body, separator, conclusion])

    def build_inputs(self, essay: TokenSequence, word_embeddings: nn.Module) -> list[dict[str, Tensor]]:
        """Build the encoder's keyword arguments for each window of an essay.

        Args:
            essay: The essay's content tokens.
            word_embeddings: The encoder's input embeddings, for the special tokens if `essay` has `inputs_embeds`.

        Returns:
            One `backends_tat.WindowInputs` for each window.
        """
        windows = self.split_windows(essay.input_ids)
        window_ids = torch.cat(windows)

        def fill_content(special_values: Tensor, content_values: Tensor) -> Tensor:
            mask = self.get_content_mask(window_ids)
            return special_values.index_put((mask,), content_values[: int(mask.sum())].to(special_values.dtype))

        inputs = {"input_ids": window_ids}
        if essay.inputs_embeds is not None:
            inputs = {"inputs_embeds": fill_content(word_embeddings(window_ids), essay.inputs_embeds)}
        if essay.token_type_ids is not None:
            inputs["token_type_ids"] = fill_content(torch.zeros_like(window_ids), essay.token_type_ids)
        chunks = [tensor.split([len(window) for window in windows]) for tensor in inputs.values()]
        return [dict(zip(inputs, tensors, strict=True)) for tensors in zip(*chunks, strict=True)]

    def align_to_input(self, input_ids: Tensor, values: Tensor, keep_special_tokens: bool = False) -> Tensor:
        """Move per-token values from window positions to input positions.

        Args:
            input_ids: The essay as it was given, with any special tokens and padding, of shape (tokens,).
            values: One value for each token of the essay's concatenated windows, of shape (window tokens, ...).
            keep_special_tokens: Whether the input's start and end tokens get the values of the first window's start
                token and the last window's end token.

        Returns:
            Shape (tokens, ...), with zeros for padding, truncated tokens and, by default, special tokens.
        """
        content_positions = self.get_content_mask(input_ids).nonzero()[:, 0]
        window_ids = torch.cat(self.split_windows(input_ids[content_positions]))
        content_values = values[self.get_content_mask(window_ids)]
        aligned = values.new_zeros(len(input_ids), *values.shape[1:])
        aligned[content_positions[: len(content_values)]] = content_values
        if keep_special_tokens:
            aligned[input_ids == self.encoder_config.bos_token_id] = values[0]
            aligned[input_ids == self.encoder_config.eos_token_id] = values[-1]
        return aligned

    def is_truncated(self, token_ids: Tensor) -> bool:
        """Return whether the windows omit any of an essay's content tokens, of shape (tokens,)."""
        if not self.config.truncate:
            return False
        (window,) = self.split_windows(token_ids)
        return bool(self.get_content_mask(window).sum() < self.get_content_mask(token_ids).sum())


def _index_optional(tensor: Tensor | None, index: int | Tensor) -> Tensor | None:
    return None if tensor is None else tensor[index]
