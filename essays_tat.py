"""Validate and tokenize an essay's text, and map per-token outputs back to its words."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import torch
from tokenizers.decoders import ByteLevel
from torch import Tensor
from torch.nn import functional as F

try:  # See modeling_tat.py for why both import forms are needed.
    if TYPE_CHECKING or not __package__:
        from records_tat import Explanation, Passage
    else:
        from .records_tat import Explanation, Passage
except ImportError:
    raise

MAX_CHARACTERS = 250_000
WORD_PATTERN = re.compile(r"[^\s\ufeff]+")


def get_essay_error(text: object) -> str | None:
    """Return the reason why `text` cannot be scored, or None if it can."""
    if text is not None and not isinstance(text, str):
        return f"The essay must be text, not {type(text).__name__}."
    if not text or not WORD_PATTERN.search(text):
        return "The essay is empty."
    if len(text) > MAX_CHARACTERS:
        return f"The essay has {len(text):,} characters, and the limit is {MAX_CHARACTERS:,}."
    if not any(character.isalpha() for character in text):
        return "The essay has no words."
    if re.search("[\ud800-\udfff]", text):
        return "The essay holds half of a Unicode character. Save it again as UTF-8."
    return None


def normalize_text(tokenizer: Any, text: str) -> str:
    """Return `text` after the normalizer of a fast `tokenizer`, which is how the model reads it."""
    normalizer = tokenizer.backend_tokenizer.normalizer
    return normalizer.normalize_str(text) if normalizer else text


@dataclass
class TokenizedEssay:
    """An essay and its tokens, without special tokens.

    Attributes:
        text: The original text.
        ids: The token ids, of shape (tokens,).
        start_offsets: The index in `text` at which each token starts.
    """

    text: str
    ids: Tensor
    start_offsets: list[int]

    @classmethod
    def from_text(cls, tokenizer: Any, text: str) -> "TokenizedEssay":
        """Tokenize `text` with a fast `tokenizer`."""
        return cls.from_texts(tokenizer, [text])[0]

    @classmethod
    def from_texts(cls, tokenizer: Any, texts: list[str]) -> list["TokenizedEssay"]:
        """Tokenize at least one text in one call, which a fast `tokenizer` divides among its own threads."""
        encodings = tokenizer(texts, add_special_tokens=False, return_offsets_mapping=True, return_attention_mask=False)
        return [
            cls(text, torch.tensor(ids, dtype=torch.long), [start for start, _ in offsets])
            for text, ids, offsets in zip(texts, encodings["input_ids"], encodings["offset_mapping"], strict=True)
        ]

    def normalize_without(self, tokenizer: Any, passages: Sequence[Passage]) -> str:
        """Return `normalize_text` of the text, with a space instead of each of `passages`, which are in text order."""
        backend, text = tokenizer.backend_tokenizer, self.text
        if not passages and isinstance(backend.decoder, ByteLevel):  # it is lossless, and faster than the normalizer
            return backend.decode(self.ids.tolist(), skip_special_tokens=False)
        for passage in reversed(passages):
            text = f"{text[: passage['start']]} {text[passage['end'] :]}"
        return normalize_text(tokenizer, text)

    def align_words(self) -> tuple[list[tuple[int, int]], Tensor]:
        """Group the tokens into words, which are runs of characters other than white space.

        Returns:
            Each word's (start, end) in `text`, and each token's word index, of shape (tokens,).
        """
        word_spans = [match.span() for match in WORD_PATTERN.finditer(self.text)]
        word_ends = [end for _, end in word_spans[:-1]]
        return word_spans, torch.tensor([bisect_right(word_ends, start) for start in self.start_offsets])

    def locate_passages(self, token_mask: Tensor) -> list[Passage]:
        """Return the offsets in `text` of each run of tokens for which `token_mask`, of shape (tokens,), is true."""
        if not token_mask.any():
            return []
        word_spans, word_indices = self.align_words()

        def get_boundary(token_index: int) -> tuple[int, int]:
            """Return where the text before a token ends, and where the text from that token on starts."""
            if token_index in (0, len(self.ids)):
                return word_spans[-1][1], word_spans[0][0]
            # A replaced name's tokens may have the offset of its last character, so whole words are more reliable.
            previous_word = int(word_indices[token_index - 1])
            if previous_word == word_indices[token_index]:
                return self.start_offsets[token_index], self.start_offsets[token_index]
            return word_spans[previous_word][1], word_spans[previous_word + 1][0]

        runs = F.pad(token_mask.cpu(), (1, 1)).diff().nonzero().view(-1, 2).tolist()
        return [{"start": get_boundary(start)[1], "end": get_boundary(end)[0]} for start, end in runs]

    def build_explanations(
        self, trait_names: Sequence[str], base: Tensor, length: Tensor, token_values: Tensor
    ) -> dict[str, Explanation]:
        """Sum token attributions by word.

        Args:
            trait_names: The traits, in output order.
            base: The base term, of shape (traits,).
            length: The length term, of shape (traits,).
            token_values: The attributions, of shape (tokens, traits).

        Returns:
            The `explanations` of a record.
        """
        word_spans, word_indices = self.align_words()
        word_values = torch.zeros(len(word_spans), len(trait_names), dtype=torch.float64)
        word_values.index_add_(0, word_indices, token_values.cpu().double())
        return {
            name: {
                "base": base[index].item(),
                "length": length[index].item(),
                "spans": [
                    {"start": start, "end": end, "value": value}
                    for (start, end), value in zip(word_spans, word_values[:, index].tolist(), strict=True)
                ],
            }
            for index, name in enumerate(trait_names)
        }
