"""Strict checkpoint loading, the model's revision, and single-commit uploads to the Hub."""

import json
import re
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self
from weakref import WeakKeyDictionary

import huggingface_hub as hub  # its names are imported at first use, which scoring never reaches
import torch
from huggingface_hub.errors import HfHubHTTPError
from transformers import PreTrainedModel
from transformers.utils import cached_file

try:  # See modeling_tat.py for why both import forms are needed.
    if TYPE_CHECKING or not __package__:
        from revision_tat import hash_weights
        from weight_cache_tat import get_constant_weights_scope
    else:
        from .revision_tat import hash_weights
        from .weight_cache_tat import get_constant_weights_scope
except ImportError:
    raise

# Remote code cannot import essay_tat.checkpoints.manifest, so the manifest imports these names instead.
CARD_FILE = "README.md"
CONFIG_FILE = "config.json"
FINGERPRINTS_FILE = "fingerprints.json"
TOKENIZER_FILE = "tokenizer.json"
TOKENIZER_CONFIG_FILE = "tokenizer_config.json"
WEIGHTS_FILE = "model.safetensors"

# Files that a push deletes from the repository unless it uploads them again. These include a PEFT adapter, which
# transformers would apply to the new weights.
STALE_FILE_PATTERN = re.compile(
    r"(model/)?(\w+_tat\.py|fingerprints\.json|adapter_(config|model)\.\w+)|essay_tat-.*\.whl"
)
MODEL_ID_PATTERN = re.compile(r"(?m)^model_id = .*$")  # every generated card's usage code has this line
UNEVALUATED_MODEL_CARD = """---
library_name: transformers
pipeline_tag: text-classification
tags:
- automated-essay-scoring
---

# An essay scorer

This model scores an essay on each trait of the rubric in its `config.json`. No results are given here, since none
are known to hold for these weights. Check it against human marks first, and keep a person's judgement on any mark that
matters.

```python
from transformers import pipeline

model_id = ""
print(pipeline(model=model_id, trust_remote_code=True)("Last summer I learned to wait."))
```
"""
HALF_DTYPES = {"float16": torch.float16, "bfloat16": torch.bfloat16}

# Each model's latest `assume_constant_weights` scope, row checksum and revision. A copy must not inherit them.
_REVISION_CACHE: WeakKeyDictionary[torch.nn.Module, tuple[object, bytes, str]] = WeakKeyDictionary()


class IncompleteCheckpointError(ValueError):
    """A checkpoint lacks a weight, or has one whose shape does not match the config."""


class RepositoryVisibilityError(ValueError):
    """An existing repository is public where a private one was requested, or the reverse."""


