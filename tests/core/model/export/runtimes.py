"""Runs exported models on an Arrow table. Each function gives a matrix with the columns of `expected`."""

import numpy as np
import pyarrow as pa

from sparkgb.core.data.features import as_numbers
from sparkgb.core.model.readout import QUANTILES
from sparkgb.ml.outputs import class_outputs

POSTGRES_TYPES = {
    "double": "float8",
    "float": "float4",
    "int32": "int4",
    "int64": "int8",
    "date32[day]": "date",
}


def expected(booster, table, thresholds=None):
    """The prediction, and then any probabilities or quantiles."""
    if booster.classes:
        found = class_outputs(
            booster, booster.scores(table).reshape(len(table), -1).T, booster.rounds, thresholds
        )
        return np.column_stack([found["prediction"], found["probability"]])
    quantiles = [booster.quantiles(table)] if booster.loss["name"] == QUANTILES else []
    return np.column_stack([booster.predict(table), *quantiles])


def expected_of_lightgbm(booster, table):
    """It gives no class, and only the second probability of two if one score stands for both."""
    found = booster.predict(table).reshape(len(table), -1)
    return found[:, 1:] if booster.link == "logit" and found.shape[1] == 2 else found


def assert_agree(found, wanted):
    np.testing.assert_allclose(found, wanted, rtol=0, atol=1e-9, equal_nan=False)


def in_utc(times, zone):
    return pa.array(times.to_pandas().dt.tz_localize(zone)).cast(pa.timestamp("us", "UTC"))


def numbers_of(booster, table, name):
    """As the model reads them, with times in its zones."""
    column, schema = table[name].combine_chunks(), booster.schema
    zones = {schema.name(feature): zone for feature, zone in schema.time_zones.items()}
    return as_numbers(in_utc(column, zones[name]) if name in zones and not column.type.tz else column)


def onnx_session(model):
    import onnxruntime

    return onnxruntime.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])


def in_onnx(session, booster, table, missing=""):
    def fed(own):
        if own.name == "features":
            return np.column_stack([as_numbers(x.combine_chunks()) for x in table.columns[: own.shape[1]]])
        column = table[own.name].combine_chunks()
        if own.type == "tensor(string)":
            return column.cast(pa.string()).fill_null(missing).to_numpy(zero_copy_only=False)[:, None]
        return numbers_of(booster, table, own.name)[:, None]

    return np.column_stack(session.run(None, {own.name: fed(own) for own in session.get_inputs()}))


def for_lightgbm(booster, table):
    import pandas as pd

    schema, columns = booster.schema, {}
    for feature in range(schema.width):
        column = table[schema.name(feature)].combine_chunks()
        if feature not in schema.categorical:
            columns[feature] = numbers_of(booster, table, schema.name(feature))
        else:
            is_number = pa.types.is_temporal(column.type) or pa.types.is_decimal(column.type)
            values = as_numbers(column) if is_number else column.to_pylist()
            columns[feature] = pd.Categorical(
                pd.array(values) if pa.types.is_integer(column.type) else values
            )
    if booster.offset_column:
        columns[schema.width] = table[booster.offset_column].to_numpy()
    return pd.DataFrame(columns)


def in_lightgbm(text, booster, table):
    import lightgbm

    return lightgbm.Booster(model_str=text).predict(for_lightgbm(booster, table)).reshape(len(table), -1)


def quoted(name, quote='"'):
    return quote + name.replace(quote, 2 * quote) + quote


class Engine:
    """`load` makes a table of that name, and `rows` gives a query's column names and rows."""

    def run(self, query, table):
        """The added columns of a query over a table that `load` has numbered."""
        names, rows = self.rows(query)
        assert names[: table.num_columns + 2] == [*table.column_names, "place", "prediction"]
        found = np.array([row[table.num_columns :] for row in rows], float)
        return found[np.argsort(found[:, 0]), 1:]

    def predict(self, booster, table, name="scored"):
        self.load(name, table)
        return self.run(booster.to_sql(quoted(name, "`"), self.dialect), table)

    def load(self, name, table):
        self._load(name, table.append_column("place", [np.arange(len(table))]))


class DuckDB(Engine):
    dialect = "duckdb"

    def __init__(self):
        import duckdb

        self.connection = duckdb.connect()
        self.execute = self.connection.execute

    def _load(self, name, table):
        self.connection.register("arrow_rows", table)
        self.execute(f"CREATE OR REPLACE TABLE {quoted(name)} AS SELECT * FROM arrow_rows")

    def rows(self, query):
        cursor = self.execute(query)
        return [column[0] for column in cursor.description], cursor.fetchall()


class Postgres(Engine):
    dialect = "postgres"

    def __init__(self, connection):
        self.connection, self.execute = connection, connection.execute

    def _load(self, name, table):
        columns = ", ".join(f"{quoted(field.name)} {self._type(field.type)}" for field in table.schema)
        self.execute(f"DROP TABLE IF EXISTS {quoted(name)}; CREATE TABLE {quoted(name)} ({columns})")
        with self.connection.cursor().copy(f"COPY {quoted(name)} FROM STDIN") as copy:
            for row in zip(*(column.to_pylist() for column in table.columns), strict=True):
                copy.write_row(row)
        self.execute(f"ANALYZE {quoted(name)}")

    @staticmethod
    def _type(kind):
        if pa.types.is_timestamp(kind):
            return "timestamptz" if kind.tz else "timestamp"
        if pa.types.is_decimal(kind):
            return f"numeric({kind.precision}, {kind.scale})"
        return "bool" if pa.types.is_boolean(kind) else POSTGRES_TYPES.get(str(kind), "text")

    def rows(self, query):
        cursor = self.execute(query)
        return [column.name for column in cursor.description], cursor.fetchall()


class Spark(Engine):
    dialect = "spark"

    def __init__(self, spark, folder):
        self.spark, self.execute, self._folder, self._files = spark, spark.sql, folder, 0

    def _load(self, name, table):
        import pyarrow.parquet as pq

        self._files += 1
        path = self._folder / f"{self._files}.parquet"
        pq.write_table(table.rename_columns([f"c{place}" for place in range(table.num_columns)]), path)
        frame = self.spark.read.parquet(str(path)).toDF(*table.column_names)
        self.spark.conf.set("spark.sql.variable.substitute", False)  # or it would change the name
        frame.createOrReplaceTempView(quoted(name, "`"))
        self.spark.conf.unset("spark.sql.variable.substitute")

    def rows(self, query):
        frame = self.execute(query)
        return frame.columns, frame.collect()
