"""Collective operations among the processes of `accelerate launch` or `mpirun`. One process communicates nothing.

Every process reads its own copy of the essays, and must make the same collective calls in the same order.
"""

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from itertools import islice
from typing import Any

lazy import torch
lazy from accelerate import PartialState
lazy from accelerate.utils import gather_object, get_cpu_distributed_information, parse_flag_from_env

from data_tat.errors import InputError, Message, Parameter
lazy from devices_tat import find_device_fault

ITEMS_PER_PROCESS = 64  # between two gather operations of `map_distributed`
# The variables of torchrun, MPICH and Intel MPI, Open MPI, and MVAPICH, in Accelerate's order of precedence.
WORLD_SIZE_VARIABLES = ("WORLD_SIZE", "PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "MV2_COMM_WORLD_SIZE")
RANK_VARIABLES = ("RANK", "PMI_RANK", "OMPI_COMM_WORLD_RANK", "MV2_COMM_WORLD_RANK")
DEFAULT_MASTER_PORT = "29500"  # as in torchrun


def _read_integer_variable(names: Iterable[str], default: int) -> int:
    return next((int(os.environ[name]) for name in names if os.environ.get(name)), default)


def _is_distributed() -> bool:
    return _read_integer_variable(WORLD_SIZE_VARIABLES, 1) > 1


def _export_torchrun_variables() -> None:
    """Translate the variables of `mpirun` into torchrun's. On a GPU, Accelerate reads only the latter."""
    launch = get_cpu_distributed_information()
    if launch.local_world_size != launch.world_size and not os.environ.get("MASTER_ADDR"):
        raise InputError(
            f"This is one of {launch.world_size} MPI processes, and MASTER_ADDR is not set. Set that environment "
            "variable in every process to the address of the machine that runs rank 0."
        )
    os.environ.update(RANK=str(launch.rank), WORLD_SIZE=str(launch.world_size), LOCAL_RANK=str(launch.local_rank))
    os.environ.setdefault("MASTER_ADDR", "127.0.0.1")
    os.environ.setdefault("MASTER_PORT", DEFAULT_MASTER_PORT)


def is_cpu_forced() -> bool:
    """Return whether `accelerate launch --cpu`, or the user, has set ACCELERATE_USE_CPU."""
    return "ACCELERATE_USE_CPU" in os.environ and parse_flag_from_env("ACCELERATE_USE_CPU")


@cache
def _has_usable_gpu() -> bool:
    """Return whether torch can compute on the GPU that Accelerate would assign to this process."""
    for device_type, module in (("cuda", torch.cuda), ("xpu", torch.xpu)):
        if module.is_available():
            index = _read_integer_variable(["LOCAL_RANK"], 0) % module.device_count()
            return find_device_fault(torch.device(device_type, index)) is None
    return False


def get_distributed_state() -> PartialState | None:
    """Return Accelerate's process state, or None if there is only one process."""
    if not _is_distributed():
        return None
    if not os.environ.get("WORLD_SIZE"):
        _export_torchrun_variables()
    # Without `cpu=True` on a machine that has no GPU, Accelerate silently creates no process group.
    return PartialState(cpu=is_cpu_forced() or not _has_usable_gpu())


def is_main_process() -> bool:
    """Return whether this is rank 0, the only process that writes files and prints messages."""
    return not _is_distributed() or _read_integer_variable(RANK_VARIABLES, 0) == 0


def gather_objects[ValueT](value: ValueT) -> list[ValueT]:
    """Gather a value from every process.

    Args:
        value: This process's value. It must be picklable.

    Returns:
        The values of all processes, in rank order.
    """
    return [value] if get_distributed_state() is None else gather_object([value])


@contextmanager
def synchronize_errors() -> Iterator[None]:
    """Propagate an input error in the block to every process, so that none waits forever in a later collective.

    With one process, exceptions pass through unchanged.

    Raises:
        InputError: In every process, if the block raised a `ValueError` or an `OSError` in any of them.
    """
    if get_distributed_state() is None:
        yield
        return
    local_message = None
    try:
        yield
    except (ValueError, OSError) as error:
        local_message = Message(error)
    for rank, message in enumerate(gather_objects(local_message)):
        if message is not None:
            raise InputError(t"Process {rank}: {message}")


def run_on_main_process[ResultT](function: Callable[[], ResultT]) -> ResultT:
    """Call a function in the main process only, and broadcast its result.

    Args:
        function: A callable without arguments, whose result is picklable.

    Returns:
        The function's result, in every process.
    """
    with synchronize_errors():
        result: Any = function() if is_main_process() else None
    return gather_objects(result)[0]


def compute_digest(*values: object) -> str:
    """Return a 24-character hash of `repr(values)`, to compare values across processes or runs."""
    return hashlib.sha256(repr(values).encode()).hexdigest()[:24]


def require_same_across_processes(value: object, description: str) -> None:
    """Check that every process has the same value.

    Args:
        value: This process's value, which is compared by its `repr`.
        description: A noun for the value in the error message, such as "essays".

    Raises:
        InputError: In every process, if the values differ.
    """
    if get_distributed_state() and len(set(gather_objects(compute_digest(value)))) > 1:
        raise InputError(
            t"The processes do not all have the same {description}. Give every machine the same files and options, "
            t"and add {Parameter('precision', 'fp32')} if only some of them have bf16 or a GPU."
        )


def map_distributed[InputT, ResultT](
    map_shard: Callable[[Iterable[InputT]], Iterable[ResultT]],
    items: Iterable[InputT],
    key: Callable[[InputT], object] | None = None,
) -> Iterator[ResultT]:
    """Shard items round-robin among the processes, and gather the results in each.

    Args:
        map_shard: Maps this process's items to one result each, in order.
        items: All the items. Every process passes the same sequence.
        key: If given, the processes verify that their items have the same keys.

    Yields:
        The result for each of `items`, in order.

    Raises:
        InputError: If the keys differ among the processes.
    """
    if (state := get_distributed_state()) is None:
        yield from map_shard(items)
        return
    remaining_items, process_count = iter(items), state.num_processes
    while True:
        chunk = list(islice(remaining_items, ITEMS_PER_PROCESS * process_count))
        if key is not None:
            require_same_across_processes(tuple(map(key, chunk)), "essays")
        if not chunk:
            return
        shards = gather_objects(list(map_shard(chunk[state.process_index :: process_count])))
        yield from (shards[index % process_count][index // process_count] for index in range(len(chunk)))
