"""Seeded tables, and fits of them without a JVM."""

import numpy as np
import pyarrow as pa

from sparkgb import Loss
from sparkgb.core.boost import training
from sparkgb.core.boost.local import LocalEngine
from sparkgb.core.boost.losses.registry import LOSS_PARAMS
from sparkgb.core.boost.settings import Settings

FEATURES = ["a", "b", "count", "town"]


def messy(rows=600, classes=0, seed=0):
    """Numbers and categories with gaps, and a positive label or that many classes."""
    random = np.random.default_rng(seed)
    a, b, count = random.normal(size=rows), random.uniform(-2, 2, rows), random.poisson(1.0, rows)
    town = random.integers(0, 12, rows)
    signal = np.sin(2 * a) + b * (count > 0) + np.cos(town * 2.0) + random.normal(0, 0.3, rows)
    label = np.exp(signal / 2).round(6)  # so that the table is the same on every CPU
    if classes:
        label = np.searchsorted(np.quantile(signal, np.arange(1, classes) / classes), signal) * 1.0
    return pa.table(
        {
            "a": pa.array(a, mask=random.random(rows) < 0.1),
            "b": b,
            "count": count,
            "town": pa.array([f"town {code}" for code in town], mask=town == 11),
            "label": label,
        }
    )


def names_of(codes):
    return np.char.add("id ", codes.astype(str))


def purchases(rows, classes=0):
    """Users with about twelve rows each, who have an effect of their own and a liking for each aisle."""
    random, users = np.random.default_rng(0), rows // 12
    price, user, aisle = (
        random.normal(size=rows),
        random.integers(0, users, rows),
        random.integers(0, 3, rows),
    )
    label = price + random.normal(size=users)[user] + random.normal(size=(users, 3))[user, aisle] + aisle / 2
    label = (label + random.normal(0, 0.3, rows)).round(6)
    if classes:
        label = np.searchsorted(np.quantile(label, np.arange(1, classes) / classes), label) * 1.0
    return pa.table({"price": price, "user": names_of(user), "aisle": names_of(aisle), "label": label})


def searches(queries=80, seed=0):
    """Queries of 1 to 29 rows with grades from 0 to 3. Some queries are easier than others."""
    random = np.random.default_rng(seed)
    query = np.repeat(np.arange(queries), random.integers(1, 30, queries))
    table = messy(len(query), seed=seed)
    grade = np.digitize(
        np.log(table["label"].to_numpy()) + random.normal(0, 0.5, queries)[query], [0, 0.5, 1]
    )
    return table.set_column(4, "label", [grade * 1.0]).append_column("group", [query])


def lifetimes(rows=600, scale=0.5, seed=0, noise="normal"):
    """Times whose log has the median a + b / 2. About a third are censored."""
    random = np.random.default_rng(seed)
    a, b = random.normal(size=(2, rows)).round(6)
    draws = {
        "normal": random.normal(size=rows),
        "logistic": random.logistic(size=rows),
        "extreme": np.log(random.exponential(size=rows) / np.log(2)),
    }
    time, end = np.exp(a + b / 2 + scale * draws[noise]), np.exp(random.normal(0.8, 1, rows))
    return pa.table({"a": a, "b": b, "label": np.minimum(time, end).round(6) + 1e-6, "censor": time <= end})


def held_out_loss(booster, table):
    """The RMSE, or the log loss of classes that count from 0."""
    predicted, label = booster.predict(table), table["label"].to_numpy()
    if booster.classes:
        return -np.log(predicted[np.arange(len(label)), label.astype(int)]).mean()
    return np.sqrt(np.mean((predicted - label) ** 2))


def of_matrix(x, y, **others):
    return pa.table({**{f"f{i}": x[:, i] for i in range(x.shape[1])}, "label": y, **others})


def as_vectors(x, y, is_sparse):
    """The fields of Spark's vectors, with the rows that `is_sparse` marks stored sparsely."""
    slots = [np.flatnonzero(row) if sparse else None for row, sparse in zip(x, is_sparse, strict=True)]
    return pa.table(
        {
            "size": pa.array([None if own is None else x.shape[1] for own in slots], pa.int32()),
            "indices": pa.array([[] if own is None else own for own in slots], pa.list_(pa.int32())),
            "values": [row if own is None else row[own] for row, own in zip(x, slots, strict=True)],
            "label": y,
        }
    )


def partitions_of(table, count, seed=0):
    """Shuffled into tables of uneven size, of which one is empty."""
    random = np.random.default_rng(seed)
    cuts = np.sort(random.integers(0, len(table), count - 1))
    return [table.take(rows) for rows in np.split(random.permutation(len(table)), cuts)] + [table.slice(0, 0)]


def run(tables, has_classes=False, **settings):
    """A loss's own numbers go by the names of their Params."""
    tables = tables if isinstance(tables, list) else [tables]
    usual = {"rounds": 5, "loss": "logistic" if has_classes else "squared"}
    usual["loss_params"] = {name: settings.pop(name) for name in LOSS_PARAMS if name in settings}
    trained = training.train(LocalEngine(tables, has_classes), Settings(**usual | settings))
    return trained.booster, trained.progress


def train(tables, has_classes=False, **settings):
    return run(tables, has_classes, **settings)[0]


PLAIN = {"reg_lambda": 0.0, "min_child_weight": 0.0}  # textbook trees


class LogCosh(Loss):
    def value(self, y, f):
        return np.logaddexp(f - y, y - f) - np.log(2)

    def gradient(self, y, f):
        return np.tanh(f - y)