class TATPreTrainedModel(PreTrainedModel):
    """A base class that rejects incomplete checkpoints, and pushes the tokenizer and the card with the weights."""

    _download_options: dict[str, Any] | None = None  # None unless the model was created by `from_pretrained`
    _evaluated_revision: str | None = None  # of the weights that `config.verdict` and `config.margins` describe
    _cast_hash = _revision_before_cast = ""  # the hash of the weights after the latest cast, and the revision it kept

    @classmethod
    def from_pretrained(cls, *args: Any, new_head: bool = False, **kwargs: Any) -> Any:
        """Load a model, and raise an error where transformers would initialize a weight randomly.

        Args:
            *args: Passed to `PreTrainedModel.from_pretrained`.
            new_head: Whether the head's weights and the preprocessor's tables may be missing or mismatched, as when
                loading a pretrained encoder.
            **kwargs: Passed to `PreTrainedModel.from_pretrained`. `output_loading_info=True` permits missing weights,
                because the caller receives their names. `ignore_mismatched_sizes=True` permits mismatched shapes.

        Returns:
            The model, or `(model, loading_info)` if `output_loading_info` is True.

        Raises:
            IncompleteCheckpointError: If a weight is missing or has the wrong shape, and no argument permits that.
        """
        output_loading_info = kwargs.pop("output_loading_info", False)
        ignore_mismatched_sizes = kwargs.pop("ignore_mismatched_sizes", False)
        if hasattr(cls, "use_kernels"):  # on a GPU, transformers would otherwise download compiled code and run it
            kwargs.setdefault("use_kernels", False)
        half_dtype = None
        for name in ("torch_dtype", "dtype"):  # cast after loading, so that the revision is that of the stored weights
            if dtype := HALF_DTYPES.get(str(kwargs.get(name)).removeprefix("torch.")):
                half_dtype, kwargs[name] = dtype, torch.float32
        result: Any = super().from_pretrained(*args, output_loading_info=True, ignore_mismatched_sizes=True, **kwargs)
        model, loading_info = result

        unloaded_keys = [] if output_loading_info else list(loading_info["missing_keys"])
        if not ignore_mismatched_sizes:  # transformers 4 lists keys, and 5 lists (key, shape, expected shape) tuples
            unloaded_keys += [item if isinstance(item, str) else item[0] for item in loading_info["mismatched_keys"]]
        optional_prefixes = ("head.", "preprocessor.") if new_head else ()
        if unloaded_keys := sorted(key for key in unloaded_keys if not key.startswith(optional_prefixes)):
            raise IncompleteCheckpointError(
                f"{model.name_or_path}: {len(unloaded_keys)} weights are missing or of the wrong shape, "
                f"such as {unloaded_keys[0]}."
            )

        option_names = ("revision", "subfolder", "cache_dir")
        model._download_options = {name: kwargs[name] for name in option_names if kwargs.get(name)}
        if half_dtype:
            model.to(half_dtype)
        if not new_head:
            model.record_evaluated_revision()
        return result if output_loading_info else model

    def load_adapter(self, *args: Any, **kwargs: Any) -> Any:
        """Load a PEFT adapter as `PreTrainedModel.load_adapter` does, and clear the base model's evaluation metadata.

        `from_pretrained` calls this for a directory that holds an adapter.
        """
        result = super().load_adapter(*args, **kwargs)
        self.clear_evaluation_metadata()
        return result

    def compute_revision(self) -> str:
        """Return the hash of the current weights that every record carries. No device or cast of the model changes it.

        Writes through `.data` or NumPy do not increment a tensor's version, so every call reads all the weights, except
        inside `assume_constant_weights`, where only the first does.
        """
        scope = get_constant_weights_scope()
        cached_scope, checksum, revision = _REVISION_CACHE.get(self, (None, b"", ""))
        if scope is None or scope is not cached_scope:
            state_dict = self._read_weights()
            if not checksum or hash_weights(state_dict, sum_columns=False).row_checksum != checksum:
                weights_hash, checksum = hash_weights(state_dict)
                revision = self._revision_before_cast if weights_hash == self._cast_hash else weights_hash
            _REVISION_CACHE[self] = scope, checksum, revision
        return revision

    def _read_weights(self) -> dict[str, Any]:
        """Return `state_dict`, with the values of the weights that Accelerate has offloaded instead of meta tensors."""
        state_dict = self.state_dict()
        for key in [key for key, value in state_dict.items() if getattr(value, "is_meta", False)]:
            module_name, _, name = key.rpartition(".")
            if hook := getattr(self.get_submodule(module_name), "_hf_hook", None):
                state_dict[key] = hook.weights_map[name]
        return state_dict

    def _apply(self, fn: Callable[[torch.Tensor], torch.Tensor], *args: bool, **kwargs: bool) -> Self:
        """Keep the revision under `half()` and `to(dtype)`, which round the weights of what is still the same model."""
        if self.device.type == "meta" or fn(torch.zeros(0, dtype=self.dtype)).dtype == self.dtype:
            return super()._apply(fn, *args, **kwargs)
        revision = self.compute_revision()
        super()._apply(fn, *args, **kwargs)
        self._cast_hash, self._revision_before_cast = hash_weights(self.state_dict()).revision, revision
        return self

    def record_evaluated_revision(self) -> None:
        """Record that `config.verdict`, if it is set, describes the current weights."""
        self._evaluated_revision = self.compute_revision() if self.config.verdict else None

    def clear_evaluation_metadata(self) -> None:
        """Reset the config's name, description, verdict and margins, which are invalid once the weights change."""
        self.config.model_name, self.config.description, self.config.verdict, self.config.margins = "", "", None, None

    def save_pretrained(self, *args: Any, **kwargs: Any) -> None:
        """Save the model. If the weights changed after they were evaluated, clear the evaluation metadata first.

        Args:
            *args: Passed to `PreTrainedModel.save_pretrained`.
            **kwargs: Passed to `PreTrainedModel.save_pretrained`.
        """
        if self._evaluated_revision and self.compute_revision() != self._evaluated_revision:
            self.clear_evaluation_metadata()
        super().save_pretrained(*args, **kwargs)

    def push_to_hub(
        self,
        repo_id: str,
        *,
        private: bool | None = None,
        token: bool | str | None = None,
        tags: list[str] | None = None,
        max_shard_size: object = None,
        safe_serialization: object = None,
        **commit_options: Any,
    ) -> "hub.CommitInfo":
        """Upload a full checkpoint in one commit.

        The tokenizer is copied from the checkpoint that the model was loaded from. The card is copied too, unless the
        weights have changed since loading.

        Args:
            repo_id: The repository's name, with or without a namespace.
            private: Whether the repository is private. None means True, unlike in transformers.
            token: The Hub token. The default is the token of `hf auth login`.
            tags: Tags to add to the card.
            max_shard_size: Ignored, because a checkpoint has one weights file.
            safe_serialization: Ignored, because the weights are always saved as safetensors.
            **commit_options: `commit_message`, `commit_description`, `revision` and `create_pr`.

        Returns:
            The new commit.

        Raises:
            ValueError: If the model has an unmerged PEFT adapter, or its source checkpoint has no matching tokenizer.
            RepositoryVisibilityError: If the repository exists and its visibility differs from `private`.
        """
        with tempfile.TemporaryDirectory() as temporary_directory:
            self.save_pretrained(directory := Path(temporary_directory))
            if not (directory / WEIGHTS_FILE).is_file():
                raise ValueError("This model saves only a PEFT adapter. Merge that into its weights, and push again.")
            self._copy_tokenizer_and_card(directory, token)
            if tags := [*(self.model_tags or []), *([tags] if isinstance(tags, str) else tags or [])]:
                card = hub.ModelCard.load(directory / CARD_FILE)
                card.data.tags = list(dict.fromkeys([*(card.data.tags or []), *tags]))
                card.save(directory / CARD_FILE)
            api, private = hub.HfApi(token=token), private is not False
            repo_id = ensure_repository(api, repo_id, private)
            return upload_directory(api, directory, repo_id, private, **commit_options)

    def _resolve_source_file(self, file_name: str, token: bool | str | None) -> Path | None:
        """Return the local path of a file in the checkpoint that the model was loaded from, or None if it is absent."""
        if self._download_options is None:
            return None
        options = {"token": token, "_raise_exceptions_for_missing_entries": False, **self._download_options}
        path = cached_file(str(self.name_or_path), file_name, **options)
        return Path(path) if path else None

    def _copy_tokenizer_and_card(self, directory: Path, token: bool | str | None) -> None:
        """Add the source checkpoint's tokenizer to `directory`, and its card and fingerprints if they still apply."""
        config_path = self._resolve_source_file(CONFIG_FILE, token)
        source_config = json.loads(config_path.read_bytes()) if config_path else {}
        paths = {name: self._resolve_source_file(name, token) for name in (TOKENIZER_FILE, TOKENIZER_CONFIG_FILE)}
        if source_config.get("encoder_config") != self.config.encoder_config or not all(paths.values()):
            raise ValueError(
                "This model was not loaded from a checkpoint that has its tokenizer. Save the model and the tokenizer "
                "in one directory, and push that."
            )
        if self.config.verdict:  # `save_pretrained` has cleared it if the weights changed
            paths[FINGERPRINTS_FILE] = self._resolve_source_file(FINGERPRINTS_FILE, token)
            card_path = self._resolve_source_file(CARD_FILE, token)
            # A README that is not a generated card may contain private notes.
            if card_path and MODEL_ID_PATTERN.search(card_path.read_text("utf-8", "replace")):
                paths[CARD_FILE] = card_path
        (directory / CARD_FILE).write_text(UNEVALUATED_MODEL_CARD, encoding="utf-8")
        for name, path in paths.items():
            if path:
                shutil.copyfile(path, directory / name)
        make_tokenizer_portable(directory)


