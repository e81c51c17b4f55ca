"""The steps between the tokenizer and the encoder that depend on an essay's words. They have no trainable weight."""

from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor, nn

try:  # See modeling_tat.py for why both import forms are needed.
    if TYPE_CHECKING or not __package__:
        from configuration_tat import TATConfig
        from head_tat import compute_length_features
        from relevance_tat import RelevanceDetector
        from words_tat import TokenDecoder
    else:
        from .configuration_tat import TATConfig
        from .head_tat import compute_length_features
        from .relevance_tat import RelevanceDetector
        from .words_tat import TokenDecoder
except ImportError:
    raise


class TokenPreprocessor(nn.Module):
    """Finds an essay's unrelated passages, and measures its length, from its token ids.

    Its tables are integer buffers, so casting the model to another dtype does not change them. Its methods run on
    the CPU, and return tensors on the device of their input, so CPU inputs never wait for an accelerator.

    Args:
        config: The model's config. Without `count_words` and `drop_unrelated`, this module has no buffer.
    """

    def __init__(self, config: TATConfig) -> None:
        super().__init__()
        self.count_words, needs_decoder = config.count_words, config.count_words or config.drop_unrelated
        self.decoder = TokenDecoder(config.encoder_config["vocab_size"]) if needs_decoder else None
        self.detector = RelevanceDetector() if config.drop_unrelated else None

    def copy_tables_to_cpu(self) -> None:
        """Make the CPU copy of every table now instead of on first use, which a forked process could not do."""
        for module in filter(None, (self.decoder, self.detector)):
            for name, _ in module.named_buffers():
                module.get_table(name)

    def find_unrelated_tokens(self, token_ids: Tensor) -> Tensor:
        """Return a boolean mask of the tokens in unrelated passages, for content tokens of shape (tokens,)."""
        if self.decoder is None or self.detector is None:
            return torch.zeros_like(token_ids, dtype=torch.bool)
        text, end_offsets = self.decoder.decode_tokens(token_ids)
        mask = np.zeros(len(token_ids), bool)
        for start, end in self.detector.find_unrelated_sentences(text):
            mask |= (end_offsets > start) & (end_offsets <= end)
        return torch.from_numpy(mask).to(token_ids.device)

    def compute_length_features(self, token_ids: Tensor) -> Tensor:
        """Return `head_tat.compute_length_features` of the tokens, or with `count_words`, of their units.

        Args:
            token_ids: An essay's content tokens, without those of unrelated passages, of shape (tokens,).

        Returns:
            Shape (2,).
        """
        if self.decoder is not None and self.count_words:
            return compute_length_features(self.decoder.compute_unit_ids(token_ids))
        return compute_length_features(token_ids)
