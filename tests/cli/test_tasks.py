"""Ranking, survival, quantiles, calibration and the other estimators, from files."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from sparkgb.cli.metrics import measure
from sparkgb.cli.options import parse
from sparkgb.cli.reading.saves import load_model
from sparkgb.core.boost.survival.concordance import concordance
from tests.data import lifetimes, messy, train
from tests.frames import to_frame


@pytest.fixture
def report(tmp_path):
    return lambda name="model": json.loads((tmp_path / name / "metrics.json").read_text())


@pytest.fixture
def saved(spark, tmp_path):
    return lambda name="model": load_model(spark, str(tmp_path / name))


def test_queries_keep_their_identity_and_are_no_feature(sparkgb, tmp_path, report):
    # As numbers, these would be two queries. Only the last one is ranked wrongly.
    queries = ["7", "007", "9007199254740993001", "9007199254740993002"]
    rows = [f"{query},{x},{x if query != queries[-1] else 1 - x}\n" for query in queries for x in (0, 1)]
    (tmp_path / "data.csv").write_text("query,x,label\n" + "".join(rows))
    command = "train --data @data.csv --task ranking --model @model --set maxIter=2"
    assert "needs --group" in sparkgb(command, status=2)
    sparkgb(f"{command} minChildWeight=0 --group query", "--set", "evalMetric=map@2,ndcg@1")
    found = report()["training"]
    assert (report()["features"], found["ndcg@1"], found["map@2"]) == (["x"], 0.75, 0.875)


@pytest.mark.floor
def test_a_libsvm_file_is_ranked_by_its_qid(sparkgb, tmp_path, report):
    (tmp_path / "data.svm").write_text("".join(f"{x} qid:{q} 1:{x}\n" for q in range(20) for x in (0, 2, 1)))
    sparkgb("train --data @data.svm --task ranking --model @model --set maxIter=3")
    found = json.loads(sparkgb("evaluate --data @data.svm --model @model"))
    assert found == report()["training"] and found["ndcg@10"] == 1


def test_survival_times_and_quantiles_get_a_column_each(sparkgb, tmp_path, report, saved):
    rows = lifetimes().to_pandas().rename(columns={"censor": "died"})
    rows.to_parquet(tmp_path / "data.parquet")
    command = "train --data @data.parquet --task survival --model @model --set maxIter=3 survivalTimes=1,2.5"
    assert "needs --censor" in sparkgb(command, status=2)
    assert "cannot also be a feature" in sparkgb(f"{command} --censor died --features a died", status=2)
    sparkgb(f"{command} censorCol=died")
    booster = saved().booster
    expected = concordance(rows.label.values, rows.died.values, booster.predict(rows), np.ones(len(rows)))
    assert report()["training"] == approx({"rows": 600, "concordance": expected, "scale": saved().scale})
    assert "died" not in report()["features"]

    command = "score --data @data.parquet --model @model --output @scores.csv --overwrite"
    sparkgb(command)
    scores = pd.read_csv(tmp_path / "scores.csv")
    assert scores[["survival_1", "survival_2.5"]].values == approx(booster.survival(rows, [1, 2.5]))
    sparkgb(
        f"{command} --set survivalTimes=365 quantileProbabilities=0.9 contributionsCol=shap reasonsCol=why"
    )
    scores = pd.read_csv(tmp_path / "scores.csv")
    assert list(scores)[-5:] == ["prediction", "quantiles_0.9", "survival_365", "shap", "why"]
    assert json.loads(scores.why[0])[0]["feature"] in report()["features"]
    assert "maxIter is settled by training" in sparkgb(f"{command} --set maxIter=1", status=2)
    (tmp_path / "scores.csv").write_text("age,survival_365\n70,1\n")
    assert "never replaced" in sparkgb(command, status=1)


@pytest.mark.floor
def test_quantiles_are_measured_and_calibrated(sparkgb, tmp_path, report, saved):
    rows = lifetimes().to_pandas().assign(held=np.arange(600) % 3 == 0)
    rows.to_parquet(tmp_path / "data.parquet")
    held = rows[rows.held].assign(label=lambda own: own.label * 3)
    held.rename(columns={"label": "y"}).to_parquet(tmp_path / "held.parquet")
    params = "maxIter=2 quantileProbabilities=0.1,0.9 validationIndicatorCol=held evalMetric=loss,mape"
    sparkgb(f"train --data @data.parquet --task regression --model @model --set {params}")
    assert report()["validation"]["mape"] == approx(
        report()["validationHistories"]["mape"][report()["bestIteration"]]
    )

    command = "calibrate --data @held.parquet --label y --model @model --output"
    assert "overlaps the input" in sparkgb(f"{command} @model --overwrite", status=1)
    sparkgb(f"{command} @better")
    assert "--overwrite" in sparkgb(f"{command} @better", status=1)
    before, after = report("better")["beforeCalibration"], report("better")["afterCalibration"]
    assert before["coverage@0.9"] < 0.8 and after["coverage@0.9"] == approx(0.9, abs=0.01)
    excess = held.label - saved("better").booster.quantiles(held)[:, 0]
    assert after["pinballLoss@0.1"] == approx(np.maximum(0.1 * excess, -0.9 * excess).mean())
    assert saved("better").getLabelCol() == "label"


@pytest.mark.floor
def test_a_model_for_each_group(sparkgb, tmp_path, report, saved):
    classes = {"7": "ac", "007": "bc", "broken": ["a", ""]}
    rows = "".join(f"{shop};{x},5;{own[x]}\n" for shop, own in classes.items() for x in (0, 1))
    (tmp_path / "data.csv").write_text("shop;x;y\n" + rows * 15)
    options = "--label y --task classification --by shop --decimal , --set maxIter=3"
    assert "Saved 2 models" in sparkgb(f"train --data @data.csv --model @model {options}")
    assert (report()["features"], report()["classes"], saved().groups) == (["x"], [*"abc"], ["007", "7"])
    assert report()["failures"][0]["group"] == "broken" and saved().modelFor("7").classes == ["a", "c"]
    assert [report()["training"][name] for name in ("rows", "rowsWithoutModel", "accuracy")] == [60, 30, 1]

    (tmp_path / "new.csv").write_text("shop;x;y\n7;0,5;a\n8;0,5;a\n007;0,5;b\n")
    sparkgb("score --data @new.csv --model @model --output @scores.csv")
    scores = pd.read_csv(tmp_path / "scores.csv").fillna(-1)
    assert scores.predictedLabel.tolist() == ["a", -1, "b"] and scores.probability_b.tolist()[:2] == [0, -1]
    (tmp_path / "new.csv").write_text("shop;x;y\n8;0,5;a\n")
    assert "all 1 row(s) are of a group" in sparkgb("evaluate --data @new.csv --model @model", status=1)


def test_a_long_key_from_parquet_is_found_in_csv(sparkgb, tmp_path):
    rows = pd.DataFrame({"shop": [2**62 + 1, 2**62 + 2], "x": 0, "label": [1.0, 2.0]})
    rows.to_parquet(tmp_path / "data.parquet")
    rows.to_csv(tmp_path / "data.csv", index=False)
    sparkgb("train --data @data.parquet --model @model --task regression --by shop --set maxIter=0")
    found = json.loads(sparkgb("evaluate --data @data.csv --model @model"))
    assert (found["rows"], found["rmse"]) == (2, 0)


def test_the_areas_are_scikit_learns(spark):
    from sklearn.metrics import average_precision_score, roc_auc_score

    from sparkgb import GBTClassificationModel

    table = messy(classes=2)
    model = GBTClassificationModel(train(table, True, rounds=3, max_depth=3))._set(weightCol="weight")
    weight, score = np.arange(600.0) % 3, model.booster.predict(table)[:, 1]
    found = measure(model, to_frame(spark, table.append_column("weight", [weight])), "label")
    assert found["auc"] == approx(roc_auc_score(table["label"], score, sample_weight=weight))
    assert found["aucpr"] == approx(average_precision_score(table["label"], score, sample_weight=weight))


@pytest.mark.parametrize(("estimator", "trees"), [("forest", "numTrees"), ("adaboost", "maxIter")])
def test_the_other_estimators(sparkgb, tmp_path, report, saved, estimator, trees):
    messy(classes=3).to_pandas().to_parquet(tmp_path / "data.parquet")
    command = f"train --data @data.parquet --model @model --estimator {estimator} --set {trees}=2"
    assert f"{estimator} is for classification" in sparkgb(f"{command} --task ranking", status=2)
    assert "--group is for ranking" in sparkgb(f"{command} --task classification --group a", status=2)
    sparkgb(f"{command} --task classification")
    assert estimator in type(saved()).__name__.lower() and report()["training"]["accuracy"] > 0.4


@pytest.mark.parametrize(
    ("name", "text", "value"),
    [
        ("quantileProbabilities", "0.1,0.5", [0.1, 0.5]),
        ("quantileProbabilities", "[0.1, 0.5]", [0.1, 0.5]),
        ("survivalTimes", "365", [365]),
        ("evalMetric", "auc, aucpr", ["auc", "aucpr"]),
        ("evalMetric", '["auc"]', ["auc"]),
        ("evalMetric", "auc", "auc"),
    ],
)
def test_a_list_is_read_from_the_command_line_and_the_file(tmp_path, name, text, value):
    command = ["train", "--data", "d", "--model", "m", "--task", "survival"]
    assert parse([*command, "--set", f"{name}={text}"]).params == {name: value}
    for spelt in (json.dumps(value), repr(text) if "[" not in text else text):
        (tmp_path / "job.toml").write_text(f"[params]\n{name} = {spelt}")
        assert parse([*command, "--config", str(tmp_path / "job.toml")]).params == {name: value}


def test_options_are_parsed_without_pyspark():
    code = "import sys, sparkgb.cli; sparkgb.cli.main(['score']); print({'pyspark', 'py4j'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
