"""A PostgreSQL server of our own, which listens only on a socket in a temporary folder."""

import os
import shutil
import signal
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path


def programs():
    """The folder of the server's programs, or None."""
    found = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")), shutil.which("initdb")]
    return next((Path(path).resolve().parent for path in found if path), None)


@contextmanager
def server():
    """It yields a connection. All settings that bear on a query are PostgreSQL's defaults."""
    import psycopg

    with tempfile.TemporaryDirectory() as folder:
        options = {"cwd": folder, "stdout": subprocess.DEVNULL}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            shutil.chown(folder, "nobody")
            options["user"] = "nobody"
        create = ["--no-sync", "--auth=trust", "--username=tester", "--encoding=UTF8", "--locale=C", "data"]
        subprocess.run([programs() / "initdb", *create], check=True, **options)
        start = [programs() / "postgres", "-D", "data", "-F", "-h", "", "-k", folder]
        process = subprocess.Popen(start, stderr=subprocess.DEVNULL, **options)
        try:
            while True:
                try:
                    connection = psycopg.connect(
                        host=folder, user="tester", dbname="postgres", autocommit=True, prepare_threshold=None
                    )
                    break
                except psycopg.OperationalError:
                    if process.poll() is not None:
                        raise
                    time.sleep(0.05)
            with connection:
                yield connection
        finally:
            process.send_signal(signal.SIGQUIT)
            process.wait()
