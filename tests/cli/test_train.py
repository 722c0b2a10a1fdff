"""`sparkgb train` on files as people and other programs save them."""

import json
import math
import re

import numpy as np
import pandas as pd
import pytest
from pyspark.ml import PipelineModel

from tests.data import purchases

REGRESS = "--label y --task regression --model @model --overwrite --set maxIter=2"
CLASSIFY = "--label y --task classification --model @model --overwrite --set maxIter=5"


@pytest.fixture
def report(tmp_path):
    return lambda: json.loads((tmp_path / "model" / "metrics.json").read_text())


def test_a_file_without_a_header(sparkgb, tmp_path, report):
    (tmp_path / "iris.csv").write_text("5.1,3.5,setosa\n6.3,2.5,virginica\n" * 20)
    command = f"train --data @iris.csv {CLASSIFY} --label _c2"
    assert "--no-header" in sparkgb(command, status=1)
    sparkgb(f"{command} --no-header")
    assert (report()["features"], report()["training"]["rows"]) == (["_c0", "_c1"], 40)
    assert json.loads(sparkgb("evaluate --data @iris.csv --model @model")) == report()["training"]


@pytest.mark.parametrize("name", ["twice.csv", "sorted.parquet"])
def test_row_numbers_are_not_features(sparkgb, tmp_path, report, name):
    frame = pd.DataFrame({"x": np.arange(30) % 7, "y": np.arange(30) % 4}).sort_values("y")
    if name.endswith("parquet"):
        frame.to_parquet(tmp_path / name)
    else:
        frame.to_csv(tmp_path / name)
        pd.read_csv(tmp_path / name).to_csv(tmp_path / name)
    sparkgb(f"train --data @{name} {REGRESS}")
    assert report()["features"] == ["x"]


@pytest.mark.parametrize("totals", ["Total,,", ",45,", "all,45,67.5"])
def test_a_row_of_totals_stops_the_command(sparkgb, tmp_path, totals):
    (tmp_path / "data.csv").write_text(
        "shop,x,y\n" + "".join(f"a,{x},{1.5 * x}\n" for x in range(10)) + totals
    )
    assert "row of totals" in sparkgb(f"train --data @data.csv {REGRESS}", status=1)


@pytest.mark.floor
def test_totals_are_left_out_or_kept_as_the_user_says(sparkgb, tmp_path, report):
    (tmp_path / "data.csv").write_text("id,y\n" + "".join(f"{x},{x}\n" for x in range(10)) + "Total,45\n")
    sparkgb(f"train --data @data.csv {REGRESS}", "--where", "id <> 'Total'")
    assert report()["training"]["rows"] == 10 and "categories" not in sparkgb.log
    (tmp_path / "data.csv").write_text("id,y\n1,1\n2,2\n3,3\n6,6\n")
    assert json.loads(sparkgb("evaluate --data @data.csv --model @model --keep-last-row"))["rows"] == 4


def test_rs_na_is_no_class_and_where_leaves_it_out(sparkgb, tmp_path, report):
    rows = "".join(f'"{n}",{n % 3},{label}\n' for n, label in enumerate(['"yes"', '"no"', "NA"] * 12, 1))
    (tmp_path / "r.csv").write_text('"","x","y"\n' + rows)
    command = f"train --data @r.csv {CLASSIFY}"
    assert "12 row(s)" in (error := sparkgb(command, status=1)) and "--where 'y IS NOT NULL'" in error
    sparkgb(command, "--where", "y IS NOT NULL AND x > 0.5")
    assert (report()["classes"], report()["features"]) == (["no", "yes"], ["x"])
    assert report()["training"]["rows"] == 24


@pytest.mark.parametrize(
    ("where", "message"),
    [("z > 1", "--where.*`z`"), ("x +", "--where"), ("x", "true or false"), ("x < 0", "no rows")],
)
def test_a_wrong_condition_is_named(sparkgb, tmp_path, where, message):
    pd.DataFrame({"x": [1, 2], "y": [1, 2]}).to_parquet(tmp_path / "data.parquet")
    assert re.search(message, sparkgb(f"train --data @data.parquet {REGRESS}", "--where", where, status=1))


