"""Choose a device. torch reports some GPUs that its build has no kernels for, so each is probed before it is used."""

import logging

import torch

logger = logging.getLogger(__name__)


def find_device_fault(device: torch.device) -> str | None:
    """Return why torch cannot compute on `device`, or None if it can."""
    if device.type == "cpu":
        return None
    try:
        matrix = torch.ones(8, 8, device=device)
        total = (matrix @ matrix).sum().item()
    except Exception as error:  # the class depends on the device type and on torch's build
        return str(error).strip().partition("\n")[0].partition(". ")[0].rstrip(".") or type(error).__name__
    return None if total == 8**3 else "a test computation gave a wrong result"


def select_default_device() -> torch.device:
    """Return the first GPU that torch can compute on, or else the CPU. Each GPU that is skipped is logged."""
    accelerator = torch.accelerator.current_accelerator() if torch.accelerator.is_available() else None
    if accelerator is not None:
        for index in range(torch.accelerator.device_count()):
            device = torch.device(accelerator.type, index)
            if (fault := find_device_fault(device)) is None:
                return device
            logger.warning("%s is not used, because torch cannot compute on it: %s.", device, fault)
    return torch.device("cpu")


def select_device(name: str | torch.device | None = None) -> torch.device:
    """Return a device that torch can compute on.

    Args:
        name: A torch device, such as "cpu", "cuda", "cuda:1" or "mps". None or "auto" is `select_default_device()`.

    Returns:
        The device. A GPU has an index, so it compares equal to the device of a tensor on it.

    Raises:
        ValueError: If `name` is not a device, or torch cannot compute on it.
    """
    if name is None or name == "auto":
        return select_default_device()
    try:
        device = torch.device(name)
    except (RuntimeError, TypeError):
        raise ValueError(f"Unknown device {name!r}; use auto, cpu, or a GPU such as cuda, cuda:1 or mps.") from None
    if fault := find_device_fault(device):
        raise ValueError(f"torch cannot compute on the device {str(name)!r}: {fault}.")
    return torch.empty(0, device=device).device
