"""The models that the app offers: their loaded weights, and the library of those that a teacher has imported."""

import copy
import hashlib
import inspect
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path
from threading import Lock

import torch

import modeling_tat
from configuration_tat import ConfigError, Rubric, TATConfig
from data_tat.errors import InputError, translate_read_errors
from data_tat.submissions.input_files import replace_in_message
from data_tat.temporary_directories import create_locked_directory, remove_abandoned_directories
from essay_tat import name_normalization, tokenization
from essay_tat.checkpoints.archives import extract_model_archive
from essay_tat.checkpoints.encoders import DEFAULT_ENCODER_REVISION, read_config_dict
from essay_tat.checkpoints.loading import Checkpoint, build_sanitized_config
from essay_tat.checkpoints.manifest import BUILT_IN_DIRECTORIES, REMOTE_CODE_FILES, TAGGER_DIRECTORY
from essay_tat.devices import resolve_device
from essay_tat.distributed import compute_digest
from essay_tat.resources import DISCOURSE_MODEL_PATHS, GENERAL_MODEL, TEXTS_DIRECTORY
from essay_tat.results import FeedbackRequest
from essay_tat.services.errors import NotFoundError
from essay_tat.services.feedback import load_optional_feedback
from essay_tat.training.prior import Prior
from essay_tat.version import __version__
from head_tat import TraitScoringHead
from pipeline_tat import EssayScoringPipeline

MAX_LOADED_MODELS = 2  # `general` and one other, at 315 MB each
IMPORTED_PREFIX = "imported-"
STAGING_PREFIX = ".staging-"


@dataclass(frozen=True)
class ModelInfo:
    """A model in the library.

    Attributes:
        id: The value that selects it.
        name: The name that its results carry.
        description: What it was trained to score.
        rubric: Its traits.
        reference_length: Its default expected length in words, or None if it takes none.
        is_imported: Whether it is stored in the data directory, and can be deleted.
    """

    id: str
    name: str
    description: str
    rubric: Rubric
    reference_length: int | None
    is_imported: bool


class ModelRuntime:
    """The weights in memory. It holds no user's data.

    Args:
        precision: A value that overrides each model's `config.precision`.
        device: As for `essay_tat.load`.

    Attributes:
        device: The device of every pipeline.

    Raises:
        InputError: If `device` is unknown or unusable.
    """

    def __init__(self, precision: str | None = None, device: str | None = None) -> None:
        self.device = resolve_device(device)
        self._precision = precision
        self._load_cached = lru_cache(MAX_LOADED_MODELS)(self._load_on_device)
        self._feedback: FeedbackRequest | None = None
        self._lock = Lock()  # `from_pretrained` changes process-wide state

    @cached_property
    def prior(self) -> Prior:
        """The head of `general`, which needs no download."""
        return Prior.load()

    @cached_property
    def digest(self) -> str:
        """A hash of what an analysis depends on besides its model's own files: code, tokenizer and feedback models."""
        paths = [Path(inspect.getfile(modeling_tat)).with_name(name) for name in REMOTE_CODE_FILES]
        paths += [Path(inspect.getfile(module)) for module in (tokenization, name_normalization)]
        paths += [*TEXTS_DIRECTORY.iterdir(), *TAGGER_DIRECTORY.iterdir(), *DISCOURSE_MODEL_PATHS]
        return compute_digest(__version__, DEFAULT_ENCODER_REVISION, self._precision or "auto", hash_files(paths))

    def load_checkpoint(self, source: str | Path) -> Checkpoint:
        """Return `Checkpoint.load(source)` on `device`, from a cache. The caller must not modify it."""
        with self._lock:
            return self._load_cached(source)

    def _load_on_device(self, source: str | Path) -> Checkpoint:
        # A derived model shares the encoder, so moving that model later would leave this one's head on the CPU.
        checkpoint = Checkpoint.load(source, self._precision)
        checkpoint.model.to(self.device)
        return checkpoint

    def validate_checkpoint(self, directory: Path) -> None:
        """Load the model in `directory` without caching it, so that its files can then be moved.

        Raises:
            InputError: If it cannot be loaded, whatever the cause.
        """
        with self._lock, translate_read_errors(directory, "a model of essay-tat"):
            try:
                Checkpoint.load(directory)
            except ConfigError as error:
                raise InputError(f"{directory}: {error}") from error

    def derive_checkpoint(self, config: TATConfig, head_weights: dict[str, torch.Tensor]) -> Checkpoint:
        """Return a model with `config` and the state dict `head_weights`, which shares the encoder of `general`."""
        base = self.load_checkpoint(GENERAL_MODEL)
        head = TraitScoringHead(
            config.encoder_config["hidden_size"], config.rubric.traits, config.pooling, has_prose_gate=config.prose_gate
        )
        head.load_state_dict(head_weights)
        config.precision = base.model.config.precision
        model = copy.copy(base.model)  # shallow, so it needs its own table of submodules
        model._modules = {**base.model._modules, "head": head.to(base.model.device)}
        model.config = config
        return replace(base, model=model)

    def load_feedback(self, scorer: EssayScoringPipeline, notes: list[str]) -> FeedbackRequest | None:
        """Return `load_optional_feedback` from a cache. A failure is appended to `notes`, and is not cached."""
        with self._lock:
            self._feedback = self._feedback or load_optional_feedback(scorer, notes.append)
        return self._feedback


