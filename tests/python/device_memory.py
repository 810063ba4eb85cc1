"""What the driver itself says of the GPU's memory."""

import ctypes

from ferry._library import interposer_switch


def free_device_bytes() -> int:
    """Needs `ferry run`, and a current context."""
    take_all = interposer_switch()
    assert take_all is not None
    free, total = ctypes.c_size_t(), ctypes.c_size_t()
    # Otherwise the interposer would answer with what Ferry can serve.
    previous = take_all(0)
    result = ctypes.CDLL("libcuda.so.1").cuMemGetInfo_v2(ctypes.byref(free), ctypes.byref(total))
    take_all(previous)
    assert result == 0
    return free.value
