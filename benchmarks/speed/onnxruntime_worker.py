# /// script
# requires-python = "==3.14.*"
# dependencies = ["onnxruntime"]
# ///
"""Run an ONNX encoder with ONNX Runtime, which has no build for Python 3.15.

`uv run --script` creates this script's environment from the metadata above, so it cannot import the project. The
arguments are those of `OnnxRuntimeClient`. Each output message is a line with its length in bytes, and then the bytes.
The first is ONNX Runtime's version. Each input line is a JSON list of windows' token ids, and is answered with one
message of float32 hidden states per window.
"""

import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np


def write_message(content: bytes) -> None:
    """Write one message to standard output."""
    sys.stdout.buffer.write(b"%d\n%b" % (len(content), content))
    sys.stdout.buffer.flush()


def main() -> None:
    """Load the model, and answer requests until standard input closes."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # must precede the import
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    model_path, stream_count, thread_count = sys.argv[1:]
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = int(thread_count)
    options.add_session_config_entry("session.force_spinning_stop", "1")  # or idle threads would slow the next peer
    session = onnxruntime.InferenceSession(model_path, options)

    def encode_window(token_ids: list[int]) -> bytes:
        return session.run(None, {"input_ids": np.array([token_ids], np.int64)})[0].tobytes()

    write_message(onnxruntime.__version__.encode())
    with ThreadPoolExecutor(int(stream_count)) as pool:
        for request_line in sys.stdin:
            for states in pool.map(encode_window, json.loads(request_line)):
                write_message(states)


if __name__ == "__main__":
    main()
