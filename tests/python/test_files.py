import gc
import textwrap
from pathlib import Path
from typing import Any

import numpy as np
import pytest

import ferry
from programs import run_python

VALUES = np.arange(1_200_000, dtype=np.float32).reshape(1000, 1200)


def saved(directory: Path, values: Any = VALUES) -> Path:
    path = directory / "données.npy"
    np.save(path, values)
    return path


@pytest.mark.parametrize(
    "values",
    [
        VALUES,
        np.asfortranarray(VALUES),
        VALUES.astype(">i8"),
        np.array([(1, 2.5)], dtype=[("a", "u1"), ("b", "f8")]),
        np.array(7),
        np.zeros((0, 3)),
    ],
)
def test_an_array_reads_as_it_was_saved(tmp_path: Path, values: Any) -> None:
    managed = ferry.open_npy(saved(tmp_path, values))
    assert (managed.shape, managed.dtype) == (values.shape, values.dtype)
    assert np.array_equal(managed.numpy(), values)
    assert np.array_equal(np.asarray(managed), values)


def test_only_what_is_used_is_read(tmp_path: Path) -> None:
    before = ferry.stats().bytes_from_file
    managed = ferry.open_npy(saved(tmp_path))
    assert ferry.stats().bytes_from_file == before
    assert managed.numpy()[0, 5] == 5
    assert 0 < ferry.stats().bytes_from_file - before < VALUES.nbytes


def test_read_only_views_refuse_writes(tmp_path: Path) -> None:
    with pytest.raises(ValueError, match="read-only"):
        ferry.open_npy(saved(tmp_path)).numpy()[0, 0] = 1


def test_only_shared_writes_reach_the_file(tmp_path: Path) -> None:
    path = saved(tmp_path)
    private, shared = ferry.open_npy(path, "c"), ferry.open_npy(path, "r+")
    private.numpy()[0] = -1
    shared.numpy()[-1] = -2
    ferry.flush(private)
    ferry.flush(shared)
    stored = np.load(path)
    assert np.array_equal(stored[:-1], VALUES[:-1])
    assert (stored[-1] == -2).all()


def test_a_view_keeps_the_file_mapped(tmp_path: Path) -> None:
    view = ferry.open_npy(saved(tmp_path)).numpy()
    gc.collect()
    assert view[-1, -1] == VALUES[-1, -1]


def test_other_files_are_refused_by_name(tmp_path: Path) -> None:
    path = saved(tmp_path)
    with pytest.raises(ValueError, match="expected 'r'"):
        ferry.open_npy(path, "w")  # type: ignore[arg-type]
    for contents in (path.read_bytes()[:-4], b"1,2,3\n4,5,6\n", b""):
        path.write_bytes(contents)
        with pytest.raises(ValueError, match=r"données\.npy"):
            ferry.open_npy(path)
    with pytest.raises(ValueError, match="objects"):
        ferry.open_npy(saved(tmp_path, np.array([{}], dtype=object)))
    with pytest.raises(FileNotFoundError):
        ferry.open_npy(tmp_path / "missing.npy")


@pytest.mark.parametrize("mode", ["r", "c", "r+"])
@pytest.mark.parametrize("shape", [(0,), (3, 0)])
def test_an_empty_array_works_in_every_call(tmp_path: Path, mode: Any, shape: Any) -> None:
    managed = ferry.open_npy(saved(tmp_path, np.zeros(shape)), mode)
    for data in (managed, managed.numpy()):
        ferry.prefetch(data)
        ferry.advise(data, ferry.Advice.SET_READ_MOSTLY)
        ferry.set_label(data, "empty")
        ferry.attach(data, ferry.Attachment.HOST)
        ferry.discard(data)
        ferry.flush(data)
        with ferry.hold(data):
            assert ferry.query(data).device_bytes == 0


def test_two_mappings_fill_alternate_columns(tmp_path: Path) -> None:
    path = saved(tmp_path, np.zeros((300, 1000), np.int32))
    even, odd = ferry.open_npy(path, "r+"), ferry.open_npy(path, "r+")
    even.numpy()[:, 0::2] = 1
    odd.numpy()[:, 1::2] = 2
    ferry.flush(even)
    ferry.flush(odd)
    assert (np.load(path).reshape(-1, 2) == (1, 2)).all()


WORKER = """
    import multiprocessing, sys, threading
    import ferry

    PATH = {path!r}
    if __name__ == "__mp_main__":
        early = ferry.open_npy(PATH, "r+").numpy()

    def write_last():
        threading.main_thread().join()
        kept[2] = 3

    def work():
        global kept
        kept = ferry.open_npy(PATH, "r+").numpy()
        kept[0] = 1
        globals().get("early", kept)[1] = 2
        threading.Thread(target=write_last).start()
        sys.exit(5)

    if __name__ == "__main__":
        worker = multiprocessing.get_context({method!r}).Process(target=work)
        worker.start()
        worker.join()
        print(worker.exitcode)
"""


@pytest.mark.parametrize("method", ["fork", "forkserver", "spawn"])
def test_a_worker_writes_back_at_its_end(tmp_path: Path, method: str) -> None:
    path = saved(tmp_path, np.zeros(4, np.int32))
    script = tmp_path / "worker.py"
    script.write_text(textwrap.dedent(WORKER.format(path=str(path), method=method)))
    source = f"import os, sys; os.execl(sys.executable, sys.executable, {str(script)!r})"
    assert run_python(source) == "5"
    assert np.load(path).tolist() == [1, 2, 3, 0]


def test_a_worker_names_the_file_that_it_cannot_write(tmp_path: Path) -> None:
    path = saved(tmp_path)
    output = run_python(f"""
        import multiprocessing, os
        def work():
            global kept
            os.dup2(1, 2)
            kept = ferry.open_npy({str(path)!r}, "r+")
            kept.numpy()[0] = -1
            os.truncate({str(path)!r}, 0)
        multiprocessing.get_context("fork").Process(target=work).start()
    """)
    assert f"writes to {path} are lost" in output


def test_a_forked_child_reads_and_drops_a_read_only_array(tmp_path: Path) -> None:
    output = run_python(f"""
        import gc, os
        managed = ferry.open_npy({str(saved(tmp_path))!r})
        if os.fork() == 0:
            last = managed.numpy()[-1, -1]
            del managed
            gc.collect()
            os._exit(int(last) % 100)
        print(os.waitstatus_to_exitcode(os.wait()[1]), int(managed.numpy()[-1, -1]))
    """)
    assert output == "99 1199999"
