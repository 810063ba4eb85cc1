"""The baselines and verdicts of the rows of matrix products, and the example's command line."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from matrix_rows import GIB, RIVALS, ROWS, Report, Side, compare
from programs import ferry_command

EXAMPLE = Path(__file__).parents[2] / "examples/llm.py"

NATIVE: Report = {
    "ms": [900, 900, 60, 61, 62],
    "decode_ms": [[900, 900, 12], [900, 900, 10]],
    "peak_bytes": 7 * GIB,
    "decode_bytes": 6 * GIB,
    "results": ["a", "b"],
    "losses": [10.0, 9.0],
}
OURS = NATIVE | {"ms": [900, 900, 130], "decode_ms": [[900, 900, 52], [900, 900, 55]]}


def verdict(row: str, ours: Report) -> tuple[float, float, bool]:
    link = {"bytes": GIB, "ms": [900, 900, 20]}
    reports = dict.fromkeys(RIVALS.values(), NATIVE | {"ms": [900, 900, 70]})
    reports |= {Side("measure_link"): link, Side(ROWS[row].job): NATIVE, ROWS[row]: ours}
    return compare(row, reports)


@pytest.mark.parametrize(
    ("row", "ours", "baseline"),
    [
        ("llm-prefill", 130, 61 + 3 * 20),
        ("llm-decode", 55, 10 + 2 * 20),
        ("llm-prefill-trusted", 130, 70),
        ("llm-unpinned", 130, 70),
        ("llm-decode-trusted", 55, 2 * 20),
        ("llm-near", 130, 61),
        ("lora", 130, 61),
        ("matmul-over", 130, 61),
    ],
)
def test_baselines(row: str, ours: float, baseline: float) -> None:
    assert verdict(row, OURS) == (ours, baseline, True)


@pytest.mark.parametrize("row", ROWS)
def test_a_wrong_or_missing_result_is_not_correct(row: str) -> None:
    assert not verdict(row, OURS | {"results": ["a", "c"], "losses": [10.0, 9.5]})[2]
    assert not verdict(row, {})[2]


def run_example(folder: Path, *arguments: str) -> "subprocess.CompletedProcess[str]":
    """With a PyTorch that says how it was started, and has no GPU."""
    (folder / "torch.py").write_text(
        "import os, types\n"
        "print(os.environ.get('FERRY_RUN_ALL'), os.environ.get('FERRY_BUDGET'))\n"
        "cuda = types.SimpleNamespace(is_available=lambda: False)\n"
    )
    environment = {"PYTHONPATH": str(folder), "PATH": os.path.dirname(ferry_command())}
    command = [sys.executable, str(EXAMPLE), *arguments]
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=60)


def test_the_example_starts_itself_once_under_the_budget(tmp_path: Path) -> None:
    finished = run_example(tmp_path, "--budget", "64M")
    assert (finished.returncode, finished.stdout) == (1, "1 64M\n")
    assert "PyTorch finds no GPU" in finished.stderr


@pytest.mark.parametrize("option", ["--budget=much", "--tokens=0", "--layers=-1"])
def test_the_example_names_a_bad_value(tmp_path: Path, option: str) -> None:
    finished = run_example(tmp_path, option)
    assert (finished.returncode, finished.stdout) == (2, "")
    assert option.split("=")[1] in finished.stderr
