"""The distilled encoder, which is an adapter over the pinned encoder's lower layers, and how a config refers to it."""

import hashlib
from typing import Any

from safetensors.torch import load

from backends_tat import INT8_WEIGHTS_KEY
from data_tat.errors import InputError
from essay_tat.checkpoints.adapters import NEURONS_SUFFIX, Adapter
from essay_tat.checkpoints.manifest import DISTILLED_ADAPTER_PATH

# The key of `encoder_config` that holds the adapter's hash. A head is valid only on the encoder that it was fitted on.
ADAPTER_HASH_KEY = "distilled_adapter"
HASH_LENGTH = 12


def _read_adapter() -> tuple[Adapter, str]:
    data = DISTILLED_ADAPTER_PATH.read_bytes()
    return load(data), hashlib.sha256(data).hexdigest()[:HASH_LENGTH]


def get_distilled_settings(encoder_config: dict[str, Any]) -> dict[str, Any]:
    """Return the entries that make the pinned encoder's config describe the distilled encoder.

    Args:
        encoder_config: The pinned encoder's config, with the number of layers that a model keeps.

    Returns:
        The entries to update, or none if the adapter is for another depth or hidden size.
    """
    adapter, adapter_hash = _read_adapter()
    neuron_counts = [len(indices) for key, indices in adapter.items() if key.endswith(NEURONS_SUFFIX)]
    shape = len(neuron_counts), len(adapter["encoder.layer.0.output.dense.bias"])
    if shape != (encoder_config["num_hidden_layers"], encoder_config["hidden_size"]):
        return {}
    return {"intermediate_size": neuron_counts[0], ADAPTER_HASH_KEY: adapter_hash, INT8_WEIGHTS_KEY: True}


def load_distilled_adapter(expected_hash: str) -> Adapter:
    """Return the adapter that a config refers to.

    Raises:
        InputError: If this release has no adapter with `expected_hash`.
    """
    adapter, adapter_hash = _read_adapter()
    if adapter_hash != expected_hash:
        raise InputError(
            f"The model needs the distilled encoder {expected_hash}, and this release has {adapter_hash}. "
            "Upgrade essay-tat."
        )
    return adapter
