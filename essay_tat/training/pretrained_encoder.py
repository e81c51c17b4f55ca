"""The pretrained encoder from which every model of a run starts."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import torch
from torch import Tensor
from transformers import PreTrainedTokenizerFast

from configuration_tat import Rubric, TATConfig
from essay_tat.checkpoints.encoders import build_model_on_encoder, build_preprocessor, download_encoder
from essay_tat.checkpoints.manifest import WEIGHTS_FILE
from essay_tat.distributed import synchronize_errors
from essay_tat.tokenization import load_tokenizer
from essay_tat.training.model_config import build_model_config
from essay_tat.training.recipes import Recipe
from essays_tat import TokenizedEssay
from modeling_tat import RobertaForTraitAwareScoring
from preprocessing_tat import TokenPreprocessor


@dataclass(frozen=True)
class PretrainedEncoder:
    """A pretrained encoder's files, with the config and the tokenizer of the scoring models that are built on it.

    Attributes:
        directory: The local directory with the encoder's weights.
        config: The scoring model's config.
        tokenizer: The encoder's tokenizer, with this package's text normalization.
    """

    directory: Path
    config: TATConfig
    tokenizer: PreTrainedTokenizerFast

    @classmethod
    def from_recipe(cls, recipe: Recipe, rubric: Rubric, precision: str) -> Self:
        """Download `recipe.encoder` if necessary, and build the config and the tokenizer.

        Args:
            recipe: The encoder's name and the architecture.
            rubric: The traits to score.
            precision: One of `configuration_tat.PRECISIONS`.

        Returns:
            The encoder. Its weights are not loaded yet.

        Raises:
            InputError: If the encoder cannot be found or is not supported.
        """
        with synchronize_errors():
            directory = download_encoder(recipe.encoder)
        config = build_model_config(rubric, directory, recipe, precision)
        return cls(directory, config, load_tokenizer(directory, config, normalize=True))

    def create_model(self) -> RobertaForTraitAwareScoring:
        """Return a new model on the CPU, with the pretrained encoder weights and a randomly initialized head."""
        return build_model_on_encoder(self.directory, self.config)

    @cached_property
    def preprocessor(self) -> TokenPreprocessor:
        """The preprocessor that every model from `create_model` has. It does not need the encoder's weights."""
        return build_preprocessor(self.directory, self.config)

    def tokenize(self, text: str) -> Tensor:
        """Return the token ids of `text` without special tokens, of shape (tokens,)."""
        return TokenizedEssay.from_text(self.tokenizer, text).ids

    def get_modification_time(self) -> int:
        """Return the modification time of the weights file in nanoseconds, which is cheaper to get than a hash."""
        return (self.directory / WEIGHTS_FILE).stat().st_mtime_ns


def compute_encoder_digest(model: RobertaForTraitAwareScoring) -> bytes:
    """Return a hash of everything that determines the hidden states of given tokens: weights, windows and precision."""
    config = model.config
    window_settings = config.window, config.truncate, config.sentence_ends, config.pooling == "cls"
    precision = model.uses_bf16 if model.compute_dtype in (torch.float32, torch.bfloat16) else model.compute_dtype
    digest = hashlib.sha256(repr((config.encoder_config, window_settings, precision)).encode())
    for weight in model.roberta.parameters():
        digest.update(weight.detach().cpu().flatten().view(torch.uint8).numpy().data)
    return digest.digest()
