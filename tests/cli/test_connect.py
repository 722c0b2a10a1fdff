"""The commands over Spark Connect, where the driver can neither see nor rename a file."""

import io
import json
import socket
import subprocess
import sys
from contextlib import nullcontext, redirect_stderr, redirect_stdout

import pandas as pd
import pytest

from sparkgb.cli import main
from tests.application import Application
from tests.engines.locked_down import refusing

pytestmark = pytest.mark.cluster


@pytest.fixture
def dead_address():
    with socket.socket() as link:
        link.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{link.getsockname()[1]}"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("server") / "my [files]"
    folder.mkdir()
    rows = pd.DataFrame({"x": [0.5, 1.5] * 10, "day": ["mon", "tue"] * 10, "label": ["no", "yes"] * 10})
    rows.to_csv(folder.parent / "data.csv", index=False)
    rows.to_parquet(folder.parent / "data.parquet")
    return folder


@pytest.fixture(scope="module")
def app(folder):
    settings = {
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.sql.warehouse.dir": str(folder.parent / "tables"),
    }
    with Application({"remote": "local[2]", **settings}) as started:
        yield started


@pytest.fixture(scope="module")
def sparkgb(app, folder):
    """As the usual fixture, but ^name is an input."""

    def run(line, status=0, is_locked=False):
        words = [word.replace("@", f"{folder}/").replace("^", f"{folder.parent}/") for word in line.split()]

        @app.run
        def result(spark):
            with (
                refusing(spark) if is_locked else nullcontext(),
                redirect_stdout(io.StringIO()) as printed,
                redirect_stderr(io.StringIO()) as log,
            ):
                return main(words), printed.getvalue(), log.getvalue()

        assert result[0] == status, result[2]
        return result[2 if status else 1]

    run("train --data ^data.csv --task classification --model @model --set maxIter=2")
    return run


def metrics_in(folder):
    (part,) = (folder / "metrics.json").glob("part-*")
    return json.loads(part.read_text())


def test_train_evaluate_and_calibrate(sparkgb, folder):
    trained = metrics_in(folder / "model")["training"]
    assert json.loads(sparkgb("evaluate --data ^data.parquet --model @model")) == pytest.approx(trained)
    command = "train --data ^data.parquet --task classification --set maxIter=0 --model"
    assert "--overwrite" in sparkgb(f"{command} @model", status=1)
    assert "never replaced" in sparkgb(f"{command} ^data.csv --overwrite", status=1)
    sparkgb(f"{command} @other", is_locked=True)
    assert "does not delete" in sparkgb(f"{command} @other --overwrite", status=1, is_locked=True)
    sparkgb("calibrate --data ^data.parquet --model @model --output @other --overwrite")
    assert metrics_in(folder / "other")["afterCalibration"]["logLoss"] < trained["logLoss"]
    assert sorted(path.name for path in folder.glob("other/[!_]*")) == [
        "metadata",
        "metrics.json",
        "stages",
    ]


def test_a_folder_of_scores(sparkgb, folder):
    command = "score --data ^data.parquet --model @model --keep x --output"
    sparkgb(f"{command} @scores --partition-by day")
    assert "--overwrite" in sparkgb(f"{command} @scores", status=1)
    assert "overlaps" in sparkgb(f"{command} @scores/../model/inside", status=1)
    assert "only folders" in sparkgb(f"{command} @scores.csv", status=2)
    assert "does not delete" in sparkgb(f"{command} @scores --overwrite", status=1, is_locked=True)
    (folder / "scores" / "_notes").write_text("mine")
    sparkgb(f"{command} @scores --overwrite --output-format csv")
    (part,) = (folder / "scores").glob("**/*.csv")
    assert pd.read_csv(part).predictedLabel.tolist() == ["no", "yes"] * 10
    assert not list(folder.glob("scores/**/*.parquet")) and (folder / "scores" / "_notes").exists()
    (folder / "scores" / "mine.csv").write_text("mine")
    assert "never replaced" in sparkgb(f"{command} @scores --overwrite", status=1)


def test_a_table_from_a_view_and_a_pipeline(sparkgb, app, folder):
    @app.run
    def _(spark):
        from pyspark.ml import Pipeline
        from pyspark.ml.feature import StringIndexer

        from sparkgb import GBTClassifier

        rows = spark.sql("SELECT string(id % 2) AS day, id % 2 AS label FROM range(20)")
        rows.createOrReplaceTempView("days")
        stages = [StringIndexer(inputCol="day", outputCol="x"), GBTClassifier(featuresCols=["x"], maxIter=2)]
        Pipeline(stages=stages).fit(rows).save(str(folder.parent / "pipeline"))

    for _ in range(2):
        sparkgb("score --data days --model ^pipeline --output-table scores --overwrite")
    assert app.run(lambda spark: spark.table("scores").where("prediction = label").count()) == 20


def test_a_server_that_does_not_answer_is_named(dead_address):
    code = "from sparkgb.cli import main, session; session.SECONDS_TO_CONNECT = 0.2; main()"
    command = f"evaluate --data d --model m --remote sc://{dead_address}".split()
    done = subprocess.run([sys.executable, "-c", code, *command], capture_output=True, text=True)
    assert done.stderr == f"sparkgb: error: no Spark Connect server answers at {dead_address}\n"
