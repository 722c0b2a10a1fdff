"""Whole fits of the ranking loss, without a JVM."""

import numpy as np
import pyarrow as pa
import pytest
from pytest import approx

from sparkgb import InputError
from sparkgb.core.binned import queries
from sparkgb.core.boost.ranking.queries import Ranking
from sparkgb.core.data import raw_blocks
from sparkgb.core.data.roles import Targets
from tests.data import as_vectors, names_of, partitions_of, run, searches

TABLE = searches()
QUERY = TABLE["group"].to_numpy()


def rank(tables, **settings):
    return run(tables, loss="lambdarank", **settings)


def ranking_of(booster, table):
    table = table.sort_by([("group", "ascending"), ("label", "ascending")])
    query = table["group"].to_numpy()
    starts = np.flatnonzero(np.diff(query, prepend=-1, append=-1))
    return Ranking(Targets(table["label"].to_numpy(), query_starts=starts), booster.predict(table))


def with_columns(table=TABLE, **columns):
    for name, values in columns.items():
        table = table.append_column(name, [values])
    return table


def test_it_learns_to_order_new_queries():
    new = searches(seed=1)
    before, after = (ranking_of(rank(TABLE, rounds=rounds)[0], new).ndcg(10).mean() for rounds in (0, 40))
    assert before < 0.7 and after > 0.88


@pytest.mark.parametrize("settings", [{}, {"sample_rate": 0.6}, {"tuned": ("rounds",)}], ids=str)
def test_the_model_is_the_same_however_the_queries_are_split(settings, monkeypatch):
    table = pa.concat_tables([TABLE, TABLE.slice(0, 300)])  # whose copies tie in everything
    query = table["group"].to_numpy()
    table = with_columns(table, weight=1.5 + query % 3, validation=query % 4 == 0)
    booster, progress = rank(table, metric="ndcg@5", **settings)
    monkeypatch.setattr(queries.gathered, "__defaults__", (None, 4000))
    for parts in (2, 7):
        other, others = rank(partitions_of(table, parts), metric="ndcg@5", **settings)
        assert other.to_json() == booster.to_json()
        assert (others.objective, others.validation) == (progress.objective, progress.validation)


def test_the_names_of_the_queries_do_not_matter():
    twice = pa.concat_tables([TABLE, TABLE.set_column(5, "group", [QUERY + 1000])])
    renamed = twice.set_column(5, "group", [names_of(twice["group"].to_numpy())])
    assert (
        rank(twice, sample_rate=0.7)[0].to_json()
        == rank(partitions_of(renamed, 3), sample_rate=0.7)[0].to_json()
    )


def test_a_query_may_have_both_sparse_and_dense_blocks(monkeypatch):
    random = np.random.default_rng(0)
    x = random.normal(size=(400, 20)) * (random.random((400, 20)) < 0.1)
    label, group = np.digitize(x.sum(axis=1), [0.1, 1]) * 1.0, np.arange(400) % 9
    dense, mixed = (
        with_columns(as_vectors(x, label, np.arange(400) < stop), group=group) for stop in (0, 200)
    )
    monkeypatch.setattr(raw_blocks, "RAW_BLOCK_BYTES", 4000)
    assert rank(mixed)[0].to_json() == rank(dense)[0].to_json()


def test_the_histories_are_means_over_queries_by_their_weight():
    table = with_columns(weight=1.0 + QUERY % 5, validation=QUERY >= 60)
    booster, progress = rank(table, metric="map@3", other_metrics=("ndcg@4", "loss"), patience=9)
    weight, ranking = 1.0 + np.arange(80) % 5, ranking_of(booster, table)
    by_query = ranking.average_precision(3), ranking.ndcg(4), 1 - ranking.ndcg(30)
    assert progress.metrics[booster.rounds] == approx(
        [np.average(own[60:], weights=weight[60:]) for own in by_query]
    )
    assert progress.objective[booster.rounds] == approx(np.average(by_query[2][:60], weights=weight[:60]))


def test_a_heavy_query_wins_whatever_the_unit_of_the_weights():
    x, query = np.tile([0.0, 1.0], 50), np.repeat(np.arange(50), 2)
    table = pa.table({"x": x, "label": np.where(query < 40, x, 1 - x), "group": query})
    even, heavy, scaled = (
        rank(with_columns(table, weight=np.where(query < 40, 1, more) * unit))[0].predict([[0], [1]])
        for more, unit in ((1, 1.0), (20, 1.0), (20, 1e-6))
    )
    assert even[0] < even[1] and heavy[0] > heavy[1] and scaled == approx(heavy)


@pytest.mark.parametrize("column", ["group", "label"])
def test_queries_of_one_row_or_one_label_teach_nothing(column):
    values = {"group": np.arange(len(TABLE)), "label": QUERY % 3 * 1.0}[column]
    booster, progress = rank(TABLE.drop([column]).append_column(column, [values]))
    assert not booster.predict(TABLE).any() and progress.objective == approx([0] * 6)


def test_one_query_of_a_hundred_thousand_rows():
    x = np.random.default_rng(0).normal(size=100_000)
    table = pa.table({"x": x, "label": np.digitize(x, [0, 1, 2]) * 1.0, "group": np.zeros(len(x), int)})
    booster, progress = rank(partitions_of(table, 3), rounds=10)
    assert ranking_of(booster, table).ndcg(10) == approx([1]) and progress.objective[0] > 0.5


def test_an_id_that_a_query_shares_does_not_give_its_labels_away():
    random, query = np.random.default_rng(0), np.repeat(np.arange(1500), 8)
    label = np.digitize(random.normal(size=len(query)) + random.normal(size=500)[query // 3], [0, 1]) * 1.0
    table = pa.table({"user": names_of(query // 3), "label": label, "group": query})
    booster, progress = rank(table, rounds=20)
    assert booster.statistics.tables
    assert progress.objective[-1] == progress.objective[0]


def test_auto_tune_keeps_the_defaults_if_there_is_only_one_query(caplog):
    table = TABLE.drop(["group"]).append_column("group", [np.zeros(len(TABLE))])
    assert rank(table, tuned=("rounds",))[0].rounds == 5 and "too few queries" in caplog.text


@pytest.mark.parametrize(
    ("column", "values", "message"),
    [
        ("validation", np.arange(len(TABLE)) == 100, "validation column 'validation' cuts through a query"),
        ("weight", 1.0 + (np.arange(len(TABLE)) == 100), "weight column 'weight' varies within a query"),
        ("group", pa.array(QUERY, mask=QUERY == 3), "group column 'group' has a null"),
        ("group", np.where(QUERY == 3, np.nan, QUERY), "group column 'group' has a null or NaN"),
        ("label", QUERY % 3 - 1.0, "label column 'label' has the value -1, but a grade"),
        ("label", QUERY * 1.0, "label column 'label' has the value 79, but a grade"),
    ],
)
def test_bad_input_is_refused(column, values, message):
    table = TABLE.drop([column] if column in TABLE.column_names else []).append_column(column, [values])
    with pytest.raises(InputError, match=message):
        rank(partitions_of(table, 3))


def test_a_query_beyond_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(queries, "MOST_QUERY_ROWS", 1000)
    monkeypatch.setattr(queries.gathered, "__defaults__", (None, 4000))
    with pytest.raises(InputError, match="group column 'group' has a query beyond the limit of 1,000 rows"):
        rank(TABLE.drop(["group"]).append_column("group", [np.zeros(len(TABLE))]))
