"""A Booster reads a table by name, or says why it cannot."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from sparkgb import Booster, InputError
from sparkgb.core.data.schema import Schema
from tests.data import as_vectors, messy, train

TABLE = messy()
X = TABLE.to_pandas()[["b", "count"]]


@pytest.fixture(scope="module")
def of_named_slots():
    booster = train(as_vectors(X.to_numpy(), TABLE["label"], [False] * len(X)))
    return replace(booster, schema=Schema(2, ("b", "count")))


def test_names_are_matched_as_spark_matches_them(of_named_slots):
    expected = of_named_slots.predict(X.to_numpy())
    for same in (
        X[["count", "b"]].rename(columns=str.upper),
        pd.DataFrame(X.to_numpy()),
        X[["count", "b"]].to_dict("records"),
        X[["count", "b"]].to_records(),
        list(X[["count", "b"]].itertuples()),
        pd.DataFrame({"label": 0, "features": list(X.to_numpy())}),
        X.astype(pd.SparseDtype(float, 0)),
        X.astype({"count": pd.SparseDtype(float, 1)}),
        pd.concat([X, X["b"].rename("other"), X["b"].rename("other")], axis=1),
    ):
        np.testing.assert_array_equal(of_named_slots.predict(same), expected)


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (X.set_axis(["x", "y"], axis=1), "'b' is missing"),
        (pd.concat([X, X["b"]], axis=1), "'b' occurs more than once"),
        (
            pa.table([TABLE["b"], TABLE["b"], TABLE["count"]], ["b", "b", "count"]),
            "'b' occurs more than once",
        ),
        (pd.DataFrame({"features": [[1.0, 2.0], [1.0]]}), "size is not 2"),
    ],
)
def test_a_table_that_does_not_name_each_feature_once_is_refused(of_named_slots, frame, message):
    with pytest.raises(InputError, match=message):
        of_named_slots.predict(frame)


def test_masked_values_are_missing(of_named_slots):
    masked = np.ma.masked_greater(X.to_numpy(), 1)
    np.testing.assert_array_equal(
        of_named_slots.predict(masked), of_named_slots.predict(masked.filled(np.nan))
    )


def test_the_offset_comes_from_its_column_and_is_never_dropped():
    table = TABLE.append_column("offset", [np.full(len(TABLE), np.log(100))])
    booster = Booster.from_json(train(table, loss="poisson").to_json())
    for same in (table, table.to_pandas()):
        np.testing.assert_allclose(booster.predict(same), 100 * booster.predict(TABLE, offset=0))
        np.testing.assert_allclose(booster.contributions(same).sum(axis=1), booster.scores(same))
    with pytest.raises(InputError, match="offset column 'offset' is missing"):
        booster.predict(TABLE)
    with pytest.raises(InputError, match="offset column 'offset' has a null"):
        booster.predict(table.to_pandas().assign(offset=np.nan))


def test_times_without_a_zone_are_in_the_zone_of_training():
    times = pd.Series(pd.date_range("2024-11-02 20:00", periods=48, freq="30min", tz="America/New_York"))
    booster = train(pa.table({"time": times, "label": np.arange(48.0)}), rounds=30, reg_lambda=0.0)
    naive = times.dt.tz_localize(None).to_frame("time")
    is_clear = ~naive["time"].duplicated(keep=False)
    expected = booster.predict(times.to_frame("time"))
    np.testing.assert_array_equal(booster.predict(naive[is_clear]), expected[is_clear])
    with pytest.raises(InputError, match="'time' has a time that occurs twice"):
        booster.predict(naive)


def categorical_booster(words):
    document = json.loads(train(pa.table({"x": words * 20, "label": [0.0, 1.0, 2.0] * 20})).to_json())
    document["features"]["kinds"] = ["number"]
    return document


def test_a_float32_category_is_the_same_as_a_double_also_in_format_1():
    narrow = np.array([0.1, 0.2, 0.3], np.float32)
    document = categorical_booster([repr(float(x)) for x in narrow]) | {"version": 1}
    booster = Booster.from_json(json.dumps(document))
    found = [
        booster.predict(pa.table({"x": x})).tolist() for x in (narrow, narrow.astype(float), [0.1, 0.2, 0.3])
    ]
    assert found[0] == found[1] == found[2] == sorted(set(found[0]))


def test_identifiers_that_pandas_has_rounded_are_refused():
    booster = Booster.from_json(json.dumps(categorical_booster([str(2**60 + i) for i in range(3)])))
    table = pa.table({"x": [2**60, 2**60 + 1, 2**60 + 2, None]})
    assert len(set(booster.predict(table)[:3])) == 3
    with pytest.raises(InputError, match="'x' holds floats too large"):
        booster.predict(table.to_pandas())
