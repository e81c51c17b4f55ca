"""A short hash of a model's weights, which is the same on every machine and device."""

import hashlib
from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor

REVISION_LENGTH = 12  # hexadecimal digits
ROW_BYTES = 1024


class WeightHashes(NamedTuple):
    """The result of `hash_weights`.

    Attributes:
        revision: `REVISION_LENGTH` hexadecimal digits. The first is a letter, so that no spreadsheet converts it to a
            number.
        row_checksum: A hash without the column sums, which misses an exchange of elements within a row.
    """

    revision: str
    row_checksum: bytes


def hash_weights(state_dict: Mapping[str, Any], sum_columns: bool = True) -> WeightHashes:
    """Hash the names, shapes and values of `state_dict`, in any order.

    The revision is the SHA-256 of each tensor's `_compute_parity_sums`, which take a fraction of the time of hashing
    every byte. It identifies a model, but is no signature: weights can be constructed to collide.

    Args:
        state_dict: The weights.
        sum_columns: If false, this takes a quarter of the time, and only `row_checksum` is valid.

    Returns:
        The hashes.
    """
    digest, row_digest = hashlib.sha256(), hashlib.sha256()
    for name, value in sorted(state_dict.items()):
        for tensor in value if isinstance(value, tuple) else [value]:  # a quantized layer stores (weight, bias)
            if isinstance(tensor, Tensor):
                header = f"{name}{tuple(tensor.shape)}".encode()
                row_sums, column_sums, remainder = _compute_parity_sums(tensor, sum_columns)
                digest.update(header + row_sums + column_sums + remainder)
                row_digest.update(header + row_sums + remainder)
    revision = "abcdef"[digest.digest()[-1] % 6] + digest.hexdigest()[: REVISION_LENGTH - 1]
    return WeightHashes(revision, row_digest.digest())


def _compute_parity_sums(tensor: Tensor, sum_columns: bool) -> tuple[bytes, bytes, bytes]:
    """Return the row and column sums of a tensor's bytes as a matrix of int64, and then the bytes after its last row.

    Integer sums wrap around, so unlike floating-point sums they do not depend on the order of addition. Changing one
    element, or exchanging two, always changes the result. Floating-point values are read as fp32, whatever their dtype.
    """
    if tensor.is_quantized:
        tensor = tensor.dequantize()
    data = (tensor.float() if tensor.is_floating_point() else tensor).contiguous().view(-1).view(torch.uint8)
    if len(data) < ROW_BYTES:
        return b"", b"", data.cpu().numpy().tobytes()
    if data.storage_offset() % 8:  # an int64 view must be aligned
        data = data.clone()
    remainder_start = len(data) - len(data) % ROW_BYTES
    matrix = data[:remainder_start].view(torch.int64).view(-1, ROW_BYTES // 8)
    sums = [matrix.sum(1), matrix.sum(0)] if sum_columns else [matrix.sum(1)]
    output = torch.cat([torch.cat(sums).view(torch.uint8), data[remainder_start:]]).cpu().numpy().tobytes()
    rows_end, columns_end = sums[0].nbytes, sum(part.nbytes for part in sums)
    return output[:rows_end], output[rows_end:columns_end], output[columns_end:]
