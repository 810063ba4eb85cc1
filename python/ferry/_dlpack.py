"""DLPack capsules. NumPy makes them, because a deleter written in Python is unsafe at exit."""

import ctypes
from typing import Any

import numpy as np
from numpy.typing import NDArray

CPU = (1, 0)
CUDA_TYPE = 2

# Where DLTensor.device lies, in DLManagedTensor and in DLManagedTensorVersioned.
_DEVICE_OFFSETS = {b"dltensor": 8, b"dltensor_versioned": 40}
# Only the second has flags.
_FLAGS_OFFSET = 24
_IS_COPIED = 2
_NUMPY_HAS_VERSIONS = np.lib.NumpyVersion(np.__version__) >= "2.1.0"

_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def export(
    view: NDArray[Any],
    device: tuple[int, int],
    max_version: tuple[int, int] | None,
    *,
    is_copy: bool = False,
) -> object:
    """A capsule that keeps the view alive, and says that its memory is on the device."""
    has_flags = _NUMPY_HAS_VERSIONS and max_version is not None and max_version[0] >= 1
    if not view.flags.writeable and not has_flags:
        raise BufferError(
            "the array is read-only, which DLPack can say only with NumPy 2.1 and a consumer of "
            'DLPack 1.0: use ferry.open_npy(path, "c"), whose writes stay out of the file'
        )
    options: dict[str, Any] = {"max_version": max_version} if has_flags else {}
    capsule = view.__dlpack__(**options)
    name = _capsule_name(capsule)
    tensor = _capsule_pointer(capsule, name)
    (ctypes.c_int32 * 2).from_address(tensor + _DEVICE_OFFSETS[name])[:] = list(device)
    if is_copy and has_flags:
        ctypes.c_uint64.from_address(tensor + _FLAGS_OFFSET).value |= _IS_COPIED
    return capsule
