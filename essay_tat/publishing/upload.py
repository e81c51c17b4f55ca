"""Upload a model, and optionally its Space, to the Hugging Face Hub."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from huggingface_hub import CommitOperationAdd, HfApi, get_token

from data_tat.errors import InputError, Parameter
from data_tat.temporary_directories import create_private_directory
from essay_tat.checkpoints.loading import Checkpoint
from essay_tat.checkpoints.manifest import CARD_FILE
from essay_tat.checkpoints.saving import save_checkpoint
from essay_tat.publishing.space import MODEL_SUBDIRECTORY, write_space
from hub_tat import RepositoryVisibilityError, ensure_repository, upload_directory

LOGIN_HINT = "Run `hf auth login`, or set HF_TOKEN, with a token that may write to that repository."


class PushError(InputError):
    """The Hub is unreachable or rejected a request. No local file has changed, so the push can be retried."""


def reserve_repository(repo: str, public: bool = False, space: bool = False) -> str:
    """Create a repository if it does not exist, and verify that the token can write to it.

    Args:
        repo: The repository's name, with or without a namespace.
        public: The requested visibility.
        space: Whether the repository is a Space instead of a model.

    Returns:
        The repository's id, with its namespace.

    Raises:
        PushError: If there is no token, or the Hub is unreachable or rejects a request.
        InputError: If the repository exists and its visibility differs from `public`.
    """
    if get_token() is None:
        raise PushError(f"Pushing to {repo} needs a Hugging Face token. {LOGIN_HINT}")
    with _translate_hub_errors(repo):
        api = HfApi()
        try:
            repo_id = ensure_repository(api, repo, private=not public, is_space=space)
        except RepositoryVisibilityError as error:
            target = f"The Space {repo}" if space else repo
            visibility, action = ("private", "drop") if public else ("public", "add")
            raise InputError(
                t"{target} already exists, and is {visibility}. "
                t"Choose another name, or {action} {Parameter('public', True)}."
            ) from error
        # The preupload request requires write access, and for a small file it transfers no content.
        api.preupload_lfs_files(repo_id, [CommitOperationAdd(CARD_FILE, b"\n")], repo_type="space" if space else None)
    return repo_id


def push(model: str | Path, repo: str, public: bool = False, space: bool = False) -> list[str]:
    """Upload a model in one commit, and optionally its Space in another.

    The upload is a new export, so it contains no other file from the model's directory, and its card is current.

    Args:
        model: A built-in model's name, a checkpoint directory or a Hub id.
        repo: The repository's name, with or without a namespace.
        public: Whether the repository is public. The visibility of an existing repository is never changed.
        space: Whether to also upload a Docker Space with the same name and visibility.

    Returns:
        The model's URL, followed by the Space's URL if `space` is True.

    Raises:
        PushError: If there is no token, or the Hub is unreachable or rejects a request.
        InputError: If `model` cannot be loaded, or the repository exists and its visibility differs from `public`.
    """
    checkpoint, api = Checkpoint.load(model), HfApi()
    repo_id = reserve_repository(repo, public)
    if space:
        reserve_repository(repo_id, public, space=True)
    urls = [f"{api.endpoint}/{repo_id}"]
    with create_private_directory() as space_directory:
        model_directory = space_directory / MODEL_SUBDIRECTORY
        save_checkpoint(checkpoint, model_directory)
        with _translate_hub_errors(repo_id):
            upload_directory(api, model_directory, repo_id, private=not public)
        if space:
            write_space(space_directory, repo_id)
            with _translate_hub_errors(f"the Space {repo_id} (the model itself is pushed)"):
                upload_directory(api, space_directory, repo_id, private=not public, is_space=True)
            urls.append(f"{api.endpoint}/spaces/{repo_id}")
    return urls


@contextmanager
def _translate_hub_errors(target: str) -> Iterator[None]:
    """Convert any exception except an `InputError` into a `PushError` that names `target`."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # the client raises its own errors, its HTTP library's and OSError
        status = getattr(getattr(error, "response", None), "status_code", None)
        cause = getattr(error, "server_message", None) or str(error).strip().partition("\n")[0] or type(error).__name__
        cause = f"HTTP {status}, {cause}" if status else cause
        hint = f" {LOGIN_HINT}" if status in (401, 403) else ""
        raise PushError(f"Could not push to {target}: {cause.rstrip('.')}.{hint}") from error
