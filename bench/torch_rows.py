"""Measures a PyTorch row, and prints OURS_MS BASELINE_MS CORRECT. Exits with 77 if it cannot."""

import argparse
import dataclasses
import json
import math
import os
import re
import statistics
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

SKIPPED = 77
WARM_UP_STEPS = 3
RUN_SECONDS = 120
# The fused attention kernels add in no fixed order, so even two native runs differ a little.
LOSS_TOLERANCE = 1e-3
BENCH = Path(__file__).resolve().parent


@dataclasses.dataclass(frozen=True)
class Run:
    losses: list[float]
    step_ms: list[float]
    peak_reserved: int
    peak_vram: int
    ferry_allocated: int

    @property
    def median_ms(self) -> float:
        return statistics.median(self.step_ms[WARM_UP_STEPS:])


def clean_environment() -> dict[str, str]:
    """Without the interposer, and with PyTorch's default allocator on both sides."""
    environment = dict(os.environ)
    for variable in ("PYTORCH_ALLOC_CONF", "PYTORCH_CUDA_ALLOC_CONF"):
        environment.pop(variable, None)
    preloads = re.split("[: ]", environment.get("LD_PRELOAD", ""))
    environment["LD_PRELOAD"] = ":".join(path for path in preloads if "libferry" not in path)
    search_path = [str(BENCH.parent / "python"), environment.get("PYTHONPATH")]
    environment["PYTHONPATH"] = os.pathsep.join(filter(None, search_path))
    return environment


def train(memory: str, options: Sequence[str] = (), launcher: Sequence[str] = ()) -> Run:
    finished = subprocess.run(
        [*launcher, sys.executable, str(BENCH / "gpt2_training.py"), memory, *options],
        env=clean_environment(),
        stdout=subprocess.PIPE,
        timeout=RUN_SECONDS,
        check=True,
    )
    return Run(**json.loads(finished.stdout.splitlines()[-1]))


def train_on_ferry(command: str, budget: int, options: Sequence[str] = ()) -> Run:
    return train("ferry", options, [command, "run", "--budget", str(budget), "--"])


def describe(label: str, run: Run) -> None:
    print(
        f"{label}: {run.median_ms:.1f} ms a step, peak VRAM {run.peak_vram / 2**30:.2f} GiB, "
        f"loss {run.losses[0]:.4f} to {run.losses[-1]:.4f}",
        file=sys.stderr,
    )


def find_faults(ours: Run, native: Run, budget: int) -> list[str]:
    pairs = zip(ours.losses, native.losses, strict=True)
    same_losses = all(math.isclose(*pair, rel_tol=LOSS_TOLERANCE) for pair in pairs)
    requirements = {
        f"the losses are {ours.losses}, but natively {native.losses}": same_losses,
        "the model did not learn": ours.losses[-1] < ours.losses[0],
        "some of PyTorch's memory was not Ferry's": ours.ferry_allocated >= ours.peak_reserved,
        "Ferry went over its budget": ours.peak_vram <= budget,
    }
    return [fault for fault, is_met in requirements.items() if not is_met]


def measure(row: str, command: str) -> None:
    baseline = native = train("native")
    describe("native", native)
    if row == "torch-over":
        baseline = train("save_on_cpu")
        budget = baseline.peak_vram
        describe("save_on_cpu", baseline)
    else:
        budget = native.peak_reserved * 5 // 4
    ours = train_on_ferry(command, budget)
    describe(f"Ferry, with a budget of {budget / 2**30:.2f} GiB", ours)

    faults = find_faults(ours, native, budget)
    for fault in faults:
        print(f"{row}: {fault}", file=sys.stderr)
    print(f"{ours.median_ms:.3f} {baseline.median_ms:.3f} {int(not faults)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("row", choices=["torch-fits", "torch-over"])
    parser.add_argument("command", help="the path of the ferry command")
    options = parser.parse_args()
    try:
        measure(options.row, options.command)
    except (OSError, subprocess.SubprocessError) as error:
        if isinstance(error, subprocess.CalledProcessError) and error.returncode == SKIPPED:
            sys.exit(SKIPPED)
        sys.exit(f"{options.row}: {error}")


if __name__ == "__main__":
    main()
