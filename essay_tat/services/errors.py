"""The error for a missing resource, which an HTTP server reports differently from other invalid input."""

from data_tat.errors import InputError


class NotFoundError(InputError):
    """The assignment, essay or model does not exist. Another tab may have deleted it."""
