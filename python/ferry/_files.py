"""NumPy's files as managed memory."""

import ctypes
import os
from typing import Any, Literal

import numpy as np

from . import _runtime
from ._array import ManagedArray
from ._library import check, library

# NumPy's names for the values of ferry_file_mode.
_MODES = {"r": 1, "c": 2, "r+": 3}


class _MappedArray(ManagedArray):
    def __init__(self, path: str | os.PathLike[str], mode: str) -> None:
        try:
            # Only the header is read.
            layout: Any = np.lib.format.open_memmap(path, "r")  # type: ignore[no-untyped-call]
        except ValueError as error:
            message = f"{os.fspath(path)} is not a whole .npy file of plain values: {error}"
            raise ValueError(message) from None
        self._shape = layout.shape
        self._dtype = layout.dtype
        self._order = "C" if layout.flags.c_contiguous else "F"
        self._read_only = mode == "r"

        _runtime.device()
        address, size = ctypes.c_void_p(), ctypes.c_size_t()
        results = ctypes.byref(address), ctypes.byref(size)
        check(library().ferry_map_file(os.fsencode(path), _MODES[mode], *results))
        # An empty array would start just past the end of its allocation.
        self._own(address.value or 0, layout.offset if self.nbytes else 0)
        if mode == "r+":
            # Other programs need not pay for importing multiprocessing.
            from . import _write_back

            _write_back.at_end_of_worker(self, os.fspath(path))


def open_npy(path: str | os.PathLike[str], mode: Literal["r", "c", "r+"] = "r") -> ManagedArray:
    """The array in a .npy file, read as it is used.

    As for `numpy.memmap`, "r" is read-only, "c" keeps writes private and "r+" writes the file.
    """
    if mode not in _MODES:
        raise ValueError(f"the mode is {mode!r}: expected 'r', 'c' or 'r+'")
    return _MappedArray(path, mode)
