"""What a Python worker knows of its task and its executor."""

import gc
import os
import socket
import sys
import tempfile
import time
import traceback
from contextlib import suppress
from typing import Any

_modules_when_frozen = 0


def context() -> Any:
    from pyspark import TaskContext

    return TaskContext.get()


def cpus() -> int:
    return context().cpus()


def is_repeated() -> bool:
    """Whether this is a retry or a speculative copy. Spark does not say which."""
    return context().attemptNumber() > 0


def wait_for_first_attempt(seconds: float) -> None:
    """A speculative copy that ended at once would win, and Spark would kill the attempt that works."""
    if is_repeated() and str(context().getLocalProperty("spark.speculation")).lower() == "true":
        time.sleep(seconds)


def own_host() -> str:
    """The address from which this executor reaches the driver. Connecting by UDP sends nothing."""
    driver = context().getLocalProperty("spark.driver.host") or socket.gethostname()
    found = socket.getaddrinfo(driver.strip("[]"), 9, type=socket.SOCK_DGRAM)
    family, *_, address = min(found, key=lambda entry: entry[0] != socket.AF_INET)
    with socket.socket(family, socket.SOCK_DGRAM) as route:
        route.connect(address)
        return route.getsockname()[0]


def scratch_folder(choice: int) -> str:
    """One of the executor's local folders, which Spark deletes with it. A sandbox has only its own."""
    folders = [one for one in os.environ.get("SPARK_LOCAL_DIRS", "").split(",") if os.access(one, os.W_OK)]
    return folders[choice % len(folders)] if folders else tempfile.gettempdir()


def hurry_the_link() -> None:
    """Spark's socket to its worker holds small writes back for an acknowledgement that comes 40 ms late."""
    for frame, _ in traceback.walk_stack(None):
        if frame.f_code.co_name == "worker" and isinstance(link := frame.f_locals.get("sock"), socket.socket):
            with suppress(OSError, AttributeError):  # a Unix socket needs neither, and only Linux has both
                link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                link.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
            return


def spare_the_collector() -> None:
    """Spark collects garbage after every task. Going through the imported libraries takes 40 ms each time."""
    global _modules_when_frozen
    if len(sys.modules) > _modules_when_frozen:
        _modules_when_frozen = len(sys.modules)
        gc.collect()
        gc.freeze()
