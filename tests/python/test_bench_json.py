"""The benchmark's JSON file, when the run is cut short."""

import json
import os
import subprocess
import time
from pathlib import Path

import pytest


def test_a_killed_run_keeps_its_finished_rows(tmp_path: Path) -> None:
    bench = Path(os.environ.get("FERRY_BUILD_DIR", "build"), "bench/ferry-bench")
    if not bench.exists():
        pytest.skip("needs the benchmark, in FERRY_BUILD_DIR or build/")
    file = tmp_path / "rows.json"
    file.touch()
    command = [str(bench), "--only", "bookkeeping,default-vs-belady", "--json", str(file)]
    with subprocess.Popen(command, env={"FERRY_BACKEND": "emulated"}) as process:
        while process.poll() is None and not file.read_text().endswith("}\n]}\n"):
            time.sleep(0.01)
        process.kill()
    assert process.returncode < 0
    assert [row["name"] for row in json.loads(file.read_text())["results"]] == ["bookkeeping"]
