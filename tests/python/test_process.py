"""faulthandler and fork, without `ferry run`."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

from programs import run_python

PAGING = """
def pages():
    managed = ferry.array(range(2**18))
    ferry.prefetch(managed)
    ferry.sync()
    faults = ferry.stats().cpu_faults
    managed.numpy()[:] += 1
    return managed.numpy()[-1] == 2**18 and ferry.stats().cpu_faults > faults
"""


@pytest.mark.parametrize("at_start", ["", "1"])
def test_faulthandler_may_be_switched_at_any_time(at_start: str) -> None:
    source = """
from faulthandler import disable, enable
for change in (ferry.sync, disable, enable, enable, disable, disable, enable):
    change()
    print(pages())
"""
    assert run_python(PAGING + source, PYTHONFAULTHANDLER=at_start).split() == ["True"] * 7


@pytest.mark.parametrize("changes", ["enable", "enable disable"])
def test_faulthandler_reports_a_real_crash_only_while_it_is_on(changes: str) -> None:
    source = f"""
import ctypes, faulthandler, os, resource
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
os.dup2(1, 2)
ferry.sync()
for change in "{changes}".split():
    getattr(faulthandler, change)()
print(pages(), flush=True)
ctypes.string_at(8)
"""
    with pytest.raises(subprocess.CalledProcessError) as crash:
        run_python(PAGING + source)
    assert crash.value.returncode == -signal.SIGSEGV
    assert crash.value.output.startswith("True\n")
    assert ("Fatal Python error" in crash.value.output) == (changes == "enable")


def test_pytest_may_run_after_ferry_has_started(tmp_path: Path) -> None:
    (tmp_path / "test_paging.py").write_text(
        f"import ferry\n{PAGING}\ndef test_paging(): assert pages()\n"
    )
    source = f"""
import pytest
print(pages())
print(int(pytest.main(["-qq", "-p", "no:cacheprovider", {os.fspath(tmp_path)!r}])), pages())
"""
    lines = run_python(PAGING + source).splitlines()
    assert (lines[0], lines[-1]) == ("True", "0 True")


def test_a_fork_while_another_thread_configures_may_start_ferry() -> None:
    source = """
        import os, signal, threading
        inside, leave = threading.Event(), threading.Event()
        class SlowPath:
            def __fspath__(self):
                inside.set()
                leave.wait()
                return "/var/tmp"
        threading.Thread(target=lambda: ferry.configure(spill_dir=SlowPath())).start()
        inside.wait()
        if os.fork() == 0:
            signal.alarm(30)
            os._exit(int(ferry.array([7]).numpy()[0]))
        leave.set()
        print(os.waitstatus_to_exitcode(os.wait()[1]))
    """
    assert run_python(source) == "7"