@pytest.mark.floor
@pytest.mark.parametrize("x", [[3, 4], [3.5, None]])
def test_parquet_files_with_other_columns_lose_none(sparkgb, tmp_path, report, x):
    (tmp_path / "parts").mkdir()
    pd.DataFrame({"x": [1, 2], "a": 1.0, "y": 1.0}).to_parquet(tmp_path / "parts" / "1.parquet")
    pd.DataFrame({"x": x, "b": 1.0, "y": 2.0}).to_parquet(tmp_path / "parts" / "2.parquet")
    sparkgb(f"train --data @parts {REGRESS}")
    assert (sorted(report()["features"]), report()["training"]["rows"]) == (["a", "b", "x"], 4)

    pd.DataFrame({"x": ["one"], "y": 2.0}).to_parquet(tmp_path / "parts" / "3.parquet")
    assert "column 'x' is bigint in" in sparkgb(f"train --data @parts {REGRESS}", status=1)


@pytest.mark.floor
def test_libsvm_from_index_zero_with_queries_and_comments(sparkgb, tmp_path):
    (tmp_path / "train.svm").write_text(
        "# by scikit-learn\n" + "0 qid:1 0:1 2:1\n1 qid:2 1:1 # b\n0 qid:3 \n" * 15
    )
    sparkgb(f"train --data @train.svm {CLASSIFY}")
    evaluate = "evaluate --data @new.svm --model @model"
    (tmp_path / "new.svm").write_text("1 1:1\n0 2:1\n")
    assert json.loads(sparkgb(evaluate))["accuracy"] == 1
    (tmp_path / "new.svm").write_text("1 2:1\n0 3:1 1:1\n")
    assert "--first-index" in sparkgb(evaluate, status=1)
    assert json.loads(sparkgb(f"{evaluate} --first-index 1"))["accuracy"] == 1
    (tmp_path / "new.svm").write_text("1 1:1\n0 2:one\n")
    assert "'0 2:one'" in sparkgb(evaluate, status=1)


def test_a_class_that_only_validation_rows_have_is_predicted_wrongly(sparkgb, tmp_path, report):
    rows = "0,a,false\n1,b,false\n" * 20 + "0,a,true\n1,b,true\n0,a,true\n1,c,true\n"
    (tmp_path / "data.csv").write_text("x,y,held\n" + rows)
    sparkgb(f"train --data @data.csv {CLASSIFY} validationIndicatorCol=held")
    found = report()["validation"]
    assert (found["rows"], found["rowsOfUnknownClasses"], found["accuracy"], found["auc"]) == (4, 1, 0.75, 1)
    assert found["logLoss"] > -math.log(1e-15) / 4
    assert json.loads(sparkgb("evaluate --data @data.csv --model @model"))["accuracy"] == pytest.approx(
        43 / 44
    )


def test_a_model_is_saved_though_its_metrics_fail(sparkgb, tmp_path, report):
    pd.DataFrame({"x": [0, 1] * 10, "y": [0, 1] * 10}).to_parquet(tmp_path / "data.parquet")
    sparkgb(f"train --data @data.parquet {CLASSIFY} thresholds=[0.2,0.3,0.5]")
    assert "thresholds" in report()["training"]["error"] and "without its training metrics" in sparkgb.log
    assert (tmp_path / "model" / "stages").is_dir()


def test_wide_files_that_spell_a_code_in_two_ways(sparkgb, tmp_path):
    for name, kind in (("1.csv", int), ("2.csv", float)):
        frame = pd.DataFrame(np.zeros((8, 30))).add_prefix("x").assign(code=[3, 4] * 4, y=[0, 1] * 4)
        frame.astype({"code": kind}).to_csv(tmp_path / name, index=False)
    sparkgb(f"train --data @*.csv {CLASSIFY} --text code", "--where", "x1 = 0")
    model = PipelineModel.load(str(tmp_path / "model")).stages[0]
    assert model._file_options["categories"] == {"code": ["3", "4"]}


def test_auto_tune_class_weights_and_ids(sparkgb, tmp_path, report):
    purchases(2400, classes=2).to_pandas().rename(columns={"label": "y"}).to_parquet(
        tmp_path / "rows.parquet"
    )
    sparkgb(f"train --data @rows.parquet {CLASSIFY} autoTune=true", 'classWeight={"1": 2}')
    assert len(report()["tuning"]["trials"]) == 3 and report()["importances"]["user"] > 0.1
    found = json.loads(sparkgb("evaluate --data @rows.parquet --model @model"))
    assert found == pytest.approx(report()["training"])
