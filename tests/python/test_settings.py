"""Settings, and the choice of a device for each rank."""

import errno
import sys
from types import ModuleType, SimpleNamespace
from typing import Any

import pytest

import ferry
from ferry import _driver, _ranks
from programs import MIB, printing_error, run_python


def test_configure_wins_over_the_variable() -> None:
    source = "ferry.configure(budget='32M'); print(ferry.device_info().budget)"
    assert run_python(source, FERRY_BUDGET="64M") == str(32 * MIB)


def test_the_budget_can_be_changed_while_ferry_runs() -> None:
    budget = ferry.device_info().budget
    ferry.set_budget("64M")
    try:
        assert ferry.device_info().budget == 64 << 20
        with pytest.raises(ferry.FerryError, match="not a size"):
            ferry.set_budget(-1)
        with pytest.raises(ferry.FerryError, match="8 blocks"):
            ferry.set_budget(1)
    finally:
        ferry.set_budget(budget)
    assert ferry.device_info().budget == budget


def test_a_running_budget_can_be_repeated_but_not_changed() -> None:
    ferry.configure(budget=ferry.device_info().budget)
    with pytest.raises(ferry.FerryError, match="while Ferry is running") as caught:
        ferry.configure(budget="1G")
    assert caught.value.errno == errno.EBUSY


def test_a_bad_variable_is_named() -> None:
    assert "FERRY_BUDGET is 'lots'" in run_python(
        printing_error("ferry.zeros(1)"), FERRY_BUDGET="lots"
    )


@pytest.fixture
def four_gpus(monkeypatch: pytest.MonkeyPatch) -> pytest.MonkeyPatch:
    for variable in ("FERRY_DEVICE", *_ranks.LOCAL_RANK_VARIABLES):
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.delitem(sys.modules, "torch", raising=False)
    monkeypatch.setattr(_driver, "visible_devices", lambda: 4)
    monkeypatch.setattr(_driver, "current_device", lambda: None)
    return monkeypatch


@pytest.mark.parametrize("variable", _ranks.LOCAL_RANK_VARIABLES)
def test_ranks_wrap_around_the_devices(four_gpus: pytest.MonkeyPatch, variable: str) -> None:
    four_gpus.setenv(variable, "6")
    assert _ranks.choose_device() == 2


def test_the_order_of_precedence(four_gpus: pytest.MonkeyPatch) -> None:
    assert _ranks.choose_device() is None
    four_gpus.setenv("SLURM_LOCALID", "0")
    four_gpus.setenv("LOCAL_RANK", "1")
    assert _ranks.choose_device() == 1
    four_gpus.setattr(_driver, "current_device", lambda: 2)
    assert _ranks.choose_device() == 2
    torch: Any = ModuleType("torch")
    torch.cuda = SimpleNamespace(is_initialized=lambda: True, current_device=lambda: 3)
    four_gpus.setitem(sys.modules, "torch", torch)
    assert _ranks.choose_device() == 3
    four_gpus.setenv("FERRY_DEVICE", "1")
    assert _ranks.choose_device() is None


def test_a_malformed_rank_is_named(four_gpus: pytest.MonkeyPatch) -> None:
    four_gpus.setenv("LOCAL_RANK", "first")
    with pytest.raises(ferry.FerryError, match="LOCAL_RANK is 'first'"):
        _ranks.choose_device()


def test_a_rank_runs_without_a_gpu() -> None:
    assert run_python("print(ferry.device())", LOCAL_RANK="3", CUDA_VISIBLE_DEVICES="") == "0"


def test_the_chosen_device_reaches_libferry() -> None:
    source = """
        ferry._driver.visible_devices = lambda: 4
        managed = ferry.zeros(8)
        ferry.prefetch(managed)
        print(ferry.device(), ferry.query(managed).last_prefetch)
    """
    assert run_python(source, LOCAL_RANK="3") == "3 3"
    assert run_python(source, LOCAL_RANK="3", FERRY_DEVICE="2") == "2 2"
