from itertools import product

import numpy as np
import pyarrow as pa
import pytest

from sparkgb import InputError
from sparkgb.core.model.export.formulas import sorting_network
from tests import postgres as postgres_server
from tests.core.model.export import cases
from tests.core.model.export.cases import CASES, ODD
from tests.core.model.export.runtimes import DuckDB, Postgres, Spark, assert_agree, expected

pytestmark = pytest.mark.floor

# All that Spark spells in its own way. The other cases differ only in arithmetic, and are slow there.
FOR_SPARK = ("numbers", "times", "numeric_categories", "calibrated_two_classes", "pair_statistics")
FAR_ZONE = "America/Los_Angeles"


@pytest.fixture(scope="module")
def duckdb():
    engine = DuckDB()
    engine.execute(f"SET TimeZone = '{FAR_ZONE}'")
    return engine


@pytest.fixture(scope="module")
def postgres():
    pytest.importorskip("psycopg")
    if postgres_server.programs() is None:
        pytest.skip("PostgreSQL's server is not installed")
    with postgres_server.server() as connection:
        connection.execute(f"SET TimeZone = '{FAR_ZONE}'")
        yield Postgres(connection)


@pytest.fixture(scope="module")
def spark_sql(spark, tmp_path_factory):
    session = spark.newSession()
    session.conf.set("spark.sql.session.timeZone", FAR_ZONE)
    session.conf.set("spark.sql.ansi.enabled", True)
    return Spark(session, tmp_path_factory.mktemp("tables"))


@pytest.fixture(params=["duckdb", "postgres", "spark_sql"])
def engine(request):
    return request.getfixturevalue(request.param)


def check(engine, booster, rows, name="scored"):
    assert_agree(engine.predict(booster, rows, name), expected(booster, rows))


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("engine", ["duckdb", "postgres"], indirect=True)
def test_the_query_predicts_as_we_do(engine, name):
    check(engine, *CASES[name]())


@pytest.mark.parametrize(
    "name", [name if name in FOR_SPARK else pytest.param(name, marks=pytest.mark.cluster) for name in CASES]
)
def test_spark_predicts_as_we_do(spark_sql, name):
    check(spark_sql, *CASES[name]())


@pytest.mark.parametrize(("name", "thresholds"), cases.THRESHOLDS)
@pytest.mark.parametrize(
    "engine", ["duckdb", "postgres", pytest.param("spark_sql", marks=pytest.mark.cluster)], indirect=True
)
def test_thresholds_choose_the_class(engine, name, thresholds):
    booster, rows = CASES[name]()
    engine.load("scored", rows)
    found = engine.run(booster.to_sql("scored", engine.dialect, thresholds), rows)
    assert_agree(found, expected(booster, rows, thresholds))


@pytest.mark.cluster
@pytest.mark.parametrize("name", FOR_SPARK)
def test_spark_needs_no_ansi_mode(spark, tmp_path, name):
    session = spark.newSession()
    session.conf.set("spark.sql.ansi.enabled", False)
    check(Spark(session, tmp_path), *CASES[name]())


@pytest.mark.cluster
def test_a_hundred_rounds_of_256_leaves_for_seven_classes(engine):
    check(engine, *cases.large(7))


def test_names_stay_text(engine):
    check(engine, *cases.odd_text(), name="".join(ODD)[:50] + "`.")


@pytest.mark.parametrize("engine", ["duckdb", "postgres"], indirect=True)
def test_dots_lead_into_schemas(engine):
    booster, rows = cases.survival()
    engine.load("scored", rows)
    engine.execute('CREATE SCHEMA "my.shop"; CREATE TABLE "my.shop"."Order" AS SELECT * FROM scored')
    assert_agree(engine.run(booster.to_sql("`my.shop`.Order", engine.dialect), rows), expected(booster, rows))


def test_categories_match_exactly_in_any_collation(engine):
    collation = {"duckdb": "NOCASE", "postgres": "loose", "spark": "UTF8_LCASE"}[engine.dialect]
    if engine.dialect == "spark" and engine.spark.version < "4":
        pytest.skip("Spark has collations from 4.0")
    if engine.dialect == "postgres":
        engine.execute("CREATE COLLATION loose (provider=icu, locale='und-u-ks-level2', deterministic=false)")
    booster, rows = cases.two_classes()
    rows = cases.changed(rows, town=[town and town.upper() for town in rows["town"].to_pylist()])
    engine.load("cased", rows)
    columns = f"a, b, count, town COLLATE {collation} AS town, label, place"
    engine.execute(f"CREATE TEMPORARY VIEW uncased AS SELECT {columns} FROM cased")
    assert_agree(engine.run(booster.to_sql("uncased", engine.dialect), rows), expected(booster, rows))


def test_a_bad_offset_gives_nulls_and_a_huge_one_infinity(engine):
    booster, rows = cases.poisson()
    rows = cases.changed(rows[:5], offset=pa.array([None, np.nan, -np.inf, 800.0, -800.0]))
    np.testing.assert_allclose(engine.predict(booster, rows)[:, 0], [np.nan] * 3 + [np.inf, 0], atol=1e-300)


def test_the_query_can_be_a_view_that_is_filtered(engine):
    booster, rows = cases.calibrated_classes()
    engine.load("unfiltered", rows)
    engine.execute(f"CREATE TEMPORARY VIEW predicted AS {booster.to_sql('unfiltered', engine.dialect)}")
    names, found = engine.rows("SELECT * FROM predicted WHERE probability_4 > 0.3")
    assert names[-6:] == ["prediction", *(f"probability_{place}" for place in range(5))]
    assert len(found) == (booster.predict(rows)[:, 4] > 0.3).sum() > 0


@pytest.mark.parametrize("engine", ["duckdb", "postgres"], indirect=True)
def test_a_thousand_classes(engine):
    check(engine, *cases.of_many_classes(1000))


def test_bad_arguments_are_refused():
    booster, _ = cases.survival()
    with pytest.raises(
        InputError, match="dialect must be one of 'spark', 'duckdb', 'postgres', not 'oracle'"
    ):
        booster.to_sql("rows", "oracle")
    with pytest.raises(InputError, match="table must be the name"):
        booster.to_sql("")
    with pytest.raises(InputError, match="NUL character"):
        booster.to_sql("a\0b", "postgres")


@pytest.mark.parametrize("count", range(1, 12))
def test_the_network_sorts_all_zeros_and_ones_and_so_anything(count):
    values = np.array(list(product((0, 1), repeat=count)))
    for pairs in sorting_network(count):
        for pair in pairs:
            values[:, pair] = np.sort(values[:, pair])
    assert (np.diff(values) >= 0).all()
