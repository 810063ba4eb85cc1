#!/usr/bin/env python3
"""Checks that entry_points.txt judges every call of the driver, and that the interposer agrees.

usage: entry_points.py INTERPOSER (DIRECTORY_OF_HEADERS | --newest)
"""

import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

HERE = Path(__file__).parent
HEADERS = ["cuda.h", "cudaEGL.h", "cudaGL.h", "cudaProfiler.h", "cudaVDPAU.h"]
HEADER_PACKAGE = "cuda-cudart-dev_linux-64"
IS_EXPORTED = {"wrapped": True, "refused": True, "harmless": False, "unseen": False}
SKIPPED = 77


def without_twin_suffix(symbol: str) -> str:
    return re.sub(r"_pt(sz|ds)$", "", symbol)


def read_verdicts() -> dict[str, str]:
    verdicts: dict[str, str] = {}
    verdict = ""
    for line in (HERE / "entry_points.txt").read_text().splitlines():
        if line.startswith(" "):
            for symbol in line.split():
                assert symbol not in verdicts, f"{symbol} is listed twice"
                verdicts[symbol] = verdict
        elif line and not line.startswith("#"):
            verdict = line.partition(":")[0]
            assert verdict in IS_EXPORTED, f"unknown verdict: {line}"
    return verdicts


def read_headers(directory: Path, names: list[str]) -> str:
    paths = [directory / name for name in names]
    text = "".join(path.read_text(errors="replace") for path in paths if path.exists())
    return re.sub(r"/\*.*?\*/", "", text, flags=re.DOTALL)


def declared_symbols(directory: Path) -> set[str]:
    """Every version of every call, and their twins, whichever macros a program defines."""
    text = read_headers(directory, HEADERS)
    symbols = set(re.findall(r"\bCUDAAPI\s+(cu\w+)\s*\(", text))
    renamings = r"#\s*define\s+cu\w+[ \t]+(?:__CUDA_API_(PTSZ|PTDS)\s*\(\s*)?(cu\w+)"
    for suffix, symbol in re.findall(renamings, text):
        symbols |= {symbol, f"{symbol}_{suffix.lower()}" if suffix else symbol}
    assert "cuMemAllocManaged" in symbols, f"{directory} has no cuda.h that can be read"
    return symbols - set(re.findall(r"static inline CUresult (cu\w+)", text))


def exported_symbols(library: str) -> set[str]:
    table = subprocess.check_output(["nm", "-D", "--defined-only", library], text=True)
    return set(re.findall(r" (cu[A-Z]\w+)$", table, flags=re.MULTILINE))


def symbol_faults(library: str, directory: Path) -> Iterator[str]:
    verdicts = read_verdicts()
    exported = exported_symbols(library)
    for symbol in sorted(declared_symbols(directory) | exported | set(verdicts)):
        verdict = verdicts.get(without_twin_suffix(symbol))
        if not verdict:
            yield f"{symbol} is not in entry_points.txt: read what it does, and judge it"
        elif IS_EXPORTED[verdict] != (symbol in exported):
            lacks_or_has = "lacks" if IS_EXPORTED[verdict] else "has"
            yield f"{symbol} is listed as {verdict}, but the interposer {lacks_or_has} it"


def version_faults(directory: Path) -> Iterator[str]:
    """cuGetProcAddress must not be answered with a wrapper that has an older signature."""
    rows = (HERE / "../../src/interposer/entries.h").read_text()
    wrapped: dict[str, set[int]] = {}
    for name, version in re.findall(r"(?:ONE|TWO)\(\w+, (cu\w+), (\d+)", rows):
        wrapped.setdefault(name, set()).add(int(version))
    typedefs = read_headers(directory, ["cudaTypedefs.h"])
    versions = set(re.findall(r"\*\s*PFN_(cu\w+?)_v(\d{4,})\)", typedefs))
    assert wrapped.keys() & dict(versions).keys(), "no versions were found"
    for name, version in sorted(versions):
        known = wrapped.get(name)
        if known and int(version) > min(known) and int(version) not in known:
            yield f"{name} changed in CUDA version {version}, and entries.h has no row for that"


def fetch_newest_headers(prefix: Path) -> Path:
    if not shutil.which("micromamba"):
        print("skipped: fetching the newest headers from conda-forge needs micromamba")
        sys.exit(SKIPPED)
    options = ["--quiet", "--yes", "--no-deps", "--override-channels", "--channel", "conda-forge"]
    subprocess.check_call(["micromamba", "create", *options, "--prefix", prefix, HEADER_PACKAGE])
    return next(prefix.glob("targets/*/include/cuda.h")).parent


def main() -> int:
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    library, source = sys.argv[1:]
    with tempfile.TemporaryDirectory() as scratch:
        is_fetched = source == "--newest"
        directory = fetch_newest_headers(Path(scratch, "toolkit")) if is_fetched else Path(source)
        faults = [*symbol_faults(library, directory), *version_faults(directory)]
        print(f"compared {len(declared_symbols(directory))} entry points", *faults, sep="\n")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
