"""PyTorch and CuPy, where the program already uses them. Nothing here imports either."""

import errno
import os
import re
import sys
from types import ModuleType

from . import _driver
from ._errors import FerryError

_ALLOCATOR_VARIABLES = ("PYTORCH_ALLOC_CONF", "PYTORCH_CUDA_ALLOC_CONF")
_BYPASSES_CUDA_MALLOC = re.compile(r"expandable_segments:True|backend:cudaMallocAsync")


def _active_torch() -> ModuleType | None:
    torch = sys.modules.get("torch")
    return torch if torch and torch.cuda.is_initialized() else None


def _active_cupy() -> ModuleType | None:
    cupy = sys.modules.get("cupy")
    return cupy if cupy and _driver.current_device() is not None else None


def current_device() -> int | None:
    if torch := _active_torch():
        return int(torch.cuda.current_device())
    return _driver.current_device()


def empty_caches() -> None:
    if torch := _active_torch():
        torch.cuda.empty_cache()
    if cupy := _active_cupy():
        cupy.get_default_memory_pool().free_all_blocks()


def synchronize(device: int) -> None:
    if torch := _active_torch():
        torch.cuda.synchronize(device)
    elif cupy := _active_cupy():
        cupy.cuda.Device(device).synchronize()


def check_allocator_settings() -> None:
    sources = {variable: os.environ.get(variable, "") for variable in _ALLOCATOR_VARIABLES}
    # Only recent versions tell of settings that the program made itself.
    torch_internals = sys.modules.get("torch._C")
    if get_settings := getattr(torch_internals, "_accelerator_getAllocatorSettings", None):
        sources["PyTorch's allocator settings"] = get_settings()
    for source, settings in sources.items():
        if setting := _BYPASSES_CUDA_MALLOC.search("".join(settings.split())):
            raise FerryError(
                errno.ENOTSUP,
                f"with {setting[0]}, PyTorch does not allocate through cudaMalloc, so Ferry "
                f"cannot take over its memory midway: remove that from {source}, or use "
                "`ferry run --all` instead of ferry.enable",
            )
