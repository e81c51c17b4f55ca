"""Load a built-in model, or a checkpoint from a directory, a ZIP file or the Hub."""

import inspect
import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor
from transformers import PreTrainedTokenizerFast

from configuration_tat import TATConfig
from data_tat.errors import InputError, Parameter, translate_read_errors
from data_tat.submissions.archives import ARCHIVE_TYPE
from data_tat.submissions.input_files import replace_in_message
from data_tat.temporary_directories import create_private_directory
from essay_tat.checkpoints.adapters import Adapter, merge_adapter
from essay_tat.checkpoints.archives import extract_model_archive
from essay_tat.checkpoints.download import resolve_model_directory
from essay_tat.checkpoints.encoders import (
    build_model_on_encoder,
    download_encoder,
    load_weights,
    read_config_dict,
    require_model_files,
)
from essay_tat.checkpoints.manifest import (
    ADAPTER_FILE,
    BUILT_IN_DIRECTORIES,
    CONFIG_FILE,
    FINGERPRINTS_FILE,
    HEAD_FILE,
    MODEL_FILES,
    PEFT_CONFIG_FILE,
)
from essay_tat.devices import resolve_device
from essay_tat.library_logging import suppress_transformers_logging
from essay_tat.resources import DEFAULT_MODEL
from essay_tat.tokenization import load_tokenizer
from hub_tat import TOKENIZER_FILE, WEIGHTS_FILE
from modeling_tat import RobertaForTraitAwareScoring
from pipeline_tat import EssayScoringPipeline

# Config keys that can make transformers download a kernel's code, or read other weights.
UNSAFE_CONFIG_KEY_PATTERN = re.compile("^_|_implementation|auto_map|quantization")


@dataclass
class Checkpoint:
    """A model in memory, with the other data that is saved with it.

    Attributes:
        model: The model, with any adapter merged into its encoder.
        tokenizer: The tokenizer, with its text normalization.
        fingerprints: Hashes of the essays that the model was fitted or calibrated on, or None if they are unknown.
        adapter: The LoRA matrices that training merged into the encoder. It is None for a loaded checkpoint.
    """

    model: RobertaForTraitAwareScoring
    tokenizer: PreTrainedTokenizerFast
    fingerprints: frozenset[str] | None
    adapter: Adapter | None = None

    @classmethod
    def load(cls, name: str | Path, precision: str | None = None) -> Checkpoint:
        """Load a model with the installed code. No file in its directory is executed or unpickled.

        Args:
            name: A built-in model's name, a checkpoint's directory or ZIP file, or a Hub id. A `Path` is never a
                built-in name.
            precision: A value that overrides `config.precision`.

        Returns:
            The checkpoint, with its model on the CPU.

        Raises:
            InputError: If `name` is unknown or ambiguous, the download fails, or the checkpoint is invalid.
        """
        if isinstance(name, str) and name in BUILT_IN_DIRECTORIES:
            return cls._load_directory(_resolve_built_in(name), name, precision)
        if Path(name).suffix.lower() != ARCHIVE_TYPE or not Path(name).is_file():
            return cls._load_directory(_resolve_checkpoint(str(name)), name, precision)
        with create_private_directory() as directory:
            extract_model_archive(Path(name), directory, str(name))
            try:
                return cls._load_directory(directory, name, precision)
            except InputError as error:
                raise InputError(replace_in_message(error.message, str(directory), str(name))) from error

    @classmethod
    def _load_directory(cls, directory: Path, name: str | Path, precision: str | None) -> Checkpoint:
        if not (is_built_in_format := _is_built_in_format(directory)):
            require_model_files(directory, str(name))
        config_dict = read_config_dict(directory)
        if (model_type := config_dict.get("model_type")) != TATConfig.model_type:
            raise InputError(f"{name}: not an essay-tat model (its model_type is {model_type!r}).")
        if (directory / PEFT_CONFIG_FILE).exists():  # transformers would load the base model that it names
            raise InputError(
                f"{name}: holds a PEFT adapter. Merge it with merge_and_unload(), and save to a new folder."
            )
        config = build_sanitized_config(config_dict)
        config.precision = precision or config.precision
        config.model_name = config.model_name or disambiguate_model_name(Path(name).name)
        if is_built_in_format:
            model, tokenizer = _load_built_in(directory, config)
        else:
            model, tokenizer = load_weights(directory, config), load_tokenizer(directory, config, normalize=False)
        return cls(model, tokenizer, _read_fingerprints(directory))

    def create_pipeline(
        self, expected_length: float | None = None, device: str | torch.device | None = None
    ) -> EssayScoringPipeline:
        """Freeze the model, move it to `device`, and return its pipeline.

        Args:
            expected_length: As for `load`.
            device: As for `load`.

        Raises:
            InputError: If `device` is unknown or unusable.
            ConfigError: If `expected_length` is invalid for the model.
        """
        model, device = self.model.requires_grad_(False).eval(), resolve_device(device)
        if model.device != device:  # in a process group, `Pipeline` would leave the model where it is
            model.to(device)
        options: dict[str, Any] = {"tokenizer": self.tokenizer, "device": device}
        with suppress_transformers_logging():
            return EssayScoringPipeline(model, expected_length=expected_length, **options)


