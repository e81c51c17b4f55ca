"""Choose this process's device, from the user's option and the launcher's settings."""

import os

import torch

from data_tat.errors import InputError, Parameter
from devices_tat import select_device
from essay_tat.distributed import get_distributed_state, is_cpu_forced


def resolve_device(device: str | torch.device | None = None) -> torch.device:
    """Return the device for this process to compute on.

    Args:
        device: A torch device, such as "cpu", "cuda", "cuda:1" or "mps". None or "auto" is the launcher's choice if
            there is one, and otherwise the first GPU that torch can compute on, or else the CPU.

    Raises:
        InputError: If `device` is unknown or unusable, or is not the one that a multi-process launcher assigned.
    """
    is_default = device is None or device == "auto"
    if state := get_distributed_state():
        if not is_default and str(device) not in (state.device.type, str(state.device)):
            raise InputError(
                t"The launcher assigned {state.device} to this process, so it cannot use "
                t"{Parameter('device', str(device))}. To run on the CPU, set ACCELERATE_USE_CPU=true."
            )
        device = state.device
    elif is_default:
        device = "cpu" if is_cpu_forced() else os.environ.get("ACCELERATE_TORCH_DEVICE")
    try:
        return select_device(device)
    except ValueError as error:
        raise InputError(t"{error} Use {Parameter('device', 'auto')} for the best one that works.") from None
