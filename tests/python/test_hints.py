"""Hints, holds and the statistics that show their effect."""

import errno
from pathlib import Path

import numpy as np
import pytest

import ferry
from programs import MIB

SIZE = 8 * MIB


@pytest.fixture
def on_device() -> ferry.ManagedArray:
    managed = ferry.array(np.full(SIZE, 7, "u1"))
    ferry.prefetch(managed)
    ferry.sync()
    return managed


def test_prefetch_moves_data_both_ways(on_device: ferry.ManagedArray) -> None:
    info = ferry.query(on_device)
    assert (info.device_bytes, info.last_prefetch) == (SIZE, ferry.device())
    assert ferry.stats().bytes_to_device >= SIZE
    ferry.prefetch(on_device, ferry.CPU)
    ferry.sync()
    info = ferry.query(on_device)
    assert (info.device_bytes, info.last_prefetch) == (0, ferry.CPU)
    assert (on_device.numpy() == 7).all()


def test_advice_covers_only_the_view() -> None:
    managed = ferry.zeros(SIZE, "u1")
    half = managed.numpy()[SIZE // 2 :]
    ferry.advise(half[::-1], ferry.Advice.SET_READ_MOSTLY)
    ferry.advise(half, ferry.Advice.SET_PREFERRED_LOCATION, ferry.CPU)
    ferry.advise(half, ferry.Advice.SET_ACCESSED_BY)
    part, whole = ferry.query(half), ferry.query(managed)
    assert (part.allocation, part.allocation_size) == (managed.address, SIZE)
    assert (part.read_mostly, part.preferred_location) == (True, ferry.CPU)
    assert part.accessed_by == {ferry.device()}
    assert (whole.read_mostly, whole.preferred_location) == (False, None)
    assert not whole.accessed_by


def test_attach_covers_the_allocation() -> None:
    managed = ferry.zeros(SIZE, "u1")
    ferry.attach(managed.numpy()[100:200], ferry.Attachment.HOST)
    assert ferry.query(managed).attachment is ferry.Attachment.HOST


def test_discarded_data_is_not_uploaded() -> None:
    managed = ferry.zeros(SIZE, "u1")
    managed.numpy()[:] = 7
    ferry.discard(managed)
    before = ferry.stats().bytes_to_device
    ferry.prefetch(managed)
    ferry.sync()
    assert ferry.query(managed).device_bytes == SIZE
    assert ferry.stats().bytes_to_device == before


def test_discard_spares_the_gaps_of_a_view(on_device: ferry.ManagedArray) -> None:
    with pytest.raises(ValueError, match="gaps"):
        ferry.discard(on_device.numpy().reshape(-1, 4)[:, :2])
    assert (on_device.numpy() == 7).all()


def test_a_hold_lets_a_system_call_write(on_device: ferry.ManagedArray, tmp_path: Path) -> None:
    path = tmp_path / "nines"
    path.write_bytes(b"\x09" * SIZE)
    with path.open("rb", buffering=0) as file, ferry.hold(on_device):
        assert file.readinto(on_device.numpy().data) == SIZE
    assert (on_device.numpy() == 9).all()


def test_errors_carry_ferrys_message(on_device: ferry.ManagedArray) -> None:
    with pytest.raises(ferry.FerryError, match="foreign pointer") as caught:
        ferry.prefetch(np.zeros(4))
    assert caught.value.errno == errno.EINVAL
    with pytest.raises(ferry.FerryError, match="device 99"):
        ferry.prefetch(on_device, 99)
    with pytest.raises(TypeError, match="not list"):
        ferry.query([1, 2])


def test_every_call_takes_an_empty_array(on_device: ferry.ManagedArray) -> None:
    for empty in (ferry.zeros((3, 0)), on_device.numpy()[SIZE:], np.empty(0)):
        ferry.prefetch(empty)
        ferry.advise(empty, ferry.Advice.SET_READ_MOSTLY)
        ferry.attach(empty, ferry.Attachment.GLOBAL)
        ferry.set_label(empty, "empty")
        ferry.discard(empty)
        ferry.flush(empty)
        with ferry.hold(empty):
            assert ferry.query(empty).device_bytes == 0
    assert (on_device.numpy() == 7).all()
