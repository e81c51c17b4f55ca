"""Build the tokenizer, with its text normalization.

A score must not depend on how an essay was typed, wrapped or saved. The normalizer is stored in tokenizer.json, so it
applies however the model is called, and token offsets still index the original text.
"""

import copy
import json
from functools import lru_cache
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer, normalizers
from transformers import PreTrainedTokenizerFast

from configuration_tat import TATConfig
from data_tat.errors import InputError
from essay_tat.name_normalization import build_name_rules
from essay_tat.spelling_normalization import build_spelling_rules
from hub_tat import TOKENIZER_FILE

NORMALIZER_CACHE_SIZE = 256  # steps; a tokenizer has about 100

# Each rule is an Oniguruma pattern and its replacement.
CHARACTER_RULES = (
    (r"[\p{Cf}\x{FE00}-\x{FE0F}\x00-\x08\x0E-\x1F\x7F-\x{84}\x{86}-\x{9F}]", ""),  # BOM, soft hyphen, controls
    ("[‘’‚‛′ʼ´`]", "'"),
    ("[“”„‟″«»]", '"'),
    ("[‐‑‒–−]", "-"),
    ("[—―]", "--"),
)
HTML_ENTITY_RULES = (
    ("&nbsp;", " "),
    ("&quot;", '"'),
    ("&#39;", "'"),
    ("&apos;", "'"),
    ("&lt;", "<"),
    ("&gt;", ">"),
    ("&amp;", "&"),
)
WHITESPACE_RULES = (
    (r"\s+", " "),
    (r"(?<=\S-) | (?=--)", ""),  # a line may wrap after a hyphen, or on either side of a dash
)


def read_backend_tokenizer(directory: Path) -> Tokenizer:
    """Return the tokenizer in `directory`, with truncation and padding disabled. The caller must not modify it.

    Raises:
        InputError: If tokenizer.json is missing or invalid.
    """
    backend, normalizer = _read_tokenizer_parts(directory, [])
    if normalizer is not None:
        backend = copy.copy(backend)
        backend.normalizer = normalizer
    return backend


def load_tokenizer(directory: Path, config: TATConfig, normalize: bool) -> PreTrainedTokenizerFast:
    """Load a tokenizer that never truncates, and that encodes a special token in an essay, such as "<s>", as text.

    Args:
        directory: The directory that contains tokenizer.json.
        config: The model's config, which gives the special token ids and selects the normalization rules.
        normalize: Whether to prepend the text normalization. Pass True for a pretrained encoder, and False for a
            checkpoint, whose tokenizer already has it.

    Returns:
        The tokenizer.

    Raises:
        InputError: If tokenizer.json is missing or invalid.
    """
    backend, normalizer = _read_tokenizer_parts(directory, _build_normalization_steps(config) if normalize else [])
    special_tokens = {
        f"{role}_token": backend.id_to_token(config.encoder_config[f"{role}_token_id"])
        for role in ("bos", "eos", "pad")
    }
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=backend,
        **special_tokens,
        model_input_names=["input_ids", "attention_mask"],
        split_special_tokens=True,
    )
    # The wrapper copies `backend`, which would compile an attached normalizer's patterns again.
    tokenizer.backend_tokenizer.normalizer = normalizer
    return tokenizer


def _build_normalization_steps(config: TATConfig) -> list[dict[str, Any]]:
    """Return the normalizers that `config` selects, as tokenizer.json stores them."""

    def build_replace_steps(*rules: tuple[str, str]) -> list[dict[str, Any]]:
        return [{"type": "Replace", "pattern": {"Regex": pattern}, "content": content} for pattern, content in rules]

    entity_rules = HTML_ENTITY_RULES if config.sentence_ends else ()  # part of MultiTraitBERT's preprocessing
    word_rules = (*build_spelling_rules(), *build_name_rules()) if config.neutral_names else ()
    return [
        *build_replace_steps(*entity_rules, *CHARACTER_RULES),
        {"type": "NFKC"},
        *build_replace_steps(*WHITESPACE_RULES, *word_rules),
        {"type": "Strip", "strip_left": True, "strip_right": True},
    ]


def _read_tokenizer_parts(
    directory: Path, initial_steps: list[dict[str, Any]]
) -> tuple[Tokenizer, normalizers.Normalizer | None]:
    """Return the shared tokenizer in `directory` without its normalizer, and that normalizer after `initial_steps`."""
    path = directory / TOKENIZER_FILE
    try:
        backend, stored_steps = _parse_tokenizer(path.read_bytes())
        steps = [_compile_normalizer(json.dumps(step)) for step in initial_steps + stored_steps]
    except Exception as error:  # the tokenizers library raises no narrower class
        raise InputError(f"{path}: not a valid tokenizer ({error}).") from error
    return backend, normalizers.Sequence(steps) if steps else None


@lru_cache(1)  # a model's preprocessor, its tokenizer and the error tagger all read the same file
def _parse_tokenizer(content: bytes) -> tuple[Tokenizer, list[dict[str, Any]]]:
    """Return the tokenizer that a tokenizer.json holds, without its normalizer, and that normalizer's steps."""
    state = json.loads(content)
    backend = Tokenizer.from_str(json.dumps(state | {"normalizer": None, "truncation": None, "padding": None}))
    stored = state.get("normalizer")
    return backend, [] if not stored else stored["normalizers"] if stored.get("type") == "Sequence" else [stored]


@lru_cache(NORMALIZER_CACHE_SIZE)
def _compile_normalizer(serialized_step: str) -> normalizers.Normalizer:
    """Deserialize one normalizer. The name pattern takes 0.3 s to compile, and the constructors would do so twice."""
    normalizer = normalizers.Replace("", "")  # `__setstate__` replaces the wrapped normalizer, whatever its type
    normalizer.__setstate__(serialized_step.encode())
    return normalizer
