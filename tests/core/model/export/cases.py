"""Models of every kind, each with rows to score."""

from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkgb import Booster
from sparkgb.core.boost import training
from sparkgb.core.boost.local import LocalEngine
from sparkgb.core.boost.settings import Settings
from sparkgb.core.data.classes import Classes
from sparkgb.core.data.features import as_numbers, as_text
from sparkgb.core.data.schema import BOOLEAN, DATE, NUMBER, TEXT, TIMESTAMP, Problem, Schema
from sparkgb.core.model.calibration import ClassCalibration, QuantileCalibration
from sparkgb.core.model.trees import Tree
from tests.core.model.export.runtimes import in_utc
from tests.data import as_vectors, lifetimes, messy, of_matrix, purchases, searches, train

SMALL = {"rounds": 3, "max_depth": 3}
ODD = [
    "it's",
    'say "x"',
    "back\\slash\\",
    "100%s",
    "${env:HOME}",
    "$$",
    "two\nlines",
    "żółć 🌲",
    "a`b",
    "a.b",
    "-- ?",
]
MISSING = "<missing>"
CASES = {}


def case(function):
    CASES[function.__name__] = cache(function)
    return CASES[function.__name__]


def changed(table, **columns):
    return pa.table(dict(zip(table.column_names, table.columns, strict=True)) | columns)


def new_rows():
    """With an unseen town, NaN beside null, and infinities."""
    table = messy(200, seed=1)
    b = np.append([np.nan, np.inf, -np.inf, -0.0], table["b"].to_numpy()[4:])
    return changed(table, b=b, town=["elsewhere", "TOWN 1", "town 1 ", *table["town"].to_pylist()[3:]])


def tree(feature, threshold, missing_left, value, categories=None):
    """From arrays by node."""
    ones, feature = np.ones(len(feature)), np.array(feature)
    value = np.where(feature < 0, value, 0.0)[:, None]
    fields = np.array(threshold, float), np.array(missing_left, bool), categories or {}
    return Tree(1.0, feature, *fields, ones, ones, value, 1.0 * (feature < 0))


def of_stumps(schema, tests):
    """A stump for each (feature, threshold or set). A wrong turn shows, since no two are worth the same."""
    random, trees = np.random.default_rng(0), []
    for feature, test in tests:
        for missing_left in (False, True):
            threshold, sets = (0, {0: test}) if isinstance(test, tuple) else (test, {})
            trees.append(
                tree([feature, -1, -1], [threshold, 0, 0], [missing_left, 0, 0], random.random(3), sets)
            )
    return Booster(schema, None, {"name": "squared"}, "identity", (0.5,), 1.0, tuple(trees))


def split_at_every_value(columns, kinds, categorical=(), time_zones=None):
    """Each value is a threshold, as is the double below it, or else a set of its own."""
    table, tests = pa.table(columns), []
    for feature, column in enumerate(own.combine_chunks() for own in table.columns):
        if feature in categorical:
            tests += [(feature, (word,)) for word in as_text(column).words.to_pylist()[1:]]  # one is unseen
        else:
            numbers = as_numbers(column)[as_numbers(column) > -np.inf]
            tests += [(feature, own) for own in (*numbers, *np.nextafter(numbers, -np.inf))]
    schema = Schema(len(kinds), tuple(columns), kinds, tuple(categorical), time_zones=time_zones or {})
    return of_stumps(schema, tests), table


def around(values, kind):
    values = np.array(values, kind)
    return [*values, *np.nextafter(values, kind(np.inf)), *np.nextafter(values, kind(-np.inf))]


@case
def numbers():
    decimals = ["0.1", "-7", "0.3", "123456789.123456789", "9007199254740993", "0.299999999999999999", "5.55"]
    columns = {
        "wide": pa.array([*around([0.1, -1e-30, 1e300], np.float64), 0.0, np.inf, -np.inf, np.nan, None]),
        "narrow": pa.array(
            [*around([0.1, 3, -1e30], np.float32), -0.0, np.inf, -np.inf, np.nan, None], "float32"
        ),
        "whole": pa.array([0, -1, 2**53 + 1, 2**62, 7, 8, None] * 2),
        "decimal": pa.array([*map(Decimal, decimals), *[None] * 7], pa.decimal128(38, 18)),
        "flag": pa.array([True, False, *[None] * 12]),
    }
    return split_at_every_value(columns, (NUMBER,) * 4 + (BOOLEAN,))


@case
def times():
    moments = [datetime(2024, 3, 10, 4, 30), datetime(1969, 12, 31, 23, 59, 59, 999999), datetime(2030, 7, 1)]
    moments += [moments[0] + timedelta(microseconds=1), None]
    columns = {
        "day": pa.array([date(2024, 2, 29), date(2024, 3, 1), date(1950, 1, 1), date(2400, 1, 1), None]),
        "moment": pa.array([own and own.replace(tzinfo=UTC) for own in moments], pa.timestamp("us", "UTC")),
        **{name: pa.array(moments, pa.timestamp("us")) for name in ("plain", "local", "shifted")},
    }
    zones = {1: "Asia/Tokyo", 3: "America/New_York", 4: "+05:30"}
    zoned = {name: in_utc(columns[name], zones[place]) for name, place in (("local", 3), ("shifted", 4))}
    booster, _ = split_at_every_value(columns | zoned, (DATE,) + (TIMESTAMP,) * 4, time_zones=zones)
    return booster, pa.table(columns)


