"""Recover an essay's words from its token ids, so that the model can count words without its tokenizer."""

import re
from collections.abc import Hashable, Iterable, Sequence
from itertools import count
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

Array = NDArray[Any]

MAX_TOKEN_BYTES = 20  # longer tokens are truncated; nearly all of them are runs of punctuation
# Patterns match UTF-8 bytes, where any non-ASCII character counts as a letter. WordPiece does not record whether an
# apostrophe had spaces around it, so a contraction may have them.
WORD_PATTERN = re.compile(rb"[a-z0-9\x80-\xff]+(?: ?' ?(?:s|t|d|m|ll|re|ve)\b)?", re.IGNORECASE)
_LOWERCASE_UNIT_PATTERN = re.compile(WORD_PATTERN.pattern + rb"|[^a-z0-9\x80-\xff ][^a-z0-9\x80-\xff]*")


def split_units(text: bytes) -> list[bytes]:
    """Return the words and the runs of punctuation of `text`, in lower case and without spaces."""
    units = _LOWERCASE_UNIT_PATTERN.findall(text.lower())
    # One call removes the spaces of all units. No unit contains the upper-case separator.
    return b"A".join(units).replace(b" ", b"").split(b"A") if units else []


def index_first_occurrences(items: Iterable[Hashable]) -> Array:
    """Return, for each of `items`, the index of the first item that equals it."""
    first_indices: dict[Hashable, int] = {}
    return np.fromiter(map(first_indices.setdefault, items, count()), np.int64)


class TableModule(nn.Module):
    """A module whose buffers are lookup tables, which it reads on the CPU wherever the model is."""

    def __init__(self) -> None:
        super().__init__()
        self._cpu_copies: dict[str, tuple[Tensor, int, Array]] = {}

    def get_table(self, name: str) -> Array:
        """Return the buffer `name` as an array. An accelerator's buffer is copied again only after it has changed."""
        buffer: Tensor = getattr(self, name)
        if buffer.is_cpu:
            return buffer.numpy()
        version = 0 if buffer.is_inference() else buffer._version
        cached = self._cpu_copies.get(name)
        if cached is None or cached[0] is not buffer or cached[1] != version:
            cached = self._cpu_copies[name] = buffer, version, buffer.cpu().numpy()
        return cached[2]


class TokenDecoder(TableModule):
    """A table of each token's text. It is a buffer, so it is saved with the weights.

    Args:
        vocabulary_size: The number of rows in the encoder's input embeddings.
    """

    token_bytes: Tensor  # (vocabulary_size + 1, MAX_TOKEN_BYTES), zero-padded; the last row is for tokens added later

    def __init__(self, vocabulary_size: int) -> None:
        super().__init__()
        self.register_buffer("token_bytes", torch.zeros(vocabulary_size + 1, MAX_TOKEN_BYTES, dtype=torch.uint8))

    def set_token_texts(self, token_texts: Sequence[str]) -> None:
        """Fill the table from each token's text, in id order. A token that starts a word has a leading space."""
        rows = (text.encode()[:MAX_TOKEN_BYTES].ljust(MAX_TOKEN_BYTES, b"\0") for text in [*token_texts, ""])
        table = torch.frombuffer(bytearray().join(rows), dtype=torch.uint8)
        self.token_bytes.copy_(table.view_as(self.token_bytes))

    def decode_tokens(self, token_ids: Tensor) -> tuple[bytes, Array]:
        """Decode an essay.

        Args:
            token_ids: Its content tokens, of shape (tokens,).

        Returns:
            The normalized text as UTF-8, and the byte offset at which each token ends, of shape (tokens,).
        """
        rows = self.get_table("token_bytes").take(token_ids.cpu().numpy(), 0, mode="clip")
        return rows.tobytes().translate(None, b"\0"), np.count_nonzero(rows, 1).cumsum()

    def compute_unit_ids(self, token_ids: Tensor) -> Tensor:
        """Number an essay's units, so that neither case nor tokenization changes the result.

        Args:
            token_ids: Its content tokens, of shape (tokens,).

        Returns:
            An id for each word and each run of punctuation, of shape (units,). Equal units have equal ids.
        """
        units = split_units(self.decode_tokens(token_ids)[0])
        return torch.from_numpy(index_first_occurrences(units)).to(token_ids.device)
