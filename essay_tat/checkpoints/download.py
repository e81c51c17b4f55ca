"""Resolve a local path or a Hugging Face Hub id to a local directory."""

from collections.abc import Sequence
from pathlib import Path

from huggingface_hub import snapshot_download, try_to_load_from_cache
from huggingface_hub.errors import HfHubHTTPError, RepositoryNotFoundError
from huggingface_hub.utils import logging as hub_logging

from data_tat.errors import InputError
from essay_tat.library_logging import suppress_library_warnings


def resolve_model_directory(source: str, file_names: Sequence[str], revision: str | None = None) -> Path:
    """Return `source` if it is a directory. Otherwise, download the Hub repository `source` into the cache.

    Args:
        source: A local directory, or a Hub id of the form "namespace/name".
        file_names: The files to download. They are optional unless `revision` is given.
        revision: A commit hash. If the cache has all of its files, no request is sent.

    Returns:
        The local directory.

    Raises:
        InputError: If `source` is a path that does not exist, or the download fails.
    """
    if Path(source).is_dir():
        return Path(source)
    if source.count("/") != 1 or source.startswith((".", "/", "~")) or Path(source).parent.is_dir():
        raise InputError(f"{source}: no such folder.")
    cached_paths = [try_to_load_from_cache(source, name, revision=revision) for name in file_names]
    if revision and all(isinstance(path, str) for path in cached_paths):
        return Path(str(cached_paths[0])).parent
    try:
        with suppress_library_warnings(hub_logging):
            directory = Path(snapshot_download(source, revision=revision, allow_patterns=list(file_names)))
        if revision and not all((directory / name).is_file() for name in file_names):
            raise FileNotFoundError("the download is incomplete")
    except Exception as error:  # the client raises its own errors, its HTTP library's and OSError
        raise InputError(f"Could not download {source} from the Hugging Face Hub {_describe_error(error)}") from error
    return directory


def _describe_error(error: Exception) -> str:
    """Return the cause of a failed download in parentheses, followed by the remedy."""
    # The client reports a 403 as a cache miss, whose cause is the HTTP error.
    http_error = error if isinstance(error, HfHubHTTPError) else error.__cause__
    if isinstance(http_error, HfHubHTTPError):
        status = http_error.response.status_code
        # The Hub gives the same response for a private repository as for one that does not exist.
        if status in (401, 403) or isinstance(http_error, RepositoryNotFoundError):
            return (
                f"(HTTP {status}). Check the name. If the model is private or gated, or your token has expired, "
                "run `hf auth login`, or set HF_TOKEN, with a token that may read it."
            )
    cause = str(error).strip().partition("\n")[0].partition(". ")[0].rstrip(".")
    return f"({type(error).__name__}: {cause}). Check the name and your connection, then try again."
