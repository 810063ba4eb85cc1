"""Hints, queries and holds. Each takes a managed array, or any view or tensor in Ferry's memory."""

import contextlib
import ctypes
import dataclasses
import enum
from collections.abc import Iterator

from . import _runtime
from ._layout import layout_of
from ._library import RangeInfoStruct, check, library

CPU = -1
_NOWHERE = -2
_READ, _WRITE = 1, 2


class Advice(enum.IntEnum):
    SET_READ_MOSTLY = 1
    UNSET_READ_MOSTLY = 2
    SET_PREFERRED_LOCATION = 3
    UNSET_PREFERRED_LOCATION = 4
    SET_ACCESSED_BY = 5
    UNSET_ACCESSED_BY = 6


class Attachment(enum.IntEnum):
    GLOBAL = 1
    HOST = 2
    SINGLE = 4


@dataclasses.dataclass(frozen=True)
class RangeInfo:
    """A location is a device ordinal, CPU, or None if it is unset or differs between pages."""

    allocation: int
    allocation_size: int
    device_bytes: int
    read_mostly: bool
    preferred_location: int | None
    last_prefetch: int | None
    accessed_by: frozenset[int]
    attachment: Attachment


def _range(data: object) -> tuple[int, int]:
    # The device has to be chosen before any other call starts the runtime.
    _runtime.device()
    layout = layout_of(data)
    return layout.address, layout.size


def _has_no_memory(address: int, size: int) -> bool:
    """PyTorch and CuPy allocate nothing for an empty array."""
    return size == 0 and not library().ferry_owns(address)


def _or_device(location: int | None) -> int:
    return _runtime.device() if location is None else location


def _or_none(location: int) -> int | None:
    return None if location == _NOWHERE else location


def prefetch(data: object, location: int | None = None) -> None:
    """Starts moving the data to CPU, or by default to the device."""
    check(library().ferry_prefetch(*_range(data), _or_device(location), None))


def advise(data: object, advice: Advice, location: int | None = None) -> None:
    """Advice that needs a location means the device by default."""
    check(library().ferry_advise(*_range(data), advice, _or_device(location)))


def discard(data: object) -> None:
    """Makes the contents indeterminate, so that they need no copying. Waits for the device."""
    if not layout_of(data).is_dense:
        raise ValueError("cannot discard a view with gaps: the data between would be lost too")
    # The frameworks' streams are not ordered with Ferry's.
    _runtime.sync()
    check(library().ferry_discard(*_range(data), None))
    _runtime.sync()


def flush(data: object) -> None:
    """Waits for the device, and returns once what was written to a mapped file is durable."""
    _runtime.sync()
    check(library().ferry_flush(*_range(data)))


def set_label(data: object, label: str) -> None:
    """Names the allocation that holds the data, in the trace."""
    address, size = _range(data)
    if not _has_no_memory(address, size):
        check(library().ferry_set_label(address, label.encode()))


def attach(data: object, attachment: Attachment) -> None:
    """Says who uses the whole allocation that holds the data."""
    address, size = _range(data)
    if not _has_no_memory(address, size):
        check(library().ferry_attach(address, attachment, None))


def query(data: object) -> RangeInfo:
    address, size = _range(data)
    if _has_no_memory(address, size):
        return RangeInfo(0, 0, 0, False, None, None, frozenset(), Attachment.GLOBAL)
    info = RangeInfoStruct()
    check(library().ferry_query(address, size, ctypes.byref(info), ctypes.sizeof(info)))
    devices = [n for n in range(_runtime.MAX_DEVICES) if info.accessed_by_devices >> n & 1]
    return RangeInfo(
        allocation=info.allocation,
        allocation_size=info.allocation_size,
        device_bytes=info.device_bytes,
        read_mostly=bool(info.read_mostly),
        preferred_location=_or_none(info.preferred_location),
        last_prefetch=_or_none(info.last_prefetch),
        accessed_by=frozenset([CPU, *devices] if info.accessed_by_cpu else devices),
        attachment=Attachment(info.attachment),
    )


@contextlib.contextmanager
def hold(data: object, *, write: bool = True) -> Iterator[None]:
    """Keeps the data on the host for the block. System calls cannot fault it in themselves."""
    address, size = _range(data)
    check(library().ferry_host_acquire(address, size, _WRITE if write else _READ))
    try:
        yield
    finally:
        check(library().ferry_host_release(address, size))
