"""Unmodified programs whose allocators use CUDA's virtual memory API, on a real GPU."""

import importlib.util
import json
import os
import subprocess
import sys
import textwrap
from typing import Any

import pytest

from programs import MIB, ferry_command

pytestmark = pytest.mark.usefixtures("_gpu")

BUDGET = 128 * MIB

# A program sets `right`, and passes one of its addresses.
REPORT = """
    import json, ferry
    def report(right, address):
        stats = ferry.stats()
        print(json.dumps({
            "right": bool(right),
            "is_ferrys": bool(ferry._library.library().ferry_owns(address)),
            "allocated": stats.allocated_bytes,
            "on_device": stats.device_bytes,
        }))
"""

JAX_PROGRAM = f"""
    import jax, jax.numpy as jnp
    arrays = [jnp.full({BUDGET // 8}, n, jnp.int32) for n in range(4)]

    @jax.jit
    def step(array):
        # So many kernels and copies that XLA builds a graph of them.
        for _ in range(6):
            array = jax.lax.optimization_barrier(jnp.roll(array, 1) + 1)
        return jax.lax.fori_loop(0, 3, lambda _, a: a[::-1] + 1, array), array

    for _ in range(3):
        arrays = [step(array)[0] for array in arrays]
    ends = [(int(array.min()), int(array.max())) for array in arrays]
    report(ends == [(n, n) for n in range(27, 31)], arrays[0].unsafe_buffer_pointer())
"""


def run_with_all(framework: str, source: str, **variables: str) -> tuple[dict[str, Any], str]:
    """The program's report, and its standard error."""
    if not importlib.util.find_spec(framework):
        pytest.skip(f"needs {framework}")
    # Among them are the ones that make JAX ask for the driver's managed memory.
    settings = ("FERRY_", "PYTORCH_", "XLA_", "JAX_", "TF_", "LD_PRELOAD")
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(settings) or name == "FERRY_BUILD_DIR"
    }
    launcher = [ferry_command(), "run", "--all", "--stats", "--budget", str(BUDGET), "--"]
    finished = subprocess.run(
        [*launcher, sys.executable, "-c", textwrap.dedent(REPORT + source)],
        env={**environment, "PYTHONPATH": os.pathsep.join(sys.path), **variables},
        capture_output=True,
        text=True,
        timeout=120,
        check=False,
    )
    assert finished.returncode == 0, finished.stderr
    return json.loads(finished.stdout), finished.stderr


def assert_served(report: dict[str, Any], errors: str) -> None:
    assert report["right"]
    assert report["is_ferrys"]
    assert report["allocated"] >= 2 * BUDGET
    assert 0 < report["on_device"] <= BUDGET
    assert "outside" not in errors


def test_expandable_segments_keep_to_the_budget() -> None:
    source = f"""
    import torch
    def filled(value):
        return torch.full(({BUDGET // 8},), value, dtype=torch.int32, device="cuda")
    tensors = [filled(n) for n in range(5)]
    # That leaves a hole in the segment, which the next tensor fills.
    del tensors[2]
    torch.cuda.empty_cache()
    tensors.insert(2, filled(2))
    with torch.cuda.stream(torch.cuda.Stream()):
        tensors.append(filled(5))
    torch.cuda.synchronize()
    for tensor in tensors * 2:
        tensor += 1
    assert all(segment["is_expandable"] for segment in torch.cuda.memory_snapshot())
    right = all((tensor.cpu() == n + 2).all() for n, tensor in enumerate(tensors))
    report(right, tensors[5].data_ptr())
    """
    assert_served(*run_with_all("torch", source, PYTORCH_ALLOC_CONF="expandable_segments:True"))


def test_jax_keeps_to_the_budget() -> None:
    report, errors = run_with_all("jax", JAX_PROGRAM)
    assert_served(report, errors)
    assert report["allocated"] < 16 * BUDGET


def test_jax_preallocates_three_quarters_of_the_arena() -> None:
    report, errors = run_with_all(
        "jax", JAX_PROGRAM, XLA_PYTHON_CLIENT_PREALLOCATE="true", FERRY_ARENA="2G"
    )
    assert_served(report, errors)
    assert 1536 * MIB <= report["allocated"] <= 2048 * MIB
