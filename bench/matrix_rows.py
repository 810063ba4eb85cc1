"""Measures rows of matrix products, and prints OURS_MS BASELINE_MS CORRECT for each.

Exits with 77 if it cannot.
"""

import argparse
import contextlib
import dataclasses
import json
import math
import statistics
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from typing import Any

from torch_rows import BENCH, SKIPPED, clean_environment

MIB = 2**20
GIB = 2**30
WARM_UP_PASSES = 2
RUN_SECONDS = 180
# The gradients of attention are added in no fixed order, and the weights have 8 bits.
LOSS_TOLERANCE = 1e-2

Report = dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Side:
    """One process. A budget of 0 stands for no Ferry."""

    job: str
    budget: int = 0
    trusts: bool = False
    pin_limit: int = 0


ROWS = {
    "llm-prefill": Side("converse", 4 * GIB),
    "llm-prefill-trusted": Side("converse", 4 * GIB, trusts=True),
    "llm-unpinned": Side("converse", 4 * GIB, trusts=True, pin_limit=256 * MIB),
    "llm-decode": Side("converse", 4 * GIB),
    "llm-decode-trusted": Side("converse", 4 * GIB, trusts=True),
    "llm-near": Side("converse", 13 * GIB // 2),
    "lora": Side("fine_tune", 4 * GIB),
    "lora-trusted": Side("fine_tune", 4 * GIB, trusts=True),
    "matmul-over": Side("multiply", GIB),
    "llm-accelerate": Side("converse", 4 * GIB),
}
# These rows' baselines have their own way to work in the same VRAM.
RIVALS = {
    "llm-prefill-trusted": Side("stream_by_hand"),
    "llm-accelerate": Side("dispatch"),
    "llm-unpinned": ROWS["llm-prefill-trusted"],
}


def used_vram() -> int:
    query = ["nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]
    return MIB * sum(map(int, subprocess.check_output(query, timeout=RUN_SECONDS).split()))


@contextlib.contextmanager
def start(side: Side, command: str, folder: str) -> Iterator["subprocess.Popen[str]"]:
    trust = ["--trust-arguments"] if side.trusts else []
    ferry = [command, "run", "--all", f"--budget={side.budget}", *trust] if side.budget else []
    work = [sys.executable, str(BENCH / "matrix_work.py"), folder, side.job]
    limit = {"FERRY_PIN_LIMIT": str(side.pin_limit)} if side.pin_limit else {}
    with subprocess.Popen(
        [*ferry, *work],
        env=clean_environment() | limit,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        yield process


def finish(side: Side, process: "subprocess.Popen[str]", arguments: list[int]) -> Report:
    """Empty if the process fails, so that the other rows are still measured."""
    assert process.stdin
    assert process.stdout
    before = used_vram()
    deadline = threading.Timer(RUN_SECONDS, process.kill)
    deadline.daemon = True
    deadline.start()
    with contextlib.suppress(BrokenPipeError):
        print(json.dumps(arguments), file=process.stdin, flush=True)
    line = process.stdout.readline()
    # Neither PyTorch nor Ferry has given any back yet.
    vram = used_vram() - before
    process.communicate()
    deadline.cancel()
    if process.returncode == SKIPPED:
        sys.exit(SKIPPED)
    if process.returncode:
        print(f"{side} ended with {process.returncode}", file=sys.stderr)
        return {}
    report: Report = json.loads(line, parse_float=lambda text: round(float(text), 4))
    where = f"in {side.budget / GIB:g} GiB" if side.budget else "native"
    where += ", on the promise" if side.trusts else ""
    where += f", pinning {side.pin_limit // MIB} MiB" if side.pin_limit else ""
    print(f"{side.job}, {where}, with {vram / GIB:.2f} GiB of VRAM: {report}", file=sys.stderr)
    return report


def room_for_weights(rival: Side, reports: dict[Side, Report]) -> int:
    """The budget of the rival's row, less the tensors that a prompt adds to the weights."""
    budget = next(ROWS[row].budget for row, side in RIVALS.items() if side == rival)
    native = reports[Side("converse")]
    return int(budget - native.get("peak_bytes", 0) + native.get("weights", 0))


def run_all(rows: list[str], command: str) -> dict[Side, Report]:
    sides = [side for row in rows for side in (Side(ROWS[row].job), ROWS[row])]
    sides += [RIVALS[row] for row in rows if row in RIVALS]
    if any(side.job == "converse" for side in sides):
        sides.insert(0, Side("measure_link"))
    if any(side.job != "multiply" for side in sides):
        sides.insert(0, Side("save_llama"))
    reports: dict[Side, Report] = {}
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="ferry-llama-"))
        # They import their libraries side by side, and then have the GPU one at a time.
        processes = {
            side: stack.enter_context(start(side, command, folder)) for side in dict.fromkeys(sides)
        }
        for side, process in processes.items():
            needs_room = side in RIVALS.values() and not side.budget
            arguments = [room_for_weights(side, reports)] if needs_room else []
            reports[side] = finish(side, process, arguments)
    return reports


def steady(times: list[float]) -> float:
    return statistics.median(times[WARM_UP_PASSES:])


def compare(row: str, reports: dict[Side, Report]) -> tuple[float, float, bool]:
    side = ROWS[row]
    ours, native = reports[side], reports[Side(side.job)]
    rival = reports[RIVALS[row]] if row in RIVALS else native
    if not ours or not native or not rival:
        return 0, 0, False

    def link_ms(live_bytes: int) -> float:
        link = reports[Side("measure_link")]
        return float(steady(link["ms"]) * max(live_bytes - side.budget, 0) / link["bytes"])

    if side.job == "fine_tune":
        pairs = zip(ours["losses"], native["losses"], strict=True)
        is_correct = all(math.isclose(*pair, rel_tol=LOSS_TOLERANCE) for pair in pairs)
        is_correct &= ours["losses"][-1] < ours["losses"][0]
    else:
        is_correct = ours["results"] == native["results"]
    if row.startswith("llm-decode"):
        parts = min(map(steady, native["decode_ms"])), link_ms(native["decode_bytes"])
        baseline = max(parts) if side.trusts else sum(parts)
        return max(map(steady, ours["decode_ms"])), baseline, is_correct
    link = link_ms(native["peak_bytes"]) if row == "llm-prefill" else 0
    return steady(ours["ms"]), steady(rival["ms"]) + link, is_correct


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", help="the path of the ferry command")
    parser.add_argument("rows", nargs="+", choices=ROWS)
    options = parser.parse_args()
    try:
        reports = run_all(options.rows, options.command)
    except (OSError, subprocess.SubprocessError) as error:
        sys.exit(f"{', '.join(options.rows)}: {error}")
    for row in options.rows:
        ours, baseline, is_correct = compare(row, reports)
        print(f"{ours:.3f} {baseline:.3f} {int(is_correct)}")


if __name__ == "__main__":
    main()
