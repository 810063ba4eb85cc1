"""CuPy on Ferry, on a real GPU."""

from typing import Any

import numpy as np
import pytest

import ferry
from device_memory import free_device_bytes
from programs import MIB


def test_arrays_beyond_the_budget(cupy: Any) -> None:
    budget = ferry.device_info().budget
    count = budget // 8
    cupy.ones(1).sum()
    free_before = free_device_bytes()
    arrays = [cupy.full(count, n, dtype="i4") for n in range(4)]
    for array in arrays * 2:
        array += 1
    assert [int(array.sum()) for array in arrays] == [n * count for n in range(2, 6)]
    assert sum(ferry.query(array).allocation_size for array in arrays) >= 2 * budget
    assert ferry.stats().device_bytes > 0
    # Had the driver served them, they would take twice the budget. The margin is for kernels
    # that load.
    assert free_before - free_device_bytes() < 1.5 * budget
    assert cupy.get_default_memory_pool().used_bytes() >= 2 * budget


@pytest.mark.parametrize("take_view", ["asarray", "from_dlpack"])
def test_views_share_writes_both_ways(cupy: Any, take_view: str) -> None:
    managed = ferry.array(np.arange(MIB, dtype="i4"))
    view = getattr(cupy, take_view)(managed)
    assert view.data.ptr == managed.address
    view += 1
    ferry.sync()
    assert np.array_equal(managed.numpy(), np.arange(MIB) + 1)
    managed.numpy()[:] = 3
    del managed
    assert int(view.sum()) == 3 * MIB
