"""The server's defaults. The argument parser imports them, so this module loads no third-party library."""

API_KEY_VARIABLE = "TAT_API_KEY"
DEFAULT_PORT = 8000
DEFAULT_QUEUE_SIZE = 512  # essays
DEFAULT_QUEUE_MEGABYTES = 16
