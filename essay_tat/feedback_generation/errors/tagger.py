"""The tagger: a small network that predicts each word's correcting edit from the encoder's frozen states."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn import functional as F

from data_tat.atomic_io import write_directory_atomically
from essay_tat.checkpoints.manifest import CONFIG_FILE, HEAD_FILE, TAGGER_FILES
from essay_tat.feedback_generation.errors.dictionary import compute_association, get_word_count
from essay_tat.feedback_generation.errors.edits import EDIT_INDICES, EDITS, INSERTIONS, SWAP, get_deletion, list_edits
from essay_tat.feedback_generation.errors.words import Word

WORD_FEATURE_COUNT = 4
WORD_ENTRY_CACHE_SIZE = 2**14  # an entry takes about 1.5 kB
ASSOCIATION_SCALE = 3.0  # nats; it brings the features to about unit size
# The edits of one type and operation share a logit, so that rare edits learn from frequent ones.
EDIT_GROUPS = list(dict.fromkeys(edit[:2] for edit in EDITS))
INSERTION_INDICES = np.array([EDIT_INDICES[edit] for edit in INSERTIONS])


@dataclass(frozen=True)
class LexicalFeatures:
    """What the dictionary knows about each word of a text.

    Attributes:
        edit_mask: Whether each of `EDITS` applies to the word, of shape (words, edits).
        edit_gains: How much each edit would raise the association between adjacent words, of shape (words, edits).
        word_features: The word's association with each neighbor, its log frequency and whether it starts a paragraph,
            of shape (words, `WORD_FEATURE_COUNT`).
    """

    edit_mask: Tensor
    edit_gains: Tensor
    word_features: Tensor

    @classmethod
    def from_words(cls, words: Sequence[Word]) -> Self:
        """Compute the features of a text's words."""
        edit_mask = np.zeros((len(words), len(EDITS)), bool)
        edit_gains = np.zeros(edit_mask.shape, np.float32)
        word_features = np.zeros((len(words), WORD_FEATURE_COUNT), np.float32)
        boundary = _describe_word("")
        entries = [boundary, *(_describe_word(word.text) for word in words), boundary]
        associations = [compute_association(first.text, second.text) for first, second in pairwise(entries)]
        for index, word in enumerate(words):
            previous, entry, following = entries[index : index + 3]
            left, right = associations[index : index + 2]
            edit_mask[index], gains = entry.edit_mask, edit_gains[index]
            gains[INSERTION_INDICES] = previous.associations_before + entry.associations_after - left
            bridge = compute_association(previous.text, following.text)
            gains[entry.deletion_index] = bridge - left - right
            gains[EDIT_INDICES[SWAP]] = bridge + compute_association(following.text, entry.text) - left - right
            for edit_index, text, log_count in entry.replacements:
                gain = compute_association(previous.text, text) + compute_association(text, following.text)
                gains[edit_index] = gain - left - right + log_count - entry.log_count
            word_features[index] = left, right, entry.log_count / 4, 3 * (word.separator == "\n")
        edit_gains[~edit_mask] = 0
        scaled_gains = torch.from_numpy(edit_gains / ASSOCIATION_SCALE).clamp(-4, 4)
        return cls(torch.from_numpy(edit_mask), scaled_gains, torch.from_numpy(word_features / ASSOCIATION_SCALE))


class _WordEntry(NamedTuple):
    """The part of `LexicalFeatures` that does not depend on a word's neighbors.

    Attributes:
        text: The word in lowercase.
        log_count: `log1p` of its corpus count.
        edit_mask: Whether each of `EDITS` applies to it.
        deletion_index: The index in `EDITS` of its deletion.
        replacements: The index in `EDITS`, the text and the log count of each word that could replace it.
        associations_before: Its association with each of `INSERTIONS`, if it precedes the inserted word.
        associations_after: The same, if it follows the inserted word.
    """

    text: str
    log_count: float
    edit_mask: np.ndarray
    deletion_index: int
    replacements: list[tuple[int, str, float]]
    associations_before: np.ndarray
    associations_after: np.ndarray


