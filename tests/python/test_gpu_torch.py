"""PyTorch on Ferry, on a real GPU."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pytest

import ferry
from device_memory import free_device_bytes
from programs import MIB


def test_tensors_beyond_the_budget(torch: Any) -> None:
    budget = ferry.device_info().budget
    count = budget // 8
    torch.zeros(1, device="cuda").add_(1).aminmax()
    free_before = free_device_bytes()
    tensors = [torch.full((count,), n, dtype=torch.int32, device="cuda") for n in range(4)]
    for tensor in tensors * 2:
        tensor += 1
    assert [(int(t.min()), int(t.max())) for t in tensors] == [(n, n) for n in range(2, 6)]
    stats = ferry.stats()
    assert stats.allocated_bytes >= 2 * budget
    assert stats.device_bytes > 0
    # Had the driver served them, they would take twice the budget. The margin is for kernels
    # that load.
    assert free_before - free_device_bytes() < 1.5 * budget


def test_other_threads_allocate_from_ferry(torch: Any) -> None:
    with ThreadPoolExecutor(1) as pool:
        tensor = pool.submit(torch.ones, 8 * MIB, device="cuda").result()
    assert ferry.query(tensor).allocation_size >= 32 * MIB
    assert int(tensor.sum()) == 8 * MIB


def test_tensors_outlive_disable(torch: Any) -> None:
    managed = torch.ones(8 * MIB, device="cuda")
    ferry.disable()
    ordinary = managed * 2
    with pytest.raises(ferry.FerryError, match="foreign pointer"):
        ferry.query(ordinary)
    assert int(ordinary.sum()) == 16 * MIB


@pytest.mark.parametrize("protocol", ["dlpack", "cuda_array_interface"])
def test_views_share_writes_both_ways(torch: Any, protocol: str) -> None:
    managed = ferry.array(np.arange(MIB, dtype="i4"))
    if protocol == "dlpack":
        tensor = torch.from_dlpack(managed)
    else:
        tensor = torch.as_tensor(managed, device="cuda")
    assert (tensor.is_cuda, tensor.data_ptr()) == (True, managed.address)
    tensor *= 2
    torch.cuda.synchronize()
    assert np.array_equal(managed.numpy(), 2 * np.arange(MIB))
    managed.numpy()[:] = 3
    del managed
    assert int(tensor.sum()) == 3 * MIB


@pytest.mark.parametrize("protocol", ["dlpack", "cuda_array_interface"])
def test_views_of_a_read_only_file(torch: Any, protocol: str, tmp_path: Path) -> None:
    path, values = tmp_path / "values.npy", np.arange(MIB, dtype="i4")
    np.save(path, values)
    managed = ferry.open_npy(path)
    if protocol == "dlpack":
        tensor = torch.from_dlpack(managed)
    else:
        tensor = torch.as_tensor(managed, device="cuda")
    assert (tensor.is_cuda, tensor.data_ptr()) == (True, managed.address)
    tensor *= 2
    assert np.array_equal(tensor.cpu().numpy(), 2 * values)
    del tensor, managed
    assert np.array_equal(np.load(path), values)


def test_memory_statistics(torch: Any) -> None:
    torch.ones(1, device="cuda")
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    tensor = torch.empty(64 * MIB, dtype=torch.uint8, device="cuda")
    assert ferry.query(tensor).allocation_size >= 64 * MIB
    assert torch.cuda.memory_allocated() >= before + 64 * MIB
    del tensor
    assert torch.cuda.memory_allocated() <= before
    assert torch.cuda.max_memory_allocated() >= before + 64 * MIB


def test_cudnn_benchmark(torch: Any) -> None:
    images, filters = torch.randn(8, 16, 32, 32), torch.randn(32, 16, 3, 3)
    with torch.backends.cudnn.flags(enabled=True, benchmark=True, allow_tf32=False):
        result = torch.nn.functional.conv2d(images.cuda(), filters.cuda())
    assert ferry.query(result).allocation_size >= result.nbytes
    expected = torch.nn.functional.conv2d(images, filters)
    torch.testing.assert_close(result.cpu(), expected, rtol=1e-3, atol=1e-2)


def test_graph_capture_and_replay(torch: Any) -> None:
    managed = ferry.zeros(MIB, "f4")
    source = torch.from_dlpack(managed)
    # Loads the kernels, which capture should not have to.
    assert float((source * 2 + 1).max()) == 1
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = source * 2 + 1
    assert ferry.query(result).allocation_size >= result.nbytes
    for value in (1, 5):
        managed.numpy()[:] = value
        graph.replay()
        assert (float(result.min()), float(result.max())) == (2 * value + 1, 2 * value + 1)


# Last, because cuBLAS's workspace keeps one of Ferry's segments in PyTorch's cache.
def test_layers_beyond_the_budget_give_the_native_bits(torch: Any) -> None:
    def run_and_edit() -> list[Any]:
        torch.manual_seed(0)
        weights = torch.randn(48, 2048, 2048, dtype=torch.bfloat16, device="cuda") / 45
        bias = torch.randn(2048, dtype=torch.bfloat16, device="cuda")
        results = []
        for rows in (512, 1, 512):
            hidden = torch.randn(rows, 2048, dtype=torch.bfloat16, device="cuda")
            for first, second in zip(weights[::2], weights[1::2], strict=True):
                hidden = torch.nn.functional.linear(hidden @ first, second, bias).tanh()
            results.append(hidden.cpu())
            weights.neg_()
        return results

    ours = run_and_edit()
    assert ferry.stats().allocated_bytes > ferry.device_info().budget
    ferry.disable()
    assert all(map(torch.equal, ours, run_and_edit()))
