"""A Spark application in a process of its own, since a process can hold only one."""

import multiprocessing
import traceback
from contextlib import suppress

import psutil
import pytest
from pyspark import cloudpickle

QUIET = {
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.sql.shuffle.partitions": "2",
}


class Application:
    def __init__(self, settings):
        spawn = multiprocessing.get_context("spawn")
        self._pipe, other_end = spawn.Pipe()
        self._process = spawn.Process(target=_serve, args=(QUIET | settings, other_end))
        self._process.start()
        other_end.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._pipe.close()
        self._process.join(20)
        self.kill()

    def run(self, scenario):
        """Call scenario(spark) there. It can serve as a decorator."""
        self.begin(scenario)
        if not self._pipe.poll(300):
            self.kill()
            pytest.fail("the scenario hangs")
        failure, result = self._pipe.recv()
        if failure:
            pytest.fail(failure, pytrace=False)
        return result

    def begin(self, scenario):
        self._pipe.send_bytes(cloudpickle.dumps(scenario))

    def kill(self):
        if self._process.is_alive():
            own = psutil.Process(self._process.pid)
            for process in [own, *own.children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    process.kill()


def _serve(settings, pipe):
    from pyspark.sql import SparkSession

    builder = SparkSession.builder
    for key, value in settings.items():
        builder = builder.remote(value) if key == "remote" else builder.config(key, value)
    spark = builder.getOrCreate()
    if "remote" not in settings:
        spark.sparkContext.setLogLevel("OFF")
    with suppress(EOFError):
        while True:
            scenario = cloudpickle.loads(pipe.recv_bytes())
            try:
                pipe.send((None, scenario(spark)))
            except BaseException:
                pipe.send((traceback.format_exc()[-6000:], None))
    spark.stop()