class ModelLibrary:
    """The models that one service may load, so that a request cannot name an arbitrary directory or Hub id.

    Args:
        directory: The directory of the imported models, which is created when the first one is imported.
        runtime: The loaded weights.
        extra_models: Directories, ZIP files or Hub ids to offer after the built-in models. They are loaded now.

    Raises:
        InputError: If one of `extra_models` cannot be loaded.
    """

    def __init__(self, directory: Path, runtime: ModelRuntime, extra_models: Sequence[str] = ()) -> None:
        self._directory, self.runtime = directory, runtime
        self._configs = {name: _read_config(path) for name, path in BUILT_IN_DIRECTORIES.items()}
        self._digests = {name: hash_files(list(path.iterdir())) for name, path in BUILT_IN_DIRECTORIES.items()}
        for name in extra_models:
            if name not in BUILT_IN_DIRECTORIES:
                checkpoint = runtime.load_checkpoint(name)
                self._configs[name] = config = checkpoint.model.config
                tokenizer_json = checkpoint.tokenizer.backend_tokenizer.to_str()
                revision = checkpoint.model.compute_revision()
                self._digests[name] = compute_digest(revision, config.to_json_string(), tokenizer_json)
        remove_abandoned_directories(directory, STAGING_PREFIX)

    def list_models(self) -> list[ModelInfo]:
        """Return the built-in models, the extra ones, and then the imported ones that this release can read."""
        models = []
        for model_id in (*self._configs, *self._list_imported_ids()):
            with suppress(InputError, ConfigError, OSError):
                models.append(self.get_info(model_id))
        return models

    def get_info(self, model_id: str) -> ModelInfo:
        """Describe a model, without loading its weights. Errors are those of `get_config`."""
        config = self.get_config(model_id)
        name, is_imported = str(config.model_name or "Imported model"), model_id not in self._configs
        return ModelInfo(model_id, name, str(config.description), config.rubric, config.reference_length, is_imported)

    def get_config(self, model_id: str) -> TATConfig:
        """Return a model's config, which the caller must not modify.

        Raises:
            NotFoundError: If the library has no `model_id`.
        """
        return self._configs.get(model_id) or _read_config(self._get_imported_directory(model_id))

    def get_digest(self, model_id: str) -> str | None:
        """Return a hash of a model and of the code that runs it, or None if the library has no `model_id`."""
        model_digest = model_id if model_id in self._list_imported_ids() else self._digests.get(model_id)
        return model_digest and compute_digest(self.runtime.digest, model_digest)

    def load_scorer(self, model_id: str, expected_length: float | None = None) -> EssayScoringPipeline:
        """Load a model.

        Args:
            model_id: A `ModelInfo.id`.
            expected_length: As for `load`. It is ignored for a model that takes none.

        Raises:
            InputError: If the library has no `model_id`, or the model cannot be loaded.
            ConfigError: If `expected_length` is invalid.
        """
        source = model_id if model_id in self._configs else self._get_imported_directory(model_id)
        checkpoint = self.runtime.load_checkpoint(source)
        expected_length = expected_length if checkpoint.model.config.reference_length else None
        return checkpoint.create_pipeline(expected_length, self.runtime.device)

    def import_archive(self, path: Path, file_name: str) -> ModelInfo:
        """Copy a model into the library, once it has loaded. Importing the same model again changes nothing.

        Args:
            path: A ZIP file of a full checkpoint, or of an assignment's model.
            file_name: Its name in error messages.

        Raises:
            InputError: If the file is not such a model, or exceeds the limits of `extract_model_archive`.
        """
        self._directory.mkdir(mode=0o700, exist_ok=True)
        with create_locked_directory(self._directory, STAGING_PREFIX, 0o700) as parent:
            (directory := parent / "model").mkdir(mode=0o700)
            extract_model_archive(path, directory, file_name)
            try:
                self.runtime.validate_checkpoint(directory)
            except InputError as error:
                raise InputError(replace_in_message(error.message, str(directory), file_name)) from error
            model_id = IMPORTED_PREFIX + hash_files(list(directory.iterdir()))
            try:
                directory.rename(self._directory / model_id)
            except OSError:
                if model_id not in self._list_imported_ids():
                    raise
        return self.get_info(model_id)

    def remove_imported_model(self, model_id: str) -> None:
        """Delete an imported model's files, if there are any. Use `AssignmentService.delete_model` instead."""
        if model_id in self._list_imported_ids():
            with create_locked_directory(self._directory, STAGING_PREFIX, 0o700) as parent:
                (self._directory / model_id).rename(parent / "model")  # atomic, so no half of a model is ever listed

    def _list_imported_ids(self) -> list[str]:
        return sorted(path.name for path in self._directory.glob(f"{IMPORTED_PREFIX}*"))

    def _get_imported_directory(self, model_id: str) -> Path:
        if model_id not in self._list_imported_ids():
            raise NotFoundError(f"The model {model_id!r} is not in the app. Load it again, or choose another.")
        return self._directory / model_id


def hash_files(paths: Sequence[Path]) -> str:
    """Return a hash of the names and the contents of `paths`, in any order."""
    digests = []
    for path in paths:
        with path.open("rb") as file:
            digests.append((path.name, hashlib.file_digest(file, "sha256").hexdigest()))
    return compute_digest(sorted(digests))


def _read_config(directory: Path) -> TATConfig:
    return build_sanitized_config(read_config_dict(directory))
