"""A cache of the forms that kernels need weights in, which is validated against the weights' values."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.utils.weak import WeakTensorKeyDictionary

PackedT = TypeVar("PackedT")

_WEIGHT_CACHE = WeakTensorKeyDictionary()  # outside the model, so that the model can be copied and pickled
_CONSTANT_WEIGHTS_SCOPE = ContextVar[object]("constant_weights_scope", default=None)


@contextmanager
def assume_constant_weights() -> Iterator[None]:
    """Validate each cached weight once in this block, instead of at every use. No weight may change inside it."""
    token = _CONSTANT_WEIGHTS_SCOPE.set(_CONSTANT_WEIGHTS_SCOPE.get() or object())
    try:
        yield
    finally:
        _CONSTANT_WEIGHTS_SCOPE.reset(token)


def get_constant_weights_scope() -> object:
    """Return an object that identifies the outermost `assume_constant_weights` block, or None outside one."""
    return _CONSTANT_WEIGHTS_SCOPE.get()


@dataclass
class _WeightCacheEntry:
    checksum: Tensor
    validated_scope: object = None  # identifies the `assume_constant_weights` block that last verified `checksum`
    prepacked: dict[Hashable, Any] = field(default_factory=dict)


@cache
def _get_checksum_vector(size: int) -> Tensor:
    generator = torch.Generator().manual_seed(0)
    return 1 + torch.rand(size, generator=generator, dtype=torch.float32, device="cpu")


def _compute_weight_checksum(weight: Tensor) -> Tensor:
    """Return the product of `weight` and a fixed random vector, which depends on every element and its position."""
    with torch.autocast("cpu", enabled=False):
        return weight.detach().float().mv(_get_checksum_vector(weight.shape[1]))


def get_prepacked_weights(weights: Sequence[Tensor], key: Hashable, prepack: Callable[[Tensor], PackedT]) -> PackedT:
    """Return `prepack` of the concatenated `weights`, from a cache.

    Writes through `.data` or NumPy do not increment a tensor's version, so the cache is validated against the values.

    Args:
        weights: Long-lived parameters, each of shape (out_features, in_features).
        key: Identifies `prepack`.
        prepack: A function of a tensor of shape (the sum of out_features, in_features).
    """
    entries = _WEIGHT_CACHE.setdefault(weights[0], {})  # by the number of weights
    entry, scope = entries.get(len(weights)), _CONSTANT_WEIGHTS_SCOPE.get()
    if entry is None or scope is None or entry.validated_scope is not scope:
        checksum = torch.cat(list(map(_compute_weight_checksum, weights)))
        if entry is None or not torch.equal(entry.checksum, checksum):
            entry = entries[len(weights)] = _WeightCacheEntry(checksum)
        entry.validated_scope = scope
    if key not in entry.prepacked:
        entry.prepacked[key] = prepack(torch.cat([weight.detach() for weight in weights]))
    return entry.prepacked[key]
