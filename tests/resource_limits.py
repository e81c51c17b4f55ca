"""Simulate a full disk."""

from contextlib import contextmanager

import pytest


@contextmanager
def limit_file_size(max_bytes):
    """Make every write past `max_bytes` fail with EFBIG, in this process. Skip the test on Windows."""
    resource = pytest.importorskip("resource")
    previous_limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, previous_limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, previous_limits)
