"""Processes that have no Spark."""

import os
import signal
import socket
import subprocess
import sysconfig
import time
from contextlib import contextmanager, suppress


def without_spark(folder):
    """The environment of a process that has neither Java nor pyspark."""
    (folder / "pyspark.py").write_text("raise ModuleNotFoundError('no pyspark here', name='pyspark')")
    path = os.pathsep.join([str(folder), os.environ["PYTHONPATH"]])
    for program in ("bash", "sh"):
        (folder / program).symlink_to(f"/bin/{program}")
    return os.environ | {
        "PYTHONPATH": path,
        "PATH": f"{sysconfig.get_path('scripts')}:{folder}",
        "JAVA_HOME": "/nowhere",
    }


@contextmanager
def serving(command, folder):
    """Runs a shell command with a free port of loopback in place of 5001, and gives that port."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = str(probe.getsockname()[1])
    command, environment = command.replace("5001", port), without_spark(folder)
    server = subprocess.Popen(command, shell=True, cwd=folder, env=environment, start_new_session=True)
    try:
        for _ in range(600):
            with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                break
            assert server.poll() is None
            time.sleep(0.2)
        yield port
    finally:
        os.killpg(server.pid, signal.SIGKILL)
        server.wait()