def load(
    model: str | Path = DEFAULT_MODEL,
    precision: str | None = None,
    expected_length: float | None = None,
    device: str | torch.device | None = None,
) -> EssayScoringPipeline:
    """Load a model for scoring. No file in its directory is executed or unpickled.

    Args:
        model: A built-in model's name, a checkpoint's directory or ZIP file, or a Hub id.
        precision: A value that overrides `config.precision`.
        expected_length: The assignment's length in words, for a model of any prompt such as `general`. A call to the
            pipeline may override it. The default is `config.reference_length`.
        device: A torch device, such as "cpu", "cuda", "cuda:1" or "mps". None or "auto" is the first GPU that torch can
            compute on, or else the CPU.

    Returns:
        A pipeline to call with an essay or a list of essays.

    Raises:
        InputError: If `model` is unknown or ambiguous, the download fails, the checkpoint is invalid, or `device`
            is unknown or unusable.
        ConfigError: If `expected_length` is invalid for the model.
    """
    device = resolve_device(device)  # before any download
    return Checkpoint.load(model, precision).create_pipeline(expected_length, device)


def resolve_scorer(model: EssayScoringPipeline | str | Path, device: str | None = None) -> EssayScoringPipeline:
    """Return `model` if it is a pipeline, and otherwise load it on `device`.

    Raises:
        InputError: If `load` fails, or `device` is given with a pipeline.
    """
    if isinstance(model, str | Path):
        return load(model, device=device)
    if device is not None:
        raise InputError(t"The model is already loaded on {model.device}, so pass {Parameter('device')} to `load`.")
    return model


def read_built_in(name: str) -> tuple[TATConfig, dict[str, Tensor], frozenset[str] | None]:
    """Read a built-in model's own files, without downloading or loading its encoder.

    Args:
        name: A key of `BUILT_IN_DIRECTORIES`.

    Returns:
        Its config, its head's state dict, and its fingerprints or None if they are unknown.
    """
    directory = BUILT_IN_DIRECTORIES[name]
    config = build_sanitized_config(read_config_dict(directory))
    return config, load_file(directory / HEAD_FILE), _read_fingerprints(directory)


def _read_fingerprints(directory: Path) -> frozenset[str] | None:
    path = directory / FINGERPRINTS_FILE
    return frozenset(json.loads(path.read_bytes())) if path.is_file() else None


def disambiguate_model_name(name: str) -> str:
    """Return the directory name `name`, prefixed with "./" if it is also a built-in model's name."""
    return f"./{name}" if name in BUILT_IN_DIRECTORIES else name


def _resolve_built_in(name: str) -> Path:
    """Return a built-in model's directory. Raise if `./<name>` holds a model other than an export of that one."""
    directory = BUILT_IN_DIRECTORIES[name]
    if Path(name, CONFIG_FILE).is_file():
        built_in_config, local_config = read_config_dict(directory), read_config_dict(Path(name))
        is_export = all(built_in_config[key] == local_config.get(key) for key in ("model_name", "verdict"))
        if not is_export:
            raise InputError(
                t"{name} is both a built-in model and another model's folder here. "
                t"Use {Parameter('model', disambiguate_model_name(name))} for the folder, or rename it."
            )
    return directory


def _resolve_checkpoint(name: str) -> Path:
    """Return the local directory of a checkpoint. Its Python files are not downloaded."""
    if "/" not in name and not Path(name).is_dir():
        raise InputError(
            f"Unknown model {name!r}. Use {', '.join(BUILT_IN_DIRECTORIES)}, a checkpoint's folder or a Hub id."
        )
    return resolve_model_directory(name, (*MODEL_FILES, FINGERPRINTS_FILE, PEFT_CONFIG_FILE))


def _is_built_in_format(directory: Path) -> bool:
    has_own_files = all((directory / name).is_file() for name in (CONFIG_FILE, HEAD_FILE, ADAPTER_FILE))
    return has_own_files and not (directory / WEIGHTS_FILE).exists()


def build_sanitized_config(config_dict: dict[str, Any]) -> TATConfig:
    """Build a config from `TATConfig`'s declared parameters only, without the encoder's unsafe keys."""
    parameter_names = inspect.signature(TATConfig.__init__).parameters
    arguments = {name: config_dict[name] for name in parameter_names if name in config_dict}
    encoder_config = arguments.get("encoder_config") or {}
    arguments["encoder_config"] = {
        key: value for key, value in encoder_config.items() if not UNSAFE_CONFIG_KEY_PATTERN.search(key)
    }
    return TATConfig(**arguments)


def _load_built_in(directory: Path, config: TATConfig) -> tuple[RobertaForTraitAwareScoring, PreTrainedTokenizerFast]:
    """Load the pinned encoder, and apply the head and adapter that `save_built_in` wrote to `directory`."""
    encoder_directory = download_encoder()
    model = build_model_on_encoder(encoder_directory, config)
    with translate_read_errors(directory, "a model whose head and adapter match its config"):
        model.head.load_state_dict(load_file(directory / HEAD_FILE))
        merge_adapter(model.roberta, load_file(directory / ADAPTER_FILE))
    model.record_evaluated_revision()
    if (directory / TOKENIZER_FILE).is_file():  # a user's model keeps the normalization that it was fitted with
        return model, load_tokenizer(directory, config, normalize=False)
    return model, load_tokenizer(encoder_directory, config, normalize=True)
