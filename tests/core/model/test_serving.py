"""Opening a saved model and scoring one record, without Spark."""

import json
import shutil
from datetime import date, datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from sparkgb import Booster, InputError, ModelFormatError
from tests.data import as_vectors, lifetimes, messy, purchases, train

SAVED = Path(__file__).parents[2] / "saved"


@pytest.mark.parametrize("name", ["stage-1-poisson", "stage-2"])
def test_a_stage_of_every_format_opens_with_its_offset(name):
    booster = Booster.load(SAVED / name)
    assert booster.offset_column == "exposure" and booster.rounds
    assert Booster.load((SAVED / name).as_uri()).to_json() == booster.to_json()


@pytest.mark.parametrize("kind", ["calibrated quantiles", "calibrated classes", "ranking", "survival"])
def test_a_saved_model_of_each_kind_keeps_its_predictions(kind):
    saved = json.loads((SAVED / "model-2-tasks.json").read_text())
    booster, rows = Booster.from_json(saved["models"][kind]["json"]), saved["rows"]
    has_quantiles = kind in ("calibrated quantiles", "survival")
    found = booster.quantiles(rows, [0.2, 0.8]) if has_quantiles else booster.predict(rows)
    assert found.tolist() == saved["models"][kind]["predictions"]


def test_a_file_of_json_opens_even_with_a_byte_order_mark(tmp_path):
    (tmp_path / "model.json").write_text(text := train(messy()).to_json(), encoding="utf-8-sig")
    assert Booster.load(str(tmp_path / "model.json")).to_json() == text


def test_what_is_no_model_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match="s3://bucket/model; only a local path"):
        Booster.load("s3://bucket/model")
    with pytest.raises(ModelFormatError, match="not a whole sparkgb save"):
        Booster.load(tmp_path)
    (tmp_path / "model.pkl").write_bytes(b"\x80\x04\xff")
    with pytest.raises(ModelFormatError, match="model.pkl"):
        Booster.load(tmp_path / "model.pkl")


def test_a_pipeline_opens_only_if_the_model_is_all_of_it(tmp_path):
    def save(*uids):
        (tmp_path / "metadata" / "part-00000").write_text(
            json.dumps({"timestamp": 1, "paramMap": {"stageUids": uids}})
        )

    (tmp_path / "metadata").mkdir()
    shutil.copytree(SAVED / "stage-2", tmp_path / "stages" / "0_last")
    save("last")
    assert Booster.load(tmp_path).to_json() == Booster.load(SAVED / "stage-2").to_json()
    save("indexer", "last")
    with pytest.raises(InputError, match="a pipeline of 2 stages, which needs Spark"):
        Booster.load(tmp_path)
    save("../stages/0_last")
    with pytest.raises(ModelFormatError, match="its stage is missing"):
        Booster.load(tmp_path)


@pytest.mark.parametrize(
    ("table", "has_classes"),
    [(messy(), False), (messy(classes=3), True), (purchases(3000), False)],
    ids=["numbers", "classes", "statistics"],
)
def test_a_record_scores_as_its_row_does(table, has_classes):
    booster, rows = train(table, has_classes), table.slice(0, 40)
    for method in (booster.predict, booster.scores, booster.contributions):
        np.testing.assert_array_equal([method(record) for record in rows.to_pylist()], method(rows))
        np.testing.assert_array_equal(method(rows.to_pydict()), method(rows))
    assert has_classes or type(booster.predict(rows.to_pylist()[0])) is float


def test_a_record_needs_every_feature_and_its_offset():
    booster = train(messy().append_column("offset", [np.ones(600)]))
    record = {"A": None, "b": 1, "count": 2.0, "town": "new", "offset": 3, "more": [{}]}
    assert booster.predict(record) == pytest.approx(booster.predict(record, offset=0) + 3)
    for name, message in [("town", "feature column 'town' is missing"), ("offset", "offset column")]:
        with pytest.raises(InputError, match=message):
            booster.predict({key: value for key, value in record.items() if key != name})
    with pytest.raises(InputError, match="column 'b' is of type text"):
        booster.predict(record | {"b": "1"})


def test_a_record_may_hold_a_vector_and_gives_one_rows_quantiles():
    x = np.random.default_rng(0).normal(size=(200, 3))
    booster = train(as_vectors(x, x[:, 0], [False] * 200))
    assert booster.predict({"features": x[7].tolist()}) == booster.predict(x)[7]
    assert booster.predict({"features": x.tolist()}).tolist() == booster.predict(x).tolist()
    booster, record = train(lifetimes(), loss="weibull"), {"a": 0.0, "b": 1.0}
    assert booster.survival(record, booster.quantiles(record, [0.25, 0.5])) == pytest.approx([0.75, 0.5])


def test_dates_and_times_may_come_as_iso_text():
    times = pd.date_range("2024-01-01", periods=200, freq="7h", tz="America/New_York")
    table = pa.table({"day": pa.array(times.date), "time": times, "label": np.arange(200.0) % 17})
    booster, expected = train(table, rounds=30), {"day": date(2024, 1, 9), "time": times[30].to_pydatetime()}
    for time in ("2024-01-09 18:00:00", "2024-01-09T23:00:00Z", "2024-01-09T18:00:00-05:00"):
        assert booster.predict({"day": "2024-01-09", "time": time}) == booster.predict(expected)
    assert booster.predict(
        expected | {"time": datetime.fromisoformat("2024-01-09T18:00Z")}
    ) != booster.predict(expected)
    with pytest.raises(InputError, match="column 'day' is of type text, and not all ISO dates"):
        booster.predict(expected | {"day": "9/1/2024"})
