#!/usr/bin/env python3
"""test_report.py FERRY TRACE: `ferry report` and its export, as a user meets them."""

# The standard library is all that a meson test can count on.
# ruff: noqa: PT009

import json
import os
import struct
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from typing import Any

FERRY, TRACE = (os.path.abspath(argument) for argument in sys.argv[1:])
# In a cross build, meson names the emulator.
REPORT = [*os.environ.get("MESON_EXE_WRAPPER", "").split(), FERRY, "report"]
HOSTILE = b'</script>"\\ \x1b[2J\n\xff\xc2\x9b' + "重😀".encode()
CLEANED = '</script>"\\ ?[2J???重😀'
ALLOCATE, LABEL, LAUNCH, MISS, EVICT, RELEASE, END = 2, 4, 6, 10, 15, 21, 255
FOR_EVICTION, FOR_HOST = 6, 7


def record(kind: int, block: int = 0, count: int = 0, text: bytes = b"", cause: int = 0) -> bytes:
    """Written from docs/trace.md, so that the page is tested too."""
    fixed = struct.pack("<QBBHIIIQ", 1500, kind, cause, 0x8000 if text else 0, block, count, 1, 0)
    counted = struct.pack("<H", len(text)) + text if text else b""
    return fixed + counted + bytes(-len(counted) % 8)


def trace_of(*records: bytes, blocks: int = 100) -> bytes:
    header = struct.pack(
        "<8s6IQ16s112s", b"\x89Ferry\r\n", 1, 168, 65536, blocks, 8, 1, 0, b"", HOSTILE
    )
    return header + b"".join(records) + record(END)


