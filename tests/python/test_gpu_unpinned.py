"""An unmodified model of 3 GiB in a budget of 2.5 GiB, where pinning has a limit, on a real GPU."""

import importlib.util
import subprocess
import sys
from pathlib import Path

import pytest

from programs import ferry_command
from torch_rows import BENCH, clean_environment

Outcome = subprocess.CompletedProcess[str]


def run(folder: Path, *launcher: str, **variables: str) -> Outcome:
    return subprocess.run(
        [*launcher, sys.executable, Path(__file__).with_name("unpinned_llama.py"), folder],
        env=clean_environment() | {"PYTHONPATH": str(BENCH)} | variables,
        capture_output=True,
        text=True,
        timeout=180,
    )


def run_in_budget(folder: Path, *options: str, **variables: str) -> Outcome:
    return run(folder, ferry_command(), "run", "--all", "--budget=2.5G", *options, **variables)


@pytest.fixture(scope="module")
def folder(_gpu: None, tmp_path_factory: pytest.TempPathFactory) -> Path:
    if not all(map(importlib.util.find_spec, ("torch", "transformers", "accelerate"))):
        pytest.skip("needs PyTorch, transformers and accelerate")
    saved = tmp_path_factory.mktemp("llama")
    run(saved).check_returncode()
    return saved


@pytest.fixture(scope="module")
def native(folder: Path) -> str:
    outcome = run(folder)
    assert len(outcome.stdout.split()) == 4, outcome.stderr
    return outcome.stdout


def test_it_runs_where_enough_can_be_pinned(folder: Path, native: str) -> None:
    outcome = run_in_budget(folder, FERRY_DISABLE="large-pinned")
    assert outcome.stdout == native, outcome.stderr


@pytest.mark.parametrize("variable", ["FERRY_PIN_LIMIT", "FERRY_HOST_BUDGET"])
def test_it_streams_the_rest_on_the_promise(folder: Path, native: str, variable: str) -> None:
    outcome = run_in_budget(folder, "--trust-arguments", **{variable: "256M"})
    assert outcome.stdout == native, outcome.stderr


def test_without_the_promise_the_error_names_it(folder: Path) -> None:
    outcome = run_in_budget(folder, FERRY_PIN_LIMIT="256M")
    assert outcome.returncode
    assert "--trust-arguments" in outcome.stderr