def make_tokenizer_portable(directory: Path) -> None:
    """Rewrite a saved tokenizer's config so that it loads on transformers 4 and 5, and contains no local path.

    `PreTrainedTokenizerFast` is the only class name under which both versions keep the custom normalizer.

    Args:
        directory: The directory that contains tokenizer_config.json.
    """
    path = directory / TOKENIZER_CONFIG_FILE
    config = json.loads(path.read_bytes()) | {"tokenizer_class": "PreTrainedTokenizerFast"}
    portable_config = {key: value for key, value in config.items() if not re.search("_file$|_path$|_dir$|local", key)}
    path.write_text(json.dumps(portable_config, indent=2) + "\n", encoding="utf-8")


def ensure_repository(api: "hub.HfApi", repo_id: str, private: bool, is_space: bool = False) -> str:
    """Create a repository, or check that the existing one has the requested visibility.

    Args:
        api: The Hub client.
        repo_id: The repository's name, with or without a namespace.
        private: The requested visibility.
        is_space: Whether the repository is a Docker Space instead of a model.

    Returns:
        The repository's id, with its namespace.

    Raises:
        RepositoryVisibilityError: If the repository exists and its visibility differs from `private`.
        HfHubHTTPError: If the Hub rejects a request.
    """
    type_options: dict[str, Any] = {"repo_type": "space", "space_sdk": "docker"} if is_space else {}
    try:
        return api.create_repo(repo_id, private=private, **type_options).repo_id
    except HfHubHTTPError:  # the repository may exist; the second call raises any other error again
        repo_id = api.create_repo(repo_id, private=private, exist_ok=True, **type_options).repo_id
    if api.repo_info(repo_id, repo_type=type_options.get("repo_type")).private is (not private):
        raise RepositoryVisibilityError(
            f"{repo_id} already exists, and is {'public' if private else 'private'}. "
            f"Choose another name, or pass `private={not private}`."
        )
    return repo_id


