"""Arrays in managed memory, and the protocols through which other libraries share them."""

import ctypes
import errno
import math
import operator
import sys
import weakref
from collections.abc import Iterable
from typing import Any, Literal, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from . import _dlpack, _runtime
from ._errors import FerryError, needs_ferry_run
from ._library import interposer_switch, last_error, library

Shape = SupportsIndex | Iterable[SupportsIndex]


def _allocate(size: int, zeroed: bool) -> int:
    # ctypes would cut a larger size down to 64 bits without a word.
    if size > sys.maxsize:
        raise FerryError(errno.ENOMEM, f"cannot allocate {size} bytes: the size is too large")
    # The device has to be chosen before an allocation starts the runtime.
    _runtime.device()
    address = library().ferry_calloc(1, size) if zeroed else library().ferry_malloc(size)
    if not address:
        raise last_error(ctypes.get_errno())
    return int(address)


def _gpu_view_obstacle() -> str | None:
    if interposer_switch() is None:
        return needs_ferry_run("a GPU view").strerror
    if _runtime.device_info().backend != "cuda":
        return "a GPU view needs a GPU, and Ferry is running on its emulated device"
    return None


class ManagedArray:
    """A contiguous array that the CPU and the GPU reach at one address.

    It has no arithmetic: take a view with `numpy()`, `torch.from_dlpack` or `cupy.asarray`.
    The memory is freed when the array and all its views are gone.
    """

    def __init__(self, shape: Shape, dtype: DTypeLike = float, *, zeroed: bool = False) -> None:
        lengths = shape if isinstance(shape, Iterable) else [shape]
        self._shape = tuple(operator.index(length) for length in lengths)
        self._dtype: np.dtype[Any] = np.dtype(dtype)
        if any(length < 0 for length in self._shape):
            raise ValueError(f"the shape {self._shape} has a negative length")
        if self._dtype.hasobject or self._dtype.subdtype or self._dtype.itemsize == 0:
            raise TypeError(f"managed memory cannot hold elements of type {self._dtype}")
        self._order: Literal["C", "F"] = "C"
        self._read_only = False
        self._own(_allocate(self.nbytes, zeroed))

    def _own(self, allocation: int, offset: int = 0) -> None:
        self._address = allocation + offset
        finalizer: Any = weakref.finalize(self, library().ferry_free, allocation)
        # Exit handlers may still use views.
        finalizer.atexit = False

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def dtype(self) -> "np.dtype[Any]":
        return self._dtype

    @property
    def address(self) -> int:
        return self._address

    @property
    def read_only(self) -> bool:
        return self._read_only

    @property
    def nbytes(self) -> int:
        return math.prod(self._shape) * self._dtype.itemsize

    def numpy(self) -> NDArray[Any]:
        return self._view(self._read_only)

    def _view(self, read_only: bool) -> NDArray[Any]:
        # The array interface alone would turn a structure's padding into fields.
        untyped = np.asarray(_Bytes(self, read_only))
        return untyped.view(self._dtype).reshape(self._shape, order=self._order)

    def __repr__(self) -> str:
        return f"ManagedArray(shape={self._shape}, dtype={self._dtype}, at {self._address:#x})"

    def __reduce__(self) -> tuple[Any, ...]:
        # The default would copy the address, and leave it dangling.
        return array, (self.numpy().copy(),)

    @property
    def __array_interface__(self) -> dict[str, Any]:
        return {
            "version": 3,
            "shape": self._shape,
            "typestr": self._dtype.str,
            "descr": self._dtype.descr,
            "data": (self._address, self._read_only),
            "strides": None if self._order == "C" else self.numpy().strides,
        }

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        # Consumers probe with hasattr, which lets any other exception through.
        if obstacle := _gpu_view_obstacle():
            raise AttributeError(obstacle)
        # PyTorch refuses the read-only flag, and a GPU needs none: its writes stay private.
        address = self._address if self.nbytes else 0
        return {**self.__array_interface__, "data": (address, False), "stream": None}

    def __dlpack_device__(self) -> tuple[int, int]:
        return _dlpack.CPU if _gpu_view_obstacle() else (_dlpack.CUDA_TYPE, _runtime.device())

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        """Ignores the stream: this package queues nothing that a consumer has to wait for."""
        own = self.__dlpack_device__()
        wanted = own if dl_device is None else (int(dl_device[0]), int(dl_device[1]))
        if wanted not in (own, _dlpack.CPU):
            obstacle = _gpu_view_obstacle() if wanted[0] == _dlpack.CUDA_TYPE else None
            raise BufferError(obstacle or f"the array is on DLPack device {own}, not {wanted}")
        source = array(self.numpy()) if copy else self
        view = source._view(read_only=source.read_only and wanted == _dlpack.CPU)
        return _dlpack.export(view, wanted, max_version, is_copy=bool(copy))


class _Bytes:
    """An array's memory without its type."""

    def __init__(self, owner: ManagedArray, read_only: bool) -> None:
        self.owner = owner
        self.__array_interface__ = {
            "version": 3,
            "shape": (owner.nbytes,),
            "typestr": "|u1",
            "data": (owner.address, read_only),
        }


def empty(shape: Shape, dtype: DTypeLike = float) -> ManagedArray:
    return ManagedArray(shape, dtype)


def zeros(shape: Shape, dtype: DTypeLike = float) -> ManagedArray:
    return ManagedArray(shape, dtype, zeroed=True)


def array(values: ArrayLike, dtype: "DTypeLike | None" = None) -> ManagedArray:
    """A managed copy of the values."""
    source = np.asarray(values, dtype)
    result = ManagedArray(source.shape, source.dtype)
    result.numpy()[...] = source
    return result
