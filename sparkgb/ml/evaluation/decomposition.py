"""Splits a regressor's squared error into bias squared, variance and noise."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

from pyspark.ml import Estimator
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from sparkgb.core.base.errors import InputError
from sparkgb.core.grow.sampling import MAX_DRAWS
from sparkgb.ml.columns import check_frame, column, find, find_all

_OWN = "sparkgb_"  # the prefix of our working columns


@dataclass(frozen=True)
class BiasVariance:
    """error = bias_squared + variance + noise. Bias and noise are known apart only from the true function."""

    error: float
    variance: float
    bias_squared_plus_noise: float
    bias_squared: float | None
    noise: float | None

    def __str__(self) -> str:
        if self.noise is None:
            return (
                f"error {self.error:.6g} = (bias^2 + noise) {self.bias_squared_plus_noise:.6g} + variance "
                f"{self.variance:.6g}; bias and noise cannot be told apart without truthCol"
            )
        terms = {"bias^2": self.bias_squared, "variance": self.variance, "noise": self.noise}
        return f"error {self.error:.6g} = " + " + ".join(f"{name} {term:.6g}" for name, term in terms.items())


def bias_variance(
    estimator: Estimator,
    train: DataFrame,
    test: DataFrame,
    numResamples: int = 10,
    truthCol: str | None = None,
    seed: int = 0,
) -> BiasVariance:
    """Refit any Spark ML regressor, or a Pipeline that ends in one, on bootstrap resamples of `train`.

    `truthCol` names a column of `test` with the true function, that is, the label without its noise.
    """
    if numResamples < 2:
        raise InputError(f"numResamples must be at least 2, not {numResamples}")
    for frame in (train, test):
        check_frame(frame)
        find_all(frame, tuple(frame.columns), "the")  # each is selected by name below
    last = estimator.getStages()[-1] if hasattr(estimator, "getStages") else estimator
    last = last.getEstimator() if hasattr(last, "getEstimator") else last
    label = find(test, last.getOrDefault("labelCol"), "label").column.cast("double")
    truth = find(test, truthCol, "truth").column.cast("double") if truthCol else label
    scored = test
    names: list[str] = []
    for number, resample in enumerate(_resamples(train, numResamples, seed)):
        prediction = column(last.getOrDefault("predictionCol")).alias(f"{_OWN}{number}")
        scored = (
            estimator.fit(resample).transform(scored).select(*map(column, test.columns), *names, prediction)
        )
        names.append(f"{_OWN}{number}")
    rows = scored.select(F.array(*names).alias("all"), label.alias("label"), truth.alias("truth"))
    rows = rows.withColumn("mean", _mean_of(F.col("all")))
    error, variance, noise, count, usable = rows.select(
        F.avg(_mean_of(F.transform("all", lambda one: (one - F.col("label")) ** 2))),
        F.avg(_mean_of(F.transform("all", lambda one: (one - F.col("mean")) ** 2))),
        F.avg((F.col("label") - F.col("truth")) ** 2),
        F.count("*"),
        F.count_if(F.abs(F.col("label") + F.col("truth")) < math.inf),
    ).collect()[0]
    if not count or usable < count:
        raise InputError(
            "test must have rows, and its label and truth columns no null, NaN or infinite value"
        )
    # The spread about the resamples' own mean falls short of the variance by one part in numResamples.
    variance *= numResamples / (numResamples - 1)
    # Bias is taken as the remainder: that is unbiased, and the terms then add up on a finite test set too.
    rest = error - variance
    return BiasVariance(error, variance, rest, *((rest - noise, noise) if truthCol else (None, None)))


def _mean_of(values: Column) -> Column:
    return F.aggregate(values, F.lit(0.0), lambda total, one: total + one) / F.size(values)


def _resamples(train: DataFrame, count: int, seed: int) -> Iterator[DataFrame]:
    """Each row occurs Poisson(1) times, drawn from its values, so that partitioning does not matter."""
    own = [column(name) for name in train.columns]
    content, copy = F.col(f"{_OWN}content"), F.col(f"{_OWN}copy")
    keyed = train.select(*own, F.md5(F.to_json(F.struct(*own), {"timeZone": "UTC"})).alias(f"{_OWN}content"))
    keyed = keyed.withColumn(f"{_OWN}copy", F.row_number().over(Window.partitionBy(content).orderBy(content)))
    limits = list(itertools.accumulate(math.exp(-1) / math.factorial(draws) for draws in range(MAX_DRAWS)))
    for number in range(count):
        uniform = F.pmod(F.xxhash64(content, copy, F.lit(seed), F.lit(number)), F.lit(2**40)) / 2**40
        draws = F.size(F.filter(F.array(*map(F.lit, limits)), lambda limit: limit <= uniform))  # noqa: B023
        yield keyed.select(*own, F.explode(F.array_repeat(F.lit(0), draws)).alias(f"{_OWN}draw")).select(*own)
