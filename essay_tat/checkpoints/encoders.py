"""Locate a pretrained encoder, and read the config and weights of an encoder or a checkpoint."""

import copy
import json
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file

from configuration_tat import TATConfig
from data_tat.errors import InputError
from essay_tat.checkpoints.adapters import merge_adapter
from essay_tat.checkpoints.distilled_encoder import ADAPTER_HASH_KEY, load_distilled_adapter
from essay_tat.checkpoints.download import resolve_model_directory
from essay_tat.checkpoints.manifest import CONFIG_FILE, MODEL_FILES, RELEVANCE_TABLES_PATH
from essay_tat.library_logging import suppress_transformers_logging
from essay_tat.resources import DEFAULT_ENCODER, DEFAULT_ENCODER_NAMES
from essay_tat.tokenization import read_backend_tokenizer
from hub_tat import IncompleteCheckpointError
from modeling_tat import RobertaForTraitAwareScoring
from preprocessing_tat import TokenPreprocessor

DEFAULT_ENCODER_REVISION = "e2da8e2f811d1448a5b465c236feacd80ffbac7b"
ENCODER_KEY_MAPPING = {r"^(bert|deberta|model)\.": "roberta."}


def require_model_files(directory: Path, source: str) -> Path:
    """Check that a directory contains a config, a tokenizer and safetensors weights.

    Args:
        directory: The directory to check.
        source: The path or Hub id that the user gave, for the error message.

    Returns:
        `directory`.

    Raises:
        InputError: If one of `MODEL_FILES` is missing.
    """
    if missing_files := [name for name in MODEL_FILES if not (directory / name).is_file()]:
        raise InputError(f"{source}: not a complete model, as it has no {missing_files[0]}.")
    return directory


def download_encoder(encoder: str = DEFAULT_ENCODER) -> Path:
    """Return the local directory of a pretrained encoder, downloading it if necessary.

    Args:
        encoder: A directory or a Hub id. The default encoder is pinned to `DEFAULT_ENCODER_REVISION`.

    Raises:
        InputError: If the download fails, or one of `MODEL_FILES` is missing.
    """
    if encoder in DEFAULT_ENCODER_NAMES:
        return resolve_model_directory(DEFAULT_ENCODER, MODEL_FILES, DEFAULT_ENCODER_REVISION)
    return require_model_files(resolve_model_directory(encoder, MODEL_FILES), encoder)


def read_config_dict(directory: Path) -> dict[str, Any]:
    """Return the parsed config.json of `directory`.

    Raises:
        InputError: If the file is not a JSON object.
    """
    path = directory / CONFIG_FILE
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise InputError(f"{path}: not a valid config ({error}).") from error


def build_preprocessor(encoder_directory: Path, config: TATConfig) -> TokenPreprocessor:
    """Build a new model's preprocessor.

    Args:
        encoder_directory: The pretrained encoder, whose tokenizer gives each token's text.
        config: The model's config.

    Returns:
        The preprocessor, with its tables filled.
    """
    preprocessor = TokenPreprocessor(config)
    if preprocessor.decoder is not None:
        # A decoder drops the space before the first token, so each token is decoded after a fixed prefix.
        tokenizer = read_backend_tokenizer(encoder_directory)
        prefix_ids = tokenizer.encode("a", add_special_tokens=False).ids
        prefix = tokenizer.decode(prefix_ids)
        token_ids = range(config.encoder_config["vocab_size"])
        texts = tokenizer.decode_batch([[*prefix_ids, token_id] for token_id in token_ids])
        preprocessor.decoder.set_token_texts([text.removeprefix(prefix) for text in texts])
    if preprocessor.detector is not None:
        preprocessor.detector.load_state_dict(load_file(RELEVANCE_TABLES_PATH))
    return preprocessor


def load_weights(directory: Path, config: TATConfig, **options: Any) -> RobertaForTraitAwareScoring:
    """Build a model with the installed code, and load its weights from safetensors in float32.

    Args:
        directory: A checkpoint.
        config: The model's config. The config.json in `directory` is not used.
        **options: Further arguments of `from_pretrained`.

    Returns:
        The model, in evaluation mode.

    Raises:
        InputError: If the file is unreadable, or a weight is missing or has the wrong shape.
    """
    try:
        with suppress_transformers_logging():
            model: RobertaForTraitAwareScoring = RobertaForTraitAwareScoring.from_pretrained(
                directory, config=config, dtype=torch.float32, use_safetensors=True, **options
            )
    except IncompleteCheckpointError as error:
        raise InputError(str(error)) from error
    except (OSError, SafetensorError) as error:
        raise InputError(f"{directory}: cannot read the weights ({error}).") from error
    return model


def build_model_on_encoder(encoder_directory: Path, config: TATConfig) -> RobertaForTraitAwareScoring:
    """Build a model from a pretrained encoder's weights, with a new head and preprocessor.

    Args:
        encoder_directory: The pretrained encoder.
        config: The model's config. If it refers to the distilled adapter, that is applied to the encoder.

    Returns:
        The model, in evaluation mode.

    Raises:
        InputError: If `load_weights` fails, or `config` refers to an adapter that this release lacks.
    """
    stored_config, adapter = copy.deepcopy(config), {}
    if adapter_hash := stored_config.encoder_config.pop(ADAPTER_HASH_KEY, None):
        adapter = load_distilled_adapter(adapter_hash)
        # The stored weights have every neuron, and the adapter selects among them.
        stored_config.encoder_config["intermediate_size"] = read_config_dict(encoder_directory)["intermediate_size"]
    model = load_weights(encoder_directory, stored_config, new_head=True, key_mapping=ENCODER_KEY_MAPPING)
    merge_adapter(model.roberta, adapter)
    model.config.encoder_config = dict(config.encoder_config)
    model.preprocessor = build_preprocessor(encoder_directory, config).eval()
    return model
