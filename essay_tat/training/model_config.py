"""Build a model config from a rubric, a recipe and a pretrained encoder."""

import re
from pathlib import Path

from configuration_tat import Rubric, TATConfig, get_max_window_size
from data_tat.errors import InputError
from essay_tat.checkpoints.distilled_encoder import ADAPTER_HASH_KEY, get_distilled_settings
from essay_tat.checkpoints.encoders import read_config_dict
from essay_tat.resources import DEFAULT_ENCODER_NAMES
from essay_tat.tokenization import read_backend_tokenizer
from essay_tat.training.recipes import Recipe

MAX_WINDOW_SIZE = 510  # content tokens
RECIPE_FIELDS_IN_CONFIG = (
    "truncate",
    "pooling",
    "head",
    "joint_rounding",
    "length_term",
    "count_words",
    "drop_unrelated",
    "neutral_names",
)
# These describe the encoder's checkpoint and not its architecture.
IGNORED_ENCODER_KEYS = ("architectures", "auto_map", "_name_or_path", "dtype", "torch_dtype", "transformers_version")
SENTENCE_END_PATTERN = re.compile(r"[.!?]+[\"']?")


def build_model_config(rubric: Rubric, encoder_directory: Path, recipe: Recipe, precision: str) -> TATConfig:
    """Build the config of an untrained scoring model.

    Args:
        rubric: The traits to score.
        encoder_directory: The directory with the pretrained encoder's config.json and tokenizer.json.
        recipe: The architecture settings.
        precision: One of `configuration_tat.PRECISIONS`.

    Returns:
        The config.

    Raises:
        InputError: If the encoder lacks a start, an end or a padding token.
        ConfigError: If the encoder's type or a combination of settings is not supported.
    """
    encoder_config = read_config_dict(encoder_directory)
    tokenizer = read_backend_tokenizer(encoder_directory)
    for key in (*IGNORED_ENCODER_KEYS, ADAPTER_HASH_KEY):  # a saved encoder's weights already include the adapter
        encoder_config.pop(key, None)

    special_token_ids = tokenizer.encode("").ids
    if len(special_token_ids) != 2 or encoder_config.get("pad_token_id") is None:
        raise InputError(f"{encoder_directory}: not an encoder like BERT, with a start, an end and a padding token.")
    encoder_config["bos_token_id"], encoder_config["eos_token_id"] = special_token_ids

    if recipe.layers and recipe.layers < encoder_config["num_hidden_layers"]:
        encoder_config["num_hidden_layers"] = recipe.layers
        if "layer_types" in encoder_config:
            encoder_config["layer_types"] = encoder_config["layer_types"][: recipe.layers]
    if recipe.distilled and recipe.encoder in DEFAULT_ENCODER_NAMES:
        encoder_config |= get_distilled_settings(encoder_config)

    sentence_end_ids = []
    if recipe.prepare:
        vocabulary = tokenizer.get_vocab()
        sentence_end_ids = sorted(vocabulary[token] for token in vocabulary if SENTENCE_END_PATTERN.fullmatch(token))
    return TATConfig(
        **rubric.to_config(),
        **{name: getattr(recipe, name) for name in RECIPE_FIELDS_IN_CONFIG},
        prose_gate=recipe.counter_examples,
        encoder_config=encoder_config,
        window=min(get_max_window_size(encoder_config), MAX_WINDOW_SIZE),
        sentence_ends=sentence_end_ids,
        precision=precision,
    )
