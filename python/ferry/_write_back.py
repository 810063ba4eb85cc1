"""Writing shared mappings back when a multiprocessing worker ends.

The library does that in `exit`, but a forked worker leaves by `os._exit`.
"""

import contextlib
import multiprocessing
import multiprocessing.util
import os
import sys
import threading
import weakref

from . import _runtime
from ._array import ManagedArray
from ._errors import FerryError
from ._library import last_error, library

# After the finalizers of queues and pools, whose threads may still write.
_LAST = -1000

_paths: weakref.WeakKeyDictionary[ManagedArray, str] = weakref.WeakKeyDictionary()


def at_end_of_worker(array: ManagedArray, path: str) -> None:
    _paths[array] = path


def _flush_all() -> None:
    arrays = list(_paths.items())
    if arrays:
        # What a failed kernel did write still belongs in the file.
        with contextlib.suppress(FerryError):
            _runtime.sync()
    for array, path in arrays:
        if status := library().ferry_flush(array.address, array.nbytes):
            cause = last_error(-status).strerror
            print(f"ferry: writes to {path} are lost: {cause}", file=sys.stderr)


def _awaited_threads() -> list[threading.Thread]:
    ours = threading.current_thread(), threading.main_thread()
    return [thread for thread in threading.enumerate() if not thread.daemon and thread not in ours]


def _flush_after_threads() -> None:
    while threads := _awaited_threads():
        threads[0].join()
    _flush_all()


def _finish() -> None:
    if multiprocessing.parent_process() is None or not _paths:
        return
    _flush_all()
    # Some versions of Python run finalizers before they wait for the worker's threads.
    if _awaited_threads():
        with contextlib.suppress(RuntimeError):
            threading.Thread(target=_flush_after_threads, daemon=False).start()


def _arm(_: object = None) -> None:
    multiprocessing.util.Finalize(None, _finish, exitpriority=_LAST)


_arm()
# A new worker forgets all finalizers, even those from its import of the main module.
multiprocessing.util.register_after_fork(_finish, _arm)
# The parent's mappings are the parent's to write back.
os.register_at_fork(after_in_child=_paths.clear)
