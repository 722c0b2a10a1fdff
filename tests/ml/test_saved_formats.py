"""What earlier releases saved still opens, with the same predictions."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from pyspark.ml.feature import StringIndexer

from sparkgb import GBTRegressionModel, GBTRegressor
from tests.frames import columns_of, setting

pytestmark = pytest.mark.floor

SAVED = Path(__file__).parent.parent / "saved"


@pytest.fixture
def claims(spark):
    rows = spark.range(240, numPartitions=1).selectExpr(
        "id % 8 AS age",
        "CAST((id % 3 + 1) / 10 AS float) AS rate",
        "concat('town ', id % 5) AS town",
        "timestamp_seconds(1700000000 + id % 7 * 3600) AS time",
        "id % 2 * 1.5D AS exposure",
        "(id % 8 + IF(id % 3 = 1, 9, 0) + IF(id % 5 = 2, 7, 0) + id % 7 * 2) * (1 + id % 2 * 3) AS label",
    )
    with setting(spark, "spark.sql.session.timeZone", "America/New_York"):
        yield StringIndexer(inputCol="town", outputCol="code").fit(rows).transform(rows)


@pytest.mark.parametrize("name", ["stage-1-poisson", "stage-2"])
def test_a_saved_model_keeps_its_predictions_and_its_problem(claims, name):
    model = GBTRegressionModel.load(str(SAVED / name))
    expected = json.loads((SAVED / f"{name}-predictions.json").read_text())
    assert columns_of(model.transform(claims), "prediction")[:24].tolist() == expected
    local = claims.limit(24).toPandas()
    if name != "stage-2":  # format 1 does not know the session's zone
        local["time"] = local["time"].dt.tz_localize("America/New_York")
    np.testing.assert_array_equal(model.booster.predict(local), expected)
    longer = GBTRegressor(initialModel=model.booster, maxIter=1).fit(claims)
    assert (longer.getLossType(), longer.getOffsetCol(), longer.getMonotoneConstraints()) == (
        "poisson",
        "exposure",
        {"age": 1},
    )


def test_a_checkpoint_of_format_2_goes_on(claims, tmp_path, caplog):
    shutil.copytree(SAVED / "checkpoint-2", tmp_path / "checkpoints")
    model = GBTRegressionModel.load(str(SAVED / "stage-2"))
    estimator = GBTRegressor(
        **{param.name: model.getOrDefault(param) for param in model.params if model.isSet(param)}
    )
    resumed = estimator.setCheckpointDir(tmp_path / "checkpoints").fit(claims).booster
    as_saved = tuple(replace(tree, leaf_weight=None) for tree in resumed.trees)  # those files have no weights
    assert replace(resumed, trees=as_saved).first(2).to_json() == model.booster.first(2).to_json()
    assert resumed.rounds == model.booster.rounds and resumed.start_noise is None  # which it began without
    assert "resuming after round 2" in caplog.text
