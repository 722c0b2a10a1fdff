"""`sparkgb score` and `evaluate` read a file as training did, and `score` changes and destroys nothing."""

import csv
import json
import shutil
from datetime import UTC, datetime

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sparkgb.cli import main

# The label is 100 where x is missing, plus 10 where x is large, plus 1 for the code 3.
ROWS = [(x, code) for x in (None, 1.125, 1250.5) for code in (3, 4)]
LABELS = [(100 if x is None else 10 * (x > 1000)) + (code == 3) for x, code in ROWS]
GERMAN = {None: "-999", 1.125: "1,125", 1250.5: "1.250,5"}


@pytest.fixture(scope="module")
def trained(spark, tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    rows = "".join(f"{GERMAN[x]};{code},0;{y}\n" for (x, code), y in zip(ROWS, LABELS, strict=True))
    (folder / "german.csv").write_text("x;code;y\n" + rows.replace(",0;", ".0;") * 20)
    options = "--missing -999 --decimal , --thousands . --text code --set maxIter=3 stepSize=1 regLambda=0"
    command = f"train --data {folder}/german.csv --label y --task regression --model {folder}/model {options}"
    assert main(command.split()) == 0
    return folder


@pytest.fixture(autouse=True)
def model(trained, tmp_path):
    shutil.copytree(trained, tmp_path, dirs_exist_ok=True)


def rows_in(path):
    with open(path, newline="") as file:
        return list(csv.reader(file))


def clean():
    return pd.DataFrame(ROWS, columns=["x", "code"]).assign(y=LABELS)


@pytest.mark.floor
@pytest.mark.parametrize("name", ["german.csv", "clean.csv", "gaps.parquet"])
def test_the_model_remembers_how_its_file_was_read(sparkgb, tmp_path, name):
    clean().rename(columns=str.upper).to_csv(tmp_path / "clean.csv")
    clean().fillna(-999).to_parquet(tmp_path / "gaps.parquet")
    assert json.loads(sparkgb(f"evaluate --data @{name} --model @model"))["rmse"] < 0.05


def test_a_point_that_could_be_either_mark_is_not_guessed(sparkgb, tmp_path):
    (tmp_path / "new.csv").write_text("x,code,y\n1.125,4,0\n")
    command = "evaluate --data @new.csv --model @model"
    assert "column 'x'" in (error := sparkgb(command, status=1)) and "--decimal ." in error
    assert json.loads(sparkgb(f"{command} --decimal ."))["rmse"] < 0.05


def test_a_continued_model_reads_and_remembers_as_the_first(sparkgb):
    options = "--label y --task regression --set initialModel=@model maxIter=1"
    sparkgb(f"train --data @german.csv --model @more {options}")
    assert json.loads(sparkgb("evaluate --data @german.csv --model @more"))["rmse"] < 0.05


def test_a_feature_with_only_unseen_values_stops_the_command(sparkgb, tmp_path):
    clean().assign(code="three").to_csv(tmp_path / "new.csv")
    command = "evaluate --data @new.csv --model @model"
    assert "no value of column 'code'" in sparkgb(command, status=1)
    assert json.loads(sparkgb(f"{command} --allow-unseen code"))["rows"] == 6


@pytest.mark.floor
def test_csv_comes_out_as_it_went_in_file_by_file(sparkgb, tmp_path):
    (tmp_path / "in").mkdir()
    files = {
        "a": ["0,3.10,3,007", "1,NA,4.0,"],
        "b": [f"{n},1e3,4,1.50" for n in range(2, 40)],
        "c": ["40,-999,3,x"],
    }
    for name, lines in files.items():
        (tmp_path / "in" / f"{name}.csv").write_text("\n".join([",x,code,note", *lines]))
    sparkgb("score --data @in --model @model --output @scores.csv")
    header, *rows = rows_in(tmp_path / "scores.csv")
    assert header == ["", "x", "code", "note", "prediction"]
    assert [",".join(row[:-1]) for row in rows] == [line for lines in files.values() for line in lines]
    assert round(float(rows[-1][-1])) == 101


@pytest.mark.floor
def test_parquet_keeps_its_types_and_times(sparkgb, tmp_path):
    moment = datetime(2024, 1, 2, 3, 4, 5, 678901)
    table = pa.table({"x": [-999], "code": [3], "utc": [moment.replace(tzinfo=UTC)], "local": [moment]})
    pq.write_table(table, tmp_path / "in.parquet")
    sparkgb("score --data @in.parquet --model @model --output @scores.csv")
    assert rows_in(tmp_path / "scores.csv")[1][:4] == [
        "-999",
        "3",
        f"{moment.isoformat()}Z",
        moment.isoformat(),
    ]
    sparkgb("score --data @in.parquet --model @model --output @scores")
    assert pq.read_table(tmp_path / "scores", columns=["x", "code"]).to_pylist() == [{"x": -999, "code": 3}]


def test_overwrite_replaces_only_scores_and_only_with_scores(sparkgb, spark, tmp_path):
    clean().to_parquet(tmp_path / "in.parquet")
    spark.range(3).write.parquet(str(tmp_path / "raw"))
    command = "score --data @in.parquet --model @model --overwrite --output"
    for name in ("raw", "german.csv"):
        assert "never replaced" in sparkgb(f"{command} @{name}", status=1)
    assert pq.read_table(tmp_path / "raw").num_rows == 3

    for name in ("scores", "scores.csv.gz") * 2:
        sparkgb(f"{command} @{name}")
    spark.read.parquet(str(tmp_path / "scores")).write.mode("append").parquet(str(tmp_path / "scores"))
    assert "never replaced" in sparkgb(f"{command} @scores", status=1)

    clean()[:0].to_parquet(tmp_path / "in.parquet")
    assert "has no rows" in sparkgb(f"{command} @scores.csv.gz", status=1)
    assert len(pd.read_csv(tmp_path / "scores.csv.gz")) == 6