@lru_cache(WORD_ENTRY_CACHE_SIZE)
def _describe_word(text: str) -> _WordEntry:
    """Return the entry of a `Word.text`, or of "", which is the boundary of the text."""
    word, edits = text.lower(), list_edits(text) if text else {}
    edit_mask = np.zeros(len(EDITS), bool)
    edit_mask[[EDIT_INDICES[edit] for edit in edits]] = True
    return _WordEntry(
        word,
        math.log1p(get_word_count(word)),
        edit_mask,
        EDIT_INDICES[get_deletion(word)],
        [
            (EDIT_INDICES[edit], replacement, math.log1p(get_word_count(replacement)))
            for edit, replacement in edits.items()
            if replacement and edit.operation != "insert"
        ],
        np.array([compute_association(word, edit.argument) for edit in INSERTIONS]),
        np.array([compute_association(edit.argument, word) for edit in INSERTIONS]),
    )


class ErrorTagger(nn.Module):
    """Classifies each word into one of `EDITS`, from the states of the word and of two neighbors on each side.

    Args:
        hidden_size: The size of the encoder's states.
        width: The size of the tagger's own states.
        dropout: The dropout probability in training.
    """

    state_mean: Tensor
    state_scale: Tensor
    group_indices: Tensor

    def __init__(self, hidden_size: int, width: int, dropout: float = 0.0) -> None:
        super().__init__()
        self.register_buffer("state_mean", torch.zeros(hidden_size))
        self.register_buffer("state_scale", torch.ones(hidden_size))
        self.register_buffer("group_indices", torch.tensor([EDIT_GROUPS.index(edit[:2]) for edit in EDITS]), False)
        self.state_projection = nn.Linear(hidden_size, width)
        self.lexical_projection = nn.Linear(2 * len(EDITS) + WORD_FEATURE_COUNT, width)
        self.context_layers = nn.ModuleList(nn.Linear(3 * width, width) for _ in range(2))
        self.edit_output = nn.Linear(width, len(EDITS))
        self.group_output = nn.Linear(width, 2 * len(EDIT_GROUPS))  # each group's logit, and its weight on the gains
        self.dropout = nn.Dropout(dropout)

    def forward(self, states: Tensor, features: LexicalFeatures) -> Tensor:
        """Return the logits of `EDITS`, of shape (words, edits), for `states` of shape (words, hidden)."""
        lexical_inputs = torch.cat([features.edit_mask, features.edit_gains, features.word_features], 1)
        hidden = self.state_projection(self.dropout((states - self.state_mean) / self.state_scale))
        hidden = F.gelu(hidden + self.lexical_projection(lexical_inputs))
        for layer in self.context_layers:
            padded = F.pad(self.dropout(hidden), (0, 0, 1, 1))
            hidden = hidden + F.gelu(layer(torch.cat([padded[:-2], padded[1:-1], padded[2:]], 1)))
        hidden = self.dropout(hidden)
        group_logits, gain_weights = self.group_output(hidden).chunk(2, 1)
        logits = self.edit_output(hidden) + group_logits[:, self.group_indices]
        logits = logits + (1 + gain_weights[:, self.group_indices]) * features.edit_gains
        return logits.masked_fill(~features.edit_mask, -torch.inf)

    def save(self, directory: Path, terms: str) -> None:
        """Replace `directory` with the weights in float16, and a config that has the training data's `terms`."""
        config = {
            "terms": terms,
            "hidden_size": self.state_projection.in_features,
            "width": self.state_projection.out_features,
            "edits": [" ".join(edit).strip() for edit in EDITS],
        }
        with write_directory_atomically(directory, TAGGER_FILES, overwrite=True) as staging_directory:
            save_file({name: value.half() for name, value in self.state_dict().items()}, staging_directory / HEAD_FILE)
            (staging_directory / CONFIG_FILE).write_text(json.dumps(config, indent=1) + "\n", "utf-8")

    @classmethod
    def load(cls, directory: Path) -> Self:
        """Load what `save` wrote, in evaluation mode.

        Raises:
            ValueError: If the weights were trained for other `EDITS`.
        """
        config = json.loads((directory / CONFIG_FILE).read_bytes())
        if config["edits"] != [" ".join(edit).strip() for edit in EDITS]:
            raise ValueError(f"The tagger in {directory} was trained for other edits. Rebuild it.")
        tagger = cls(config["hidden_size"], config["width"])
        tagger.load_state_dict(load_file(directory / HEAD_FILE))
        return tagger.requires_grad_(False).eval()
