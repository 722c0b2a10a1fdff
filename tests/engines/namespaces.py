"""Spark's standalone master with two workers, each in a network namespace of its own.

The executors then have different addresses and no shared loopback, so a wrong bind address shows. This script
must itself run in new network and process namespaces, which end all that it starts.
"""

import os
import subprocess
import tempfile
from functools import partial
from pathlib import Path
from unittest.mock import Mock

import pyspark
import pytest
from pyspark.sql import SparkSession

from sparkgb import EngineError
from sparkgb.engines.resident import live, team
from sparkgb.engines.resident.failures import Unreachable
from sparkgb.engines.spark import cluster
from tests.engines.faults import Faulty, assert_calm, estimator, frame_of, logged, teams_in, wait_until

SPARK_CLASS = str(Path(pyspark.__file__).parent / "bin" / "spark-class")
MASTER = "spark://10.77.0.1:7077"


def ip(words, inside=None):
    subprocess.run(
        [*(["nsenter", "-t", str(inside), "-n"] if inside else []), "ip", *words.split()], check=True
    )


def start_host(number, folder):
    holder = subprocess.Popen(["unshare", "--net", "sleep", "infinity"]).pid
    wait_until(lambda: os.readlink(f"/proc/{holder}/ns/net") != os.readlink("/proc/self/ns/net"))
    ip(f"link add outer{number} type veth peer name inner netns {holder}")
    ip(f"link set outer{number} master switch up")
    for words in (f"addr add 10.77.0.{number}/24 dev inner", "link set inner up", "link set lo up"):
        ip(words, inside=holder)
    worker = [
        "org.apache.spark.deploy.worker.Worker",
        "-c",
        "1",
        "-m",
        "1g",
        "-d",
        f"{folder}/{number}",
        MASTER,
    ]
    environment = os.environ | {
        "SPARK_LOCAL_IP": f"10.77.0.{number}",
        "SPARK_LOCAL_HOSTNAME": f"10.77.0.{number}",
    }
    subprocess.Popen(
        ["nsenter", "-t", str(holder), "-n", SPARK_CLASS, *worker], env=environment, stderr=subprocess.DEVNULL
    )
    return holder


def main(folder):
    os.environ["SPARK_LOCAL_HOSTNAME"] = "10.77.0.1"
    for words in (
        "link set lo up",
        "link add switch type bridge",
        "addr add 10.77.0.1/24 dev switch",
        "link set switch up",
    ):
        ip(words)
    subprocess.Popen(
        [SPARK_CLASS, "org.apache.spark.deploy.master.Master", "-h", "10.77.0.1"], stderr=subprocess.DEVNULL
    )
    hosts = [start_host(number, folder) for number in (2, 3)]
    spark = SparkSession.builder.master(MASTER).config("spark.ui.enabled", False).getOrCreate()
    wait_until(lambda: cluster.slots(spark) == 2)
    ports = {"portRange": "40000-40009", "networkTimeout": 5}

    assert_calm(estimator(engine="resident", **ports).fit(frame_of(spark)))
    with pytest.MonkeyPatch.context() as patch, logged() as lines:
        patch.setattr(live.LiveLaunches, "run", Mock(side_effect=Unreachable("the driver is hidden")))
        assert_calm(estimator(**ports).fit(frame_of(spark)))
    assert teams_in(lines) == [2] and not any("again" in line for line in lines), lines
    print("linked", flush=True)

    # From here on only our ports are cut, since Spark's own shuffle needs the link.
    block = partial(ip, "rule add to 10.77.0.3 ipproto tcp dport 40000-40009 blackhole", inside=hosts[0])
    with logged() as lines:
        model = estimator(Faulty(Path(folder, "calls"), block, (9,)), **ports).fit(frame_of(spark))
    assert_calm(model)
    assert any("was silent for 5 seconds" in line for line in lines), lines
    print("silent link", flush=True)

    assert teams_in(lines)[-1] == 1 and any("cannot reach worker" in line for line in lines), lines
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(team, "MOST_BYTES_IN_ONE_TASK", 0)
        with pytest.raises(EngineError, match="cannot reach each other.* too large for one task"):
            estimator(engine="resident", **ports).fit(frame_of(spark))
    print("blocked ports", flush=True)
    spark.stop()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        main(scratch)
