"""A Spark Connect session that refuses what serverless platforms refuse.

Run as Spark's Python daemon, this module is the sandbox: the kernel refuses its workers any socket of their
own, and one that grows past 1 GiB dies with the platform's error. Open-source Spark's server cannot be told
to refuse anything, so `refusing` does that in the client.
"""

import ctypes
import errno
import os
import platform
import struct
import sys
import threading
import time
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from unittest import mock

SETTINGS = {
    "spark.connect.grpc.binding.address": "127.0.0.1",
    "spark.python.daemon.module": "tests.engines.locked_down",
}
MOST_BYTES = 2**30

_BIND_LISTEN_CONNECT = {"x86_64": (49, 50, 42), "aarch64": (200, 201, 203)}
IS_POSSIBLE = platform.system() == "Linux" and platform.machine() in _BIND_LISTEN_CONNECT


@contextmanager
def refusing(spark, but=()):
    from pyspark.errors.exceptions.connect import AnalysisException

    from sparkgb.engines.spark import files

    def refuse(message):
        return mock.Mock(side_effect=AnalysisException(message))

    def no_barrier(original):
        def checked(self, function, schema, barrier=False, *rest, **more):
            if barrier:
                raise AnalysisException("[NOT_SUPPORTED_WITH_SERVERLESS] barrier execution")
            return original(self, function, schema, barrier, *rest, **more)

        return checked

    def only_for_pyspark(original):
        def checked(*arguments):
            if not sys._getframe(1).f_globals["__name__"].startswith("pyspark"):  # it reads some to collect
                raise AnalysisException("[CONFIG_NOT_AVAILABLE]")
            return original(*arguments)

        return checked

    frames, settings = type(spark.range(1)), type(spark.conf)
    with ExitStack() as stack:
        for name in {"persist", "cache", "localCheckpoint", "checkpoint"}.difference(but):
            stack.enter_context(
                mock.patch.object(frames, name, refuse(f"[NOT_SUPPORTED_WITH_SERVERLESS] {name}"))
            )
        for name in ("mapInArrow", "mapInPandas"):
            stack.enter_context(mock.patch.object(frames, name, no_barrier(getattr(frames, name))))
        for name in ("get", "set", "unset"):
            stack.enter_context(mock.patch.object(settings, name, only_for_pyspark(getattr(settings, name))))
        stack.enter_context(mock.patch.object(files, "remove", refuse("AccessDeniedException")))
        yield


def _refuse_sockets():
    """A seccomp filter: load the call's number, and fail with EPERM if it is one of ours."""
    calls = _BIND_LISTEN_CONNECT[platform.machine()]
    load, jump_if_equal, finish, allow, fail = 0x20, 0x15, 0x06, 0x7FFF0000, 0x50000 | errno.EPERM
    tests = [(jump_if_equal, len(calls) - place, 0, call) for place, call in enumerate(calls)]
    steps = [(load, 0, 0, 0), *tests, (finish, 0, 0, allow), (finish, 0, 0, fail)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    program = ctypes.create_string_buffer(struct.pack("HP", len(steps), ctypes.addressof(code)))
    prctl, word = ctypes.CDLL(None).prctl, ctypes.c_ulong
    no_new_privileges, set_seccomp, as_filter = 38, 22, 2
    assert prctl(no_new_privileges, word(1), word(0), word(0), word(0)) == 0
    assert prctl(set_seccomp, word(as_filter), program, word(0), word(0)) == 0


def _watch_memory(link):
    while int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") <= MOST_BYTES:
        time.sleep(0.05)
    message, python_exception = b"[UDF_PYSPARK_ERROR.OOM] the sandbox is out of memory", -2
    link.sendall(struct.pack("!ii", python_exception, len(message)) + message)
    os._exit(1)


@cache
def _enter_sandbox(link):
    _refuse_sockets()
    threading.Thread(target=_watch_memory, args=(link,), daemon=True).start()


if __name__ == "__main__":
    from pyspark import daemon

    def sandboxed(link, *arguments, work=daemon.worker):
        _enter_sandbox(link)
        return work(link, *arguments)

    daemon.worker = sandboxed
    daemon.manager()
