"""The results of essays that are scored outside an assignment. They are held in memory only, and briefly."""

import secrets
import threading
from dataclasses import dataclass

from data_tat.file_validation import BYTES_PER_MB
from essay_tat.services.unsaved_scoring import ScoringOutput

RESULT_LIFETIME_SECONDS = 15 * 60
MAX_CACHE_BYTES = 500 * BYTES_PER_MB


@dataclass(frozen=True)
class CachedResult:
    """The result of one scoring request.

    Attributes:
        output: The report and the other files.
        form: The submitted text fields by name, so that a reloaded page shows them again.
    """

    output: ScoringOutput
    form: dict[str, str]

    @property
    def byte_count(self) -> int:
        """The total size of the output's files."""
        return sum(len(file.content) for file in self.output.files.values())


class ResultCache:
    """A thread-safe map from unguessable ids to results. It cannot be listed, so an id is the only access to a result.

    Args:
        lifetime_seconds: The time after which a result is deleted.
        max_bytes: The total size above which the oldest results are deleted early. The newest is always kept.
    """

    def __init__(self, lifetime_seconds: float = RESULT_LIFETIME_SECONDS, max_bytes: int = MAX_CACHE_BYTES) -> None:
        self.lifetime_seconds, self._max_bytes = lifetime_seconds, max_bytes
        self._results: dict[str, CachedResult] = {}
        self._lock = threading.RLock()

    def add_result(self, result: CachedResult) -> str:
        """Add `result`, and return its id."""
        result_id = secrets.token_hex(16)
        with self._lock:
            free_bytes = self._max_bytes - result.byte_count
            while self._results and sum(cached.byte_count for cached in self._results.values()) > free_bytes:
                self._delete_result(next(iter(self._results)))
            self._results[result_id] = result
        timer = threading.Timer(self.lifetime_seconds, self._delete_result, [result_id])
        timer.daemon = True
        timer.start()
        return result_id

    def get_result(self, result_id: str) -> CachedResult | None:
        """Return the result with `result_id`, or None if there is none or it has expired."""
        return self._results.get(result_id)

    def _delete_result(self, result_id: str) -> None:
        with self._lock:
            self._results.pop(result_id, None)
