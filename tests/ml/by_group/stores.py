"""Tables of several stores, and what a store's own model gives."""

import pyarrow as pa

from tests.data import messy
from tests.frames import to_frame


def of_stores(spark, tables):
    """From each store's table. The rows are mixed, and each has an "id"."""
    whole = pa.concat_tables(
        table.append_column("store", pa.array([store] * len(table), pa.string()))
        for store, table in tables.items()
    )
    whole = whole.append_column("id", pa.array(range(len(whole))))
    return to_frame(spark, whole.sort_by(whole.column_names[0]))


def three_tables(classes=0):
    return {store: messy(rows, classes, seed=rows) for store, rows in {"a": 300, "b": 120, "c": 200}.items()}


def rows_of(frame, store):
    return frame.where(frame.store == store)


def assert_fits_alone(estimator, frame, grouped, stores):
    for store in stores:
        own, alone = grouped.modelFor(store), estimator.fit(rows_of(frame, store))
        assert type(own) is type(alone) and own.booster.to_json() == alone.booster.to_json()
        assert own.extractParamMap() == alone.extractParamMap()
        assert own.summary.validationHistory == alone.summary.validationHistory


def assert_scores_alone(grouped, frame):
    """Rows of other stores must have nulls."""
    scored = grouped.transform(frame)
    added = scored.columns[len(frame.columns) :]
    expected = {row.id: (*row, *[None] * len(added)) for row in frame.collect()}
    for store in grouped.groups:
        alone = grouped.modelFor(store).transform(rows_of(frame, store))
        assert alone.dtypes == scored.dtypes
        expected |= {row.id: tuple(row) for row in alone.collect()}
    assert {row.id: tuple(row) for row in scored.collect()} == expected
    return scored