def upload_directory(
    api: "hub.HfApi", directory: Path, repo_id: str, private: bool, is_space: bool = False, **commit_options: Any
) -> "hub.CommitInfo":
    """Upload a directory and delete the repository's stale files, in one commit.

    This does not use `HfApi.upload_folder`, which with Xet storage may split an upload into several commits. A commit
    with new weights and the old config would load, and give wrong scores.

    Args:
        api: The Hub client.
        directory: A temporary directory that contains only the files to upload. A model's card is edited in place, so
            that its usage code loads `repo_id`.
        repo_id: The id of an existing repository.
        private: The repository's visibility. A public repository gets no fingerprints file.
        is_space: Whether the repository is a Space instead of a model.
        **commit_options: Passed to `HfApi.create_commit`. A `revision` that is a new branch is created.

    Returns:
        The new commit.

    Raises:
        HfHubHTTPError: If the Hub rejects a request.
    """
    repo_type = "space" if is_space else None
    if not is_space:
        card = (directory / CARD_FILE).read_text("utf-8")
        card = MODEL_ID_PATTERN.sub(lambda _: f"model_id = {json.dumps(repo_id)}", card)
        (directory / CARD_FILE).write_text(card, encoding="utf-8")
    paths = {path.relative_to(directory).as_posix(): path for path in sorted(directory.rglob("*")) if path.is_file()}
    if not private:  # the hashes would reveal to anyone who has an essay whether it was in the training data
        paths = {name: path for name, path in paths.items() if path.name != FINGERPRINTS_FILE}
    revision = commit_options.get("revision")
    if revision and not revision.startswith("refs/pr") and not commit_options.get("create_pr"):
        api.create_branch(repo_id, branch=revision, repo_type=repo_type, exist_ok=True)
    try:
        remote_files = api.list_repo_files(repo_id, repo_type=repo_type, revision=revision)
    except HfHubHTTPError as error:
        if error.response is None or error.response.status_code != 404:  # a repository with no commit has no listing
            raise
        remote_files = []
    stale_files = [name for name in remote_files if STALE_FILE_PATTERN.fullmatch(name) and name not in paths]
    operations: list[Any] = [hub.CommitOperationAdd(name, path) for name, path in paths.items()]
    operations += [hub.CommitOperationDelete(name) for name in stale_files]
    message = commit_options.pop("commit_message", None) or f"Upload the {'app' if is_space else 'model'}"
    return api.create_commit(repo_id, operations, commit_message=message, repo_type=repo_type, **commit_options)
