"""One pointer for the CPU and the GPU, and PyTorch or CuPy beyond the GPU's memory."""

from ._allocations import disable, enable, enabled
from ._array import ManagedArray, array, empty, zeros
from ._errors import FerryError, NeedsFerryRunError
from ._files import open_npy
from ._hints import (
    CPU,
    Advice,
    Attachment,
    RangeInfo,
    advise,
    attach,
    discard,
    flush,
    hold,
    prefetch,
    query,
    set_label,
)
from ._runtime import DeviceInfo, Stats, configure, device, device_info, set_budget, stats, sync

__all__ = [
    "CPU",
    "Advice",
    "Attachment",
    "DeviceInfo",
    "FerryError",
    "ManagedArray",
    "NeedsFerryRunError",
    "RangeInfo",
    "Stats",
    "advise",
    "array",
    "attach",
    "configure",
    "device",
    "device_info",
    "disable",
    "discard",
    "empty",
    "enable",
    "enabled",
    "flush",
    "hold",
    "open_npy",
    "prefetch",
    "query",
    "set_budget",
    "set_label",
    "stats",
    "sync",
    "zeros",
]
