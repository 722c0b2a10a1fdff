"""For random column types, nulls and Params, every way of scoring gives the same numbers."""

from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.ml import PipelineModel

from sparkgb import GBTClassifier, GBTRegressor, InputError, RandomForestRegressor
from sparkgb.cli import main
from tests.frames import columns_of, setting

NOON = datetime(2024, 7, 1, 12)
TYPES = {
    "float": (pa.float32(), lambda level: 0.1 * level),
    "double": (pa.float64(), lambda level: 0.1 * level),
    "int": (pa.int32(), int),
    "long": (pa.int64(), lambda level: 2**40 + level),
    "decimal(9,2)": (pa.decimal128(9, 2), lambda level: Decimal("1.10") * level),
    "boolean": (pa.bool_(), lambda level: level > 1),
    "string": (pa.string(), lambda level: ["", "NA", "3.0", "é"][level]),
    "date": (pa.date32(), lambda level: date(2024, 1, 1) + timedelta(level)),
    "timestamp": (pa.timestamp("us", "UTC"), lambda level: NOON.replace(tzinfo=UTC) + timedelta(hours=level)),
    "timestamp_ntz": (pa.timestamp("us"), lambda level: NOON + timedelta(hours=level)),
}


@pytest.mark.parametrize("seed", [pytest.param(0, marks=pytest.mark.floor), 1, 2, 3])
def test_every_way_of_scoring_agrees(spark, tmp_path, seed):
    random = np.random.default_rng(seed)
    levels = random.integers(0, 4, (len(TYPES), 300))
    features = {}
    for place in random.permutation(len(TYPES)).tolist():
        arrow_type, value = list(TYPES.values())[place]
        is_null = random.random(300) < random.choice([0, 0.1])
        features[f"x.{place}"] = pa.array(list(map(value, levels[place].tolist())), arrow_type, mask=is_null)
    signal, has_classes, has_offset = (levels > 1).sum(axis=0), seed % 4 == 1, seed % 2 == 0
    table = pa.table(
        {**features, "Shift": random.normal(size=300), "label": (signal > 5) * 1.0 if has_classes else signal}
    )
    pq.write_table(table, tmp_path / "data.parquet")
    params = {
        "featuresCols": list(features),
        "categoricalCols": [name for name in features if random.random() < 0.5],
    }
    if has_classes:
        estimator = GBTClassifier(maxIter=8, **params)
    elif has_offset:
        estimator = GBTRegressor(
            maxIter=8, offsetCol="shift", lossType=random.choice(["poisson", "huber"]), **params
        )
    else:
        estimator = RandomForestRegressor(numTrees=8, **params)
    zone = ["America/New_York", "Asia/Kolkata", "UTC", "+09:00"][seed % 4]
    with setting(spark, "spark.sql.session.timeZone", zone):
        frame = spark.read.parquet(str(tmp_path / "data.parquet"))
        model = estimator.fit(frame)
        expected = columns_of(model.transform(frame), "probability" if has_classes else "prediction")
        local, rows = frame.toPandas(), frame.take(30)
    assert len(model.importances()) >= 8
    for same in (table, local, table.to_pandas()):
        np.testing.assert_array_equal(model.booster.predict(same), expected)

    predict = model.predictProbability if has_classes else model.predict
    if has_offset:
        with pytest.raises(InputError, match="offset column 'shift'"):
            predict([rows[0][name] for name in features])
    for row, wanted in zip(rows, expected, strict=False):
        np.testing.assert_array_equal(predict(row), wanted)
        listed = [row[name] for name in features]
        np.testing.assert_array_equal(predict(listed, row.Shift if has_offset else None), wanted)

    PipelineModel([model]).save(str(tmp_path / "model"))
    paths = {"--data": "data.parquet", "--model": "model", "--output": "scores"}
    assert main(["score", *(f"{option}={tmp_path / name}" for option, name in paths.items())]) == 0
    scores = spark.read.parquet(str(tmp_path / "scores"))
    np.testing.assert_array_equal(
        columns_of(scores, "probability" if has_classes else "prediction"), expected
    )
