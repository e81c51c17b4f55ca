# /// script
# requires-python = "==3.14.*"
# dependencies = ["nncf", "onnx", "onnxruntime", "openvino", "sympy"]
# ///
"""Quantize the ONNX encoder in `sys.argv[1]` to int8, with each runtime's recommended method for transformers.

It writes int8.onnx for ONNX Runtime, and int8.xml and int8.bin for OpenVINO, to the directory in `sys.argv[2]`.
Standard input is a JSON list of the calibration windows' token ids. `uv run --script` creates this script's environment
from the metadata above, so it cannot import the project.
"""

import json
import os
import sys
from pathlib import Path

import numpy as np


def main() -> None:
    """Write both models, without telemetry."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # must precede the imports
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # OpenVINO and NNCF then use no-op stubs
    import nncf
    import openvino
    from onnxruntime.quantization import quantize_dynamic

    model_path, output_directory = map(Path, sys.argv[1:])
    # `reduce_range` uses 7-bit weights, without which the 16-bit sums of AVX2 saturate.
    quantize_dynamic(model_path, output_directory / "int8.onnx", ["MatMul"], per_channel=True, reduce_range=True)

    windows = [np.array([token_ids], np.int64) for token_ids in json.load(sys.stdin)]
    quantized_model = nncf.quantize(
        openvino.Core().read_model(model_path),
        nncf.Dataset(windows),
        subset_size=len(windows),
        model_type=nncf.ModelType.TRANSFORMER,
        ignored_scope=nncf.Scope(types=["Gather"]),  # OpenVINO cannot compile the quantized embeddings
    )
    openvino.save_model(quantized_model, output_directory / "int8.xml", compress_to_fp16=False)


if __name__ == "__main__":
    main()
