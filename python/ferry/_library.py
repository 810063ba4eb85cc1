"""libferry and the interposer, through ctypes. The structures mirror ferry/ferry.h."""

import ctypes
import errno
import functools
import os
from collections.abc import Callable
from ctypes import c_char, c_char_p, c_int, c_size_t, c_uint32, c_void_p

from . import _binaries
from ._errors import FerryError

_PARAMETERS: dict[str, list[type]] = {
    "ferry_advise": [c_void_p, c_size_t, c_int, c_int],
    "ferry_attach": [c_void_p, c_int, c_void_p],
    "ferry_calloc": [c_size_t, c_size_t],
    "ferry_configure": [c_char_p, c_char_p],
    "ferry_discard": [c_void_p, c_size_t, c_void_p],
    "ferry_flush": [c_void_p, c_size_t],
    "ferry_free": [c_void_p],
    "ferry_get_device_info": [c_int, c_void_p, c_size_t],
    "ferry_get_stats": [c_int, c_void_p, c_size_t],
    "ferry_host_acquire": [c_void_p, c_size_t, c_int],
    "ferry_host_release": [c_void_p, c_size_t],
    "ferry_last_error": [],
    "ferry_malloc": [c_size_t],
    "ferry_map_file": [c_char_p, c_int, c_void_p, c_void_p],
    "ferry_owns": [c_void_p],
    "ferry_prefetch": [c_void_p, c_size_t, c_int, c_void_p],
    "ferry_private_parse_size": [c_char_p, c_void_p],
    "ferry_query": [c_void_p, c_size_t, c_void_p, c_size_t],
    "ferry_set_budget": [c_int, c_size_t],
    "ferry_set_label": [c_void_p, c_char_p],
    "ferry_sync": [],
}
_RESULTS = {"ferry_calloc": c_void_p, "ferry_last_error": c_char_p, "ferry_malloc": c_void_p}


class RangeInfoStruct(ctypes.Structure):
    _fields_ = (
        ("allocation", c_void_p),
        ("allocation_size", c_size_t),
        ("device_bytes", c_size_t),
        ("read_mostly", c_int),
        ("preferred_location", c_int),
        ("last_prefetch", c_int),
        ("accessed_by_cpu", c_int),
        ("accessed_by_devices", c_uint32),
        ("attachment", c_int),
    )


class DeviceInfoStruct(ctypes.Structure):
    _fields_ = (
        ("backend", c_char * 16),
        ("name", c_char * 112),
        ("budget", c_size_t),
        ("block_size", c_size_t),
    )


def _open() -> ctypes.CDLL:
    # A second copy would have an arena of its own, which the interposer knows nothing of.
    try:
        return ctypes.CDLL(_binaries.LIBRARY, os.RTLD_NOLOAD, use_errno=True)
    except OSError:
        path = _binaries.find(_binaries.LIBRARY)
    try:
        return ctypes.CDLL(str(path or _binaries.LIBRARY), use_errno=True)
    except OSError as error:
        message = f"cannot load libferry ({error}): {_binaries.ADVICE}"
        raise FerryError(errno.ENOENT, message) from None


@functools.cache
def library() -> ctypes.CDLL:
    opened = _open()
    for name, parameters in _PARAMETERS.items():
        function = getattr(opened, name)
        function.argtypes = parameters
        function.restype = _RESULTS.get(name, c_int)
    return opened


def last_error(code: int) -> FerryError:
    return FerryError(code, library().ferry_last_error().decode(errors="replace"))


def check(status: int) -> None:
    if status != 0:
        raise last_error(-status)


@functools.cache
def interposer_switch() -> Callable[[int], int] | None:
    """Turns the taking of ordinary device allocations on or off, and returns the old state."""
    return getattr(ctypes.CDLL(None), "ferry_interposer_take_all", None)
