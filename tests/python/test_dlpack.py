"""What other libraries are told of read-only arrays and of copies."""

import ctypes
from pathlib import Path
from typing import Any

import numpy as np
import pytest

import ferry
from ferry import _array, _dlpack

VALUES = np.arange(12, dtype=np.float32).reshape(3, 4)
READ_ONLY, IS_COPIED = 1, 2
needs_flags = pytest.mark.skipif(not _dlpack._NUMPY_HAS_VERSIONS, reason="needs NumPy 2.1")


@pytest.fixture
def read_only(tmp_path: Path) -> ferry.ManagedArray:
    np.save(tmp_path / "values.npy", VALUES)
    return ferry.open_npy(tmp_path / "values.npy")


@pytest.fixture
def _gpu_views(monkeypatch: pytest.MonkeyPatch) -> None:
    """Nothing here follows the pointers, so the emulated device can pass for a GPU."""
    monkeypatch.setattr(_array, "_gpu_view_obstacle", lambda: None)


def address_and_flags(capsule: object) -> tuple[int, int]:
    name = _dlpack._capsule_name(capsule)
    words = (ctypes.c_uint64 * 5).from_address(_dlpack._capsule_pointer(capsule, name))
    return (words[4], words[3]) if name.endswith(b"versioned") else (words[0], 0)


@pytest.mark.usefixtures("_gpu_views")
@pytest.mark.parametrize("max_version", [None, (0, 8), (1, 0)])
def test_gpu_views_of_a_read_only_file_are_writable(
    read_only: ferry.ManagedArray, max_version: Any
) -> None:
    assert read_only.__cuda_array_interface__["data"] == (read_only.address, False)
    capsule = read_only.__dlpack__(max_version=max_version)
    assert address_and_flags(capsule) == (read_only.address, 0)
    assert not read_only.numpy().flags.writeable


@needs_flags
def test_a_cpu_view_is_flagged_as_read_only(read_only: ferry.ManagedArray) -> None:
    capsule = read_only.__dlpack__(max_version=(1, 0), dl_device=_dlpack.CPU)
    assert address_and_flags(capsule) == (read_only.address, READ_ONLY)


@pytest.mark.parametrize("max_version", [None, (0, 8)])
def test_without_the_flag_the_error_says_what_to_do(
    read_only: ferry.ManagedArray, max_version: Any
) -> None:
    with pytest.raises(BufferError, match=r'open_npy\(path, "c"\)'):
        read_only.__dlpack__(max_version=max_version, dl_device=_dlpack.CPU)


@pytest.mark.parametrize("max_version", [None, pytest.param((1, 0), marks=needs_flags)])
def test_a_copy_is_writable_and_flagged(read_only: ferry.ManagedArray, max_version: Any) -> None:
    capsule = read_only.__dlpack__(max_version=max_version, copy=True)
    address, flags = address_and_flags(capsule)
    assert address != read_only.address
    assert ctypes.string_at(address, VALUES.nbytes) == VALUES.tobytes()
    assert flags == (IS_COPIED if max_version else 0)