@case
def numeric_categories():
    columns = {
        "small": pa.array([9, 0, 3, 40, 3, 1, 2, None], pa.int32()),
        "wide": pa.array([5.5, 3.0, 0.1, float(np.float32(0.1)), -0.0, 1e20, np.inf, np.nan]),
        "narrow": pa.array([7, 3, 0.1, -2.5, 1e10, 1e-7, np.nan, None], pa.float32()),
        "long": pa.array([2**60, 2**60 + 1, 2**60 + 2, -(2**62) - 1, 3, -3, 0, None]),
        "decimal": pa.array(
            [*map(Decimal, ["9", "3.00", "0.10", "-1.25"]), *[None] * 4], pa.decimal128(9, 2)
        ),
        "flag": pa.array([False, True, *[None] * 6]),
        "day": pa.array([date(2024, 1, day) for day in range(1, 8)] + [None]),
    }
    return split_at_every_value(columns, (NUMBER,) * 5 + (BOOLEAN, DATE), range(7))


@case
def odd_text():
    words = ["unseen", *ODD, "", "a", "A", "a ", "null", None]
    columns = {name: pa.array(words if place < 2 else [None] * 17 + [0.5]) for place, name in enumerate(ODD)}
    return split_at_every_value(columns, (TEXT,) * 2 + (NUMBER,) * (len(ODD) - 2), (0, 1))


@case
def deep():
    """Two chains of 1,200 splits, of which one goes on where missing values go and one does not."""
    nodes = np.arange(2401)
    feature = np.where((nodes % 2 == 0) & (nodes < 2400), 0, -1)
    trees = tuple(tree(feature, nodes / 2, np.full(2401, side), np.sqrt(nodes)) for side in (False, True))
    rows = pa.table({"x": [-1.0, 0.0, 7.5, 600.0, 1199.0, 1199.5, None]})
    return replace(of_stumps(Schema(1, ("x",), (NUMBER,)), []), trees=trees), rows


@case
def many_trees():
    return of_stumps(Schema(1, ("b",), (NUMBER,)), [(0, own) for own in np.linspace(-2, 2, 550)]), new_rows()


def with_imported_rules(missing_range, has_missing_in_sets):
    schema = Schema(2, ("count", "town"), (NUMBER, TEXT), (1,))
    booster = of_stumps(schema, [(0, -1.0), (0, 0.0), (0, 1.5), (0, 3.0), (1, ("town 1", "town 4")), (1, ())])
    trees = (
        own.with_rules(missing_range, list(own.categories) * has_missing_in_sets) for own in booster.trees
    )
    return replace(booster, trees=tuple(trees)), new_rows()


@case
def zero_is_missing():
    return with_imported_rules((-1e-35, 1e-35), False)


@case
def two_is_missing():
    return with_imported_rules((2.0, 2.0), False)


@case
def missing_in_sets():
    return with_imported_rules(None, True)


@case
def no_trees():
    return train(messy(classes=3), True, **SMALL).first(0), new_rows()


@case
def lone_leaves():
    booster, rows = poisson()
    leaf = tree([-1], [0], [0], [0.25])
    return replace(booster, trees=(leaf, booster.trees[0], leaf, leaf)), rows


@case
def poisson():
    offsets = np.arange(600) % 5 / 8
    booster = train(changed(messy(), offset=offsets), loss="poisson", **SMALL)
    return booster, changed(new_rows(), offset=offsets[:200])


@case
def shares_of_one():
    return replace(train(messy(), **SMALL), link="logit"), new_rows()


@case
def two_classes():
    table = messy(classes=2)
    return train(changed(table, label=2 * table["label"].to_numpy() - 1), True, **SMALL), new_rows()


@case
def calibrated_two_classes():
    booster, rows = two_classes()
    booster = replace(booster, calibration=ClassCalibration(0.7, (0.1, -0.3)), problem=Problem("offset"))
    return booster, changed(rows, offset=np.append([3000, -3000], np.linspace(-1, 1, 198)))


@case
def two_of_four_classes():
    table = messy(classes=2)
    return train(changed(table, label=2 * table["label"].to_numpy() + 1), True, **SMALL), new_rows()


@case
def calibrated_classes():
    table = messy(classes=3)
    booster = train(changed(table, label=2 * table["label"].to_numpy()), True, **SMALL)
    return replace(booster, calibration=ClassCalibration(1.3, (0.0, 0.2, -0.4))), new_rows()


def with_named_classes():
    table = messy(classes=3)
    return changed(table, label=np.array(["low", "mid", "high"])[table["label"].to_numpy().astype(int)])


