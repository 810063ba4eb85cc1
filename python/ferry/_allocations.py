"""Putting PyTorch and CuPy on Ferry, underneath their own caching allocators."""

import contextlib
from collections.abc import Iterator

from . import _frameworks, _runtime
from ._errors import needs_ferry_run
from ._library import interposer_switch


def _take_allocations(take: bool) -> bool:
    switch = interposer_switch()
    taken_before = bool(switch and switch(take))
    # Cached blocks of the other kind would be handed out again.
    if taken_before != take:
        _frameworks.empty_caches()
    return taken_before


def _prepare(budget: int | str | None, trust_arguments: bool | str | None) -> None:
    if interposer_switch() is None:
        raise needs_ferry_run("putting PyTorch or CuPy on Ferry")
    _frameworks.check_allocator_settings()
    if budget is not None:
        _runtime.configure(budget=budget)
    if trust_arguments is not None:
        _runtime.configure(trust_arguments=trust_arguments)
    # Left to the first cudaMalloc, a bad setting would look like a lack of memory.
    _runtime.device()


def enable(budget: int | str | None = None, *, trust_arguments: bool | str | None = None) -> None:
    """From now on, device allocations on every thread come from Ferry. Existing ones stay.

    `trust_arguments=True` lets copies run ahead of kernels. It promises that each kernel uses
    only the tensors that it is passed. `"check"` tests the promise instead, slowly.
    """
    _prepare(budget, trust_arguments)
    _take_allocations(True)


def disable() -> None:
    """Gives new device allocations back to CUDA. What Ferry allocated stays valid."""
    _take_allocations(False)


@contextlib.contextmanager
def enabled(
    budget: int | str | None = None, *, trust_arguments: bool | str | None = None
) -> Iterator[None]:
    """`enable` for the length of a block. Blocks nest."""
    _prepare(budget, trust_arguments)
    taken_before = _take_allocations(True)
    try:
        yield
    finally:
        _take_allocations(taken_before)