class Report(unittest.TestCase):
    def report(self, *arguments: str, status: int = 0, piped: bytes = b"") -> str:
        done = subprocess.run(
            [*REPORT, *arguments], input=piped, capture_output=True, timeout=60, check=False
        )
        output = (done.stdout + done.stderr).decode()
        self.assertEqual(done.returncode, status, output)
        self.assertTrue(output.replace("\n", "").isprintable(), repr(output))
        return output

    def export(self, trace: str, piped: bytes = b"") -> list[dict[str, Any]]:
        self.report(trace, "--perfetto", "out.json", piped=piped)
        events: list[dict[str, Any]] = json.loads(Path("out.json").read_bytes())["traceEvents"]
        return events

    def test_a_vast_allocation_is_reported(self) -> None:
        last = 2**29 - 1
        vast = trace_of(record(ALLOCATE, 0, last + 1), record(MISS, last), blocks=last + 1)
        self.assertRegex(self.report("-", piped=vast), r"32 TiB( +0){3} +1 .* allocation 1")

    def test_totals_of_the_version_1_trace(self) -> None:
        rows = [" ".join(line.split()) for line in self.report(TRACE).splitlines()]
        self.assertIn("Moved 1.312 MiB to the device, 832 KiB to the host", rows)
        self.assertIn("768 KiB 17 1.312 MiB 832 KiB 19 13 0 weights", rows)
        self.assertIn("1 27.15 ms 704 KiB 320 KiB 11 5 0 update_by_span", rows)
        self.assertEqual(rows[-1], "No findings.")

    def test_export_of_the_version_1_trace(self) -> None:
        events = self.export(TRACE)
        launches = [event["name"] for event in events if event["ph"] == "X"]
        self.assertEqual(launches, ["update_by_span", "sum_by_span"])
        counters = {event["name"]: event["args"]["bytes"] for event in events if event["ph"] == "C"}
        self.assertEqual(counters["to the device"], 21 * 65536)
        self.assertEqual(counters["to the host"], 13 * 65536)

        under_way = {}
        causes = set()
        for event in events:
            if event["ph"] == "b":
                under_way[event["name"], event["id2"]["local"]] = event["ts"]
                causes.add((event["args"]["allocation"], event["args"]["cause"]))
            elif event["ph"] == "e":
                self.assertLess(under_way.pop((event["name"], event["id2"]["local"])), event["ts"])
        self.assertEqual(under_way, {})
        self.assertLessEqual({("weights", "fault"), ("weights", "eviction")}, causes)

    def test_an_eviction_that_was_given_up_is_not_counted(self) -> None:
        trace = trace_of(
            record(ALLOCATE, count=2),
            *(record(EVICT, block) for block in (0, 1, 0, 1)),
            record(RELEASE, 1, cause=FOR_EVICTION),
            record(RELEASE, 0, cause=FOR_HOST),
        )
        self.assertRegex(self.report("-", piped=trace), r"128 KiB( +0){4} +1 +0  allocation 1")
        evictions = [event for event in self.export("-", trace) if event["name"] == "evict"]
        self.assertEqual([event["args"]["block"] for event in evictions], [1])

    def test_labels_and_file_names_stay_text(self) -> None:
        name = os.fsdecode(HOSTILE.replace(b"/", b""))
        Path(name).write_bytes(
            trace_of(
                record(ALLOCATE, count=1),
                record(LABEL, text=HOSTILE),
                record(LAUNCH, text=HOSTILE),
                record(MISS),
            )
        )
        self.assertEqual(self.report(name).count(CLEANED), 3)
        events = {event["ph"]: event for event in self.export(name)}
        self.assertEqual((events["X"]["name"], events["X"]["ts"]), (CLEANED, 1.5))
        self.assertEqual(events["i"]["args"]["allocation"], CLEANED)
        self.assertNotIn(b"<", Path("out.json").read_bytes())
        self.assertIn("No such file", self.report(name + "x", status=1))
        self.assertIn("unknown option", self.report("--" + name, status=2))

    def test_a_cut_trace_opens_from_a_pipe_and_says_so(self) -> None:
        cut = Path(TRACE).read_bytes()[:3000]
        self.assertIn("cut short", self.report("-", piped=cut))
        self.assertIn("cut short", self.export("-", piped=cut)[-1]["name"])

    def test_long_lists_are_shortened(self) -> None:
        many = trace_of(*(record(ALLOCATE, block, 1) for block in range(25)))
        self.assertIn("and 15 more", self.report("-", piped=many))
        self.assertIn("allocation 25", self.report("--all", "-", piped=many))
        self.assertIn("FERRY_TRACE_USAGE=on", self.report("-", piped=many))

    def test_bad_input_is_named_and_spoils_no_file(self) -> None:
        self.assertIn("no trace", self.report(status=2))
        self.assertIn("one trace", self.report(TRACE, TRACE, status=2))
        self.assertIn("needs a value", self.report(TRACE, "--perfetto", status=2))
        self.assertIn("cannot create", self.report(TRACE, "--perfetto", "no/out.json", status=1))

        Path("own").write_bytes(trace_of())
        self.assertIn("would overwrite", self.report("own", "--perfetto", "./own", status=1))
        self.assertIn("not a Ferry trace", self.report(FERRY, "--perfetto", "own", status=1))
        self.assertIn("the trace own", self.report("--perfetto", "own", TRACE, status=1))
        self.assertEqual(Path("own").read_bytes(), trace_of())

        damaged = trace_of(record(MISS, block=100))
        self.assertIn("damaged", self.report("-", "--perfetto", "half", piped=damaged, status=1))
        self.assertFalse(Path("half").exists())

    def test_half_an_export_is_not_left_behind_a_link(self) -> None:
        damaged = trace_of(record(MISS, block=100))
        Path("target").touch()
        os.symlink("target", "symlink")
        os.link("target", "hard-link")
        for link in "symlink", "hard-link":
            Path("target").write_text("old")
            self.report("-", "--perfetto", link, piped=damaged, status=1)
            self.assertEqual(Path("target").read_bytes(), b"")
        self.assertTrue(Path("symlink").is_symlink())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        unittest.main(argv=sys.argv[:1])
