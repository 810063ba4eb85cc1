"""The package with and without the interposer, on the emulated device."""

import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from ferry import _binaries
from programs import MIB, ferry_command, printing_error, run_python, run_under_ferry

TAKING = """
        def taking():
            switch = ferry._library.interposer_switch()
            state = switch(0)
            switch(state)
            return state
"""


def test_enable_asks_for_ferry_run() -> None:
    output = run_python(printing_error("ferry.enable()"))
    assert output.startswith("NeedsFerryRunError")
    assert "`ferry run" in output


def test_blocks_nest_and_survive_exceptions() -> None:
    source = """
        import contextlib
        with contextlib.suppress(KeyError), ferry.enabled(budget="32M"):
            with ferry.enabled(budget="32M"):
                print(taking())
            print(taking())
            raise KeyError
        print(taking(), ferry.device_info().budget)
    """
    assert run_under_ferry(TAKING + source).split() == ["1", "1", "0", str(32 * MIB)]


@pytest.mark.parametrize(("value", "mode"), [(None, "0"), (True, "1"), ("check", "2")])
def test_enable_passes_on_the_promise(value: object, mode: str) -> None:
    source = f"""
        ferry.enable(trust_arguments={value!r})
        print(ferry._library.library().ferry_private_trust())
    """
    assert run_under_ferry(source) == mode


def test_switching_empties_pytorchs_cache() -> None:
    source = """
        import sys, types
        sys.modules["torch"] = types.SimpleNamespace(cuda=types.SimpleNamespace(
            is_initialized=lambda: True,
            current_device=lambda: 0,
            empty_cache=lambda: print("emptied", taking()),
        ))
        ferry.enable()
        ferry.disable()
    """
    assert run_under_ferry(TAKING + source) == "emptied 1\nemptied 0"


@pytest.mark.parametrize("variable", ["PYTORCH_ALLOC_CONF", "PYTORCH_CUDA_ALLOC_CONF"])
def test_expandable_segments_are_refused(variable: str) -> None:
    settings = {variable: "max_split_size_mb:64, expandable_segments: True"}
    output = run_under_ferry(printing_error("ferry.enable()"), **settings)
    assert "expandable_segments" in output
    assert variable in output


@pytest.mark.parametrize(("budget", "block_size"), [("16M", 2 * MIB), ("4M", MIB // 16)])
def test_blocks_suit_plain_kernels_if_the_budget_allows(budget: str, block_size: int) -> None:
    output = run_under_ferry("print(ferry.device_info().block_size)", "--budget", budget)
    assert output == str(block_size)


def test_gpu_views_ask_for_a_gpu() -> None:
    output = run_under_ferry(printing_error("ferry.zeros(4).__cuda_array_interface__"))
    assert "needs a GPU" in output


def test_the_loaded_library_wins_over_another_copy(tmp_path: Path) -> None:
    (tmp_path / "src").mkdir()
    shutil.copy(str(_binaries.find(_binaries.LIBRARY)), tmp_path / "src")
    source = f"""
        import os
        os.environ["FERRY_BUILD_DIR"] = {str(tmp_path)!r}
        ferry.zeros(4)
        files = {{line.split()[-1] for line in open("/proc/self/maps")}}
        print(sum("libferry.so" in file for file in files))
    """
    assert run_under_ferry(source) == "1"


def test_the_module_is_the_command() -> None:
    options = ["run", "--budget", "48M", "--"]
    launchers = [[ferry_command(), *options], [sys.executable, "-m", "ferry", *options]]
    for launcher in launchers:
        assert run_python("print(ferry.device_info().budget)", launcher) == str(48 * MIB)


def run_with_the_process_library(source: str) -> str:
    """Under `ferry run`, whether or not it has the interposer."""
    command = _binaries.find(_binaries.COMMAND)
    if not command:
        pytest.skip("needs the ferry command, in FERRY_BUILD_DIR or build/")
    start = """
        import faulthandler, os, signal, subprocess, tempfile
        array = ferry.array(range(2**18))
        view = array.numpy()
        expected = view.tobytes()
        def move():
            ferry.prefetch(array, 0)
            ferry.sync()
    """
    return run_python(start + source, [str(command), "run", "--budget", "8M", "--"])


def test_files_move_every_byte() -> None:
    source = """
        with tempfile.TemporaryFile() as file:
            move()
            view.tofile(file)
            view[:] = 0
            move()
            print(os.preadv(file.fileno(), [view], 0) == len(expected), view.tobytes() == expected)
    """
    assert run_with_the_process_library(source) == "True True"


def test_faulthandler_and_masks_leave_paging_alone() -> None:
    source = """
        for change in (
            faulthandler.enable,
            lambda: subprocess.run("true"),
            faulthandler.disable,
            lambda: signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals()),
        ):
            change()
            move()
            faults = ferry.stats().cpu_faults
            print(view.tobytes() == expected and ferry.stats().cpu_faults > faults)
    """
    assert run_with_the_process_library(source).split() == ["True"] * 4


def test_faulthandler_reports_a_real_crash() -> None:
    source = """
        import ctypes, resource, sys
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        faulthandler.enable(sys.stdout)
        move()
        print(view.tobytes() == expected, flush=True)
        ctypes.string_at(8)
    """
    with pytest.raises(subprocess.CalledProcessError) as crash:
        run_with_the_process_library(source)
    assert crash.value.returncode == -signal.SIGSEGV
    assert crash.value.output.startswith("True\nFatal Python error: Segmentation fault")