@case
def adaboost():
    return train(with_named_classes(), True, method="adaboost", loss="adaboost"), new_rows()


@case
def forest():
    """Its pure leaves make ties."""
    settings = {"method": "forest", "loss": "baggedShares", "bootstrap": True, "rounds": 4, "max_depth": 8}
    return train(with_named_classes(), True, **settings), new_rows()


@case
def calibrated_forest():
    booster, rows = forest()
    return replace(booster.first(2), calibration=ClassCalibration(0.8, (0.0, 0.2, -0.4))), rows


@case
def ranker():
    return train(searches(), loss="lambdarank", **SMALL), new_rows()


@case
def survival():
    return train(lifetimes(), loss="weibull", **SMALL), lifetimes(50, seed=1)


@case
def calibrated_quantile():
    booster = train(messy(), loss="quantile", quantile=0.8, **SMALL)
    return replace(booster, calibration=QuantileCalibration((0.0,), (0.25,))), new_rows()


@case
def quantiles():
    levels = [0.3, 0.4, 0.45, 0.6, 0.7]
    booster = train(messy(), loss="quantiles", quantileProbabilities=levels, step_size=0.8, **SMALL)
    assert (np.diff(booster.scores(new_rows())) < 0).any()
    return booster, new_rows()


@case
def calibrated_quantiles():
    booster, rows = quantiles()
    return replace(booster, calibration=QuantileCalibration((0, 0.5, 2, 3.25, 4), (-0.1, 0, 0, 0, 0.2))), rows


@case
def vector():
    random = np.random.default_rng(0)
    x = np.column_stack([random.normal(size=(300, 2)), random.integers(0, 5, 300), random.normal(size=300)])
    y = x[:, 1] + x[:, 2] % 2 + (x[:, 3] > 0)
    engine = LocalEngine([as_vectors(x, y, np.zeros(300, bool))], False, categorical=(2,))
    booster = training.train(engine, Settings(**SMALL)).booster
    x[:4, 1:3] = [[np.nan, np.nan], [0, 9], [0, -1], [np.inf, 0]]
    return booster, of_matrix(x, y)


def with_statistics(table, **settings):
    booster = train(table, **{"rounds": 6, "max_depth": 4} | settings)
    assert any((own.feature >= booster.schema.width).any() for own in booster.trees)
    users, aisles = table["user"].to_pylist()[:300], table["aisle"].to_pylist()[:300]
    return booster, changed(table[:300], user=[None, "new", *users[2:]], aisle=[*aisles[:-2], None, "new"])


@case
def column_statistics():
    return with_statistics(purchases(4000, 3), has_classes=True, statistics="columns")


def with_missing_users():
    table = purchases(4000)
    is_missing = np.arange(4000) % 100 == 0
    table = changed(table, label=table["label"].to_numpy() + 5 * is_missing)
    return changed(table, user=pa.array(table["user"].to_numpy(), mask=is_missing))


@case
def missing_statistics():
    return with_statistics(with_missing_users(), statistics="columns", rounds=15)


@case
def pair_statistics():
    booster, rows = with_statistics(with_missing_users())
    assert any(len(own) == 2 for own in booster.predictor.sources)
    return booster, rows


@case
def statistics_of_numbers():
    table = purchases(4000)
    digits = pc.replace_substring(table["user"], "id ", "")
    booster = train(changed(table, user=digits), rounds=6, max_depth=4)
    schema = replace(booster.schema, kinds=(NUMBER, NUMBER, TEXT))
    users = [None, 0.5, 1e6, *map(float, digits.to_pylist()[3:300])]
    return replace(booster, schema=schema), changed(table[:300], user=users)


def of_many_classes(count):
    booster = of_stumps(Schema(1, ("b",), (NUMBER,)), [(0, own) for own in np.linspace(-2, 2, count // 2)])
    classes = Classes(tuple(map(float, range(count))), tuple(range(count)))
    return replace(booster, class_labels=classes, link="softmax", start=(0.0,) * count), new_rows()[:10]


def large(classes):
    """100 rounds of full trees with 256 leaves."""
    random, table = np.random.default_rng(0), new_rows()[:40]
    booster = train(messy(classes=classes), True, rounds=1)
    trees = []
    for _ in range(100 * len(booster.start)):
        feature = np.append(random.choice(4, 255, p=[0.4, 0.4, 0.1, 0.1]), np.full(256, -1))
        towns = {
            node: (f"town {random.integers(6)}", "town 7") for node in np.flatnonzero(feature == 3).tolist()
        }
        threshold, value = random.normal(size=(2, 511))
        trees.append(tree(feature, threshold, random.random(511) < 0.5, value / 10, towns))
    return replace(booster, trees=tuple(trees)), table


# Each changes some row's class.
THRESHOLDS = [
    ("calibrated_two_classes", [0.9, 0.1]),
    ("two_of_four_classes", [5, 1, 0.1, 0.01]),
    ("calibrated_classes", [1, 0, 2, 1, 3]),
    ("forest", [0, 1, 2]),
]
