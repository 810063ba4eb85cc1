"""Settings, starting the runtime, statistics and synchronisation."""

import ctypes
import dataclasses
import errno
import os
import threading

from . import _frameworks, _ranks
from ._errors import FerryError
from ._library import DeviceInfoStruct, check, interposer_switch, last_error, library

# As many as ferry_range_info has bits for.
MAX_DEVICES = 32

_starting = threading.RLock()
_settings: dict[str, bytes | None] = {}
_device: int | None = None


def _renew_lock() -> None:
    """The thread that had it does not come along into the child of a fork."""
    global _starting
    _starting = threading.RLock()


os.register_at_fork(after_in_child=_renew_lock)


@dataclasses.dataclass(frozen=True)
class DeviceInfo:
    ordinal: int
    backend: str
    name: str
    budget: int
    block_size: int


@dataclasses.dataclass(frozen=True)
class Stats:
    """The fields of ferry_stats, in its order."""

    bytes_to_device: int
    bytes_to_host: int
    cpu_faults: int
    gpu_faults: int
    evictions: int
    remote_blocks: int
    copies: int
    launches: int
    allocated_bytes: int
    device_bytes: int
    bookkeeping_bytes: int
    bytes_to_file: int
    bytes_from_file: int


def configure(**settings: str | int | os.PathLike[str] | None) -> None:
    """Overrides FERRY_* variables, as in `configure(budget="4G")`. None goes back to the variable.

    Once Ferry is running, a setting can be repeated but not changed.
    """
    with _starting:
        for name, value in settings.items():
            text = None if value is None else os.fsencode(_spell(value))
            if name not in _settings or _settings[name] != text:
                check(library().ferry_configure(name.encode(), text))
                _settings[name] = text


def _spell(value: str | int | os.PathLike[str]) -> str:
    return str(int(value)) if isinstance(value, int) else os.fspath(value)


def _set_device_for_rank() -> int | None:
    chosen = None if _settings.get("device") else _ranks.choose_device()
    if chosen is not None:
        status = library().ferry_configure(b"device", str(chosen).encode())
        # Native code may have started the runtime, and then its choice stands.
        check(0 if status == -errno.EBUSY else status)
    return chosen


def _start_and_find_device() -> int:
    # The C API does not name its device, but answers for no other.
    info = DeviceInfoStruct()
    candidates: list[int] = [_set_device_for_rank() or 0, *range(MAX_DEVICES)]
    failures: list[FerryError] = []
    for ordinal in candidates:
        status = library().ferry_get_device_info(ordinal, ctypes.byref(info), ctypes.sizeof(info))
        if status == 0:
            return ordinal
        failures.append(last_error(-status))
        if status != -errno.ENODEV:
            raise failures[-1]
    raise failures[0]


def _start() -> int:
    # Plain kernels get device memory only in blocks of 2 MiB, which the least budgets cannot hold.
    has_block_size = _settings.get("block_size") or os.environ.get("FERRY_BLOCK_SIZE")
    if interposer_switch() and not has_block_size:
        library().ferry_configure(b"block_size", b"2M")
        try:
            return _start_and_find_device()
        except FerryError:
            library().ferry_configure(b"block_size", None)
    return _start_and_find_device()


def device() -> int:
    """The CUDA ordinal of the device that this process uses. Starts Ferry."""
    global _device
    with _starting:
        if _device is None:
            _device = _start()
        return _device


def device_info() -> DeviceInfo:
    info = DeviceInfoStruct()
    check(library().ferry_get_device_info(device(), ctypes.byref(info), ctypes.sizeof(info)))
    return DeviceInfo(
        device(), info.backend.decode(), info.name.decode(), info.budget, info.block_size
    )


def set_budget(budget: int | str) -> None:
    """Changes the budget of a running Ferry, in bytes or as in "4G". It does not wait."""
    size = ctypes.c_size_t()
    check(library().ferry_private_parse_size(_spell(budget).encode(), ctypes.byref(size)))
    with _starting:
        check(library().ferry_set_budget(device(), size))
        _settings["budget"] = _spell(budget).encode()


def stats() -> Stats:
    counters = (ctypes.c_uint64 * len(dataclasses.fields(Stats)))()
    check(library().ferry_get_stats(device(), counters, ctypes.sizeof(counters)))
    return Stats(*counters)


def sync() -> None:
    """Waits for the work of Ferry, PyTorch and CuPy on the device, and raises any failure."""
    _frameworks.synchronize(device())
    check(library().ferry_sync())
