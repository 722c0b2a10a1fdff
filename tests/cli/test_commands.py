import csv
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from pyspark.ml import PipelineModel

from tests.data import messy, train

CONF = Path(__file__).parents[2] / "conf"


def booster_in(folder):
    return PipelineModel.load(str(folder)).stages[0].booster


@pytest.mark.floor
def test_train_score_and_evaluate_parquet(sparkgb, tmp_path):
    table = messy(classes=2)
    pq.write_table(table, tmp_path / "data.parquet")
    sparkgb(
        "train --data @data.parquet --label label --task classification --model @model "
        "--set maxIter=4 maxDepth=3"
    )
    booster = booster_in(tmp_path / "model")
    assert booster.to_json() == train(table, True, rounds=4, max_depth=3).to_json()
    report = json.loads((tmp_path / "model" / "metrics.json").read_text())
    assert report["training"]["logLoss"] == pytest.approx(report["objectiveHistory"][-1])
    assert json.loads(sparkgb("evaluate --data @data.parquet --model @model")) == pytest.approx(
        report["training"]
    )
    sparkgb("score --data @data.parquet --model @model --output @scores")
    assert (
        pq.read_table(tmp_path / "scores")["prediction"].to_pylist()
        == booster.predict(table).argmax(axis=1).tolist()
    )


def test_a_code_keeps_its_leading_zero_and_a_model_is_replaced_only_when_told(sparkgb, tmp_path):
    (tmp_path / "train.csv").write_text("zip,price\n" + "01234,1\n1234,5\nSW1,9\n" * 30)
    command = "train --data @train.csv --label price --task regression --model @model"
    sparkgb(command)
    before = booster_in(tmp_path / "model").to_json()
    assert "--overwrite" in sparkgb(command, status=1)
    (tmp_path / "new.csv").write_text("zip\n1234\n01234\n")
    sparkgb("score --data @new.csv --model @model --output @scores.csv")
    with open(tmp_path / "scores.csv") as file:
        assert [(row["zip"], round(float(row["prediction"]))) for row in csv.DictReader(file)] == [
            ("1234", 5),
            ("01234", 1),
        ]

    (tmp_path / "train.csv").write_text("zip,price\n1,1\n2,NA\n")
    assert "label column 'price' has 1 row(s)" in sparkgb(f"{command} --overwrite", status=1)
    assert booster_in(tmp_path / "model").to_json() == before
    assert not list(tmp_path.glob("model.*"))


def test_libsvm_files_of_other_widths(sparkgb, tmp_path):
    (tmp_path / "train.libsvm").write_text("-1 1:1 3:1\n+1 2:1\n" * 20)
    (tmp_path / "narrow.libsvm").write_text("-1 1:1\n+1 2:1\n")
    sparkgb("train --data @train.libsvm --task classification --model @model --set maxIter=3")
    assert json.loads(sparkgb("evaluate --data @narrow.libsvm --model @model"))["accuracy"] == 1


def test_a_table_with_friedmans_settings(sparkgb, spark, tmp_path):
    spark.range(100).selectExpr("id % 10 AS x", "(id % 10) * 2.5 AS label").createOrReplaceTempView("points")
    sparkgb(f"train --config {CONF / 'friedman.toml'} --data points --model @model --set maxIter=2")
    model = PipelineModel.load(str(tmp_path / "model")).stages[0]
    assert model.summary.engine == "dataframe" and model.booster.start == (11.25,)
    np.testing.assert_allclose(model.treeWeights, 1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (f"--config {CONF / 'example.toml'} --data @nothing.csv", "there is no file, folder or table"),
        ("--task regression --data @nothing.csv --set maxDeph=3", "did you mean 'maxDepth'"),
    ],
)
def test_an_error_is_one_line(sparkgb, options, message):
    assert message in sparkgb(f"train --model @model {options}", status=1)


@pytest.mark.cluster
def test_times_without_a_zone_are_read_in_the_zone_of_training(tmp_path):
    hours = range(24)
    (tmp_path / "data.csv").write_text(
        "time,label\n" + "".join(f"2024-07-01 {h:02}:00:00,{h // 12}\n" for h in hours)
    )
    for line in (
        "train --task classification --conf spark.sql.session.timeZone=Asia/Tokyo --set maxIter=3",
        "evaluate",
    ):
        command = [sys.executable, "-m", "sparkgb", *line.split(), "--data", "data.csv", "--model", "model"]
        printed = subprocess.check_output(command, cwd=tmp_path, text=True)
    assert json.loads(printed)["accuracy"] == 1
