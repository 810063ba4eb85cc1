"""Weights beyond the budget give the native results on a real GPU, with or without the promise."""

import importlib.util
import json
import subprocess
import sys
from pathlib import Path

import pytest

from programs import ferry_command
from torch_rows import clean_environment


def digests(*launcher: str) -> object:
    program = Path(__file__).with_name("streamed_layers.py")
    output = subprocess.check_output(
        [*launcher, sys.executable, program], env=clean_environment(), timeout=180
    )
    return json.loads(output)


@pytest.fixture(scope="module")
def native(_gpu: None) -> object:
    if importlib.util.find_spec("torch") is None:
        pytest.skip("needs PyTorch")
    return digests()


@pytest.mark.parametrize("options", [[], ["--trust-arguments"], ["--trust-arguments=check"]])
def test_results_are_the_native_ones(native: object, options: list[str]) -> None:
    assert digests(ferry_command(), "run", "--all", "--budget=256M", *options) == native
