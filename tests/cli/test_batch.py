"""`sparkgb score` as a batch job: tables, partitions, chosen columns, and models that Python saved."""

import json
import shutil

import pandas as pd
import pytest
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.feature import RFormula, SQLTransformer, StringIndexer, VectorAssembler
from pytest import approx

from sparkgb import GBTClassifier, GBTRegressionModel, InputError, ModelFormatError
from sparkgb.cli.reading.saves import load_model, load_pipeline
from sparkgb.cli.writing.tables import Table
from tests.data import messy, train

SCORE = "score --data @in.parquet --model @model"
ODD = "it's `a`.${x}"


@pytest.fixture(scope="module")
def model(spark):
    return GBTRegressionModel(train(messy(), rounds=2, max_depth=1))


@pytest.fixture
def rows(model, tmp_path):
    """With the model as `save` writes it."""
    model.save(str(tmp_path / "model"))
    rows = messy().to_pandas()[:20].assign(id=range(20), day=["mon", "tue"] * 10, **{ODD: "x"})
    rows.to_parquet(tmp_path / "in.parquet")
    return rows


@pytest.fixture
def database(spark):
    spark.sql("CREATE DATABASE shop")
    yield
    spark.sql("DROP DATABASE shop CASCADE")


@pytest.mark.floor
def test_a_partitioned_folder_of_chosen_columns(sparkgb, tmp_path, model, rows):
    command = f"{SCORE} --overwrite --output @scores --keep ID"
    sparkgb(command, ODD, "--partition-by", "day")
    scores = pd.read_parquet(tmp_path / "scores").sort_values("id")
    assert list(scores) == ["id", ODD, "prediction", "day"]
    assert scores.prediction.tolist() == model.booster.predict(rows).tolist()
    assert "no column 'nothing'" in sparkgb(f"{command} nothing", status=1)
    assert "--partition-by names 'week'" in sparkgb(f"{command} --partition-by week", status=1)
    assert "needs a folder" in sparkgb(f"{SCORE} --output @a.csv --partition-by day", status=2)

    (tmp_path / "scores" / "day=mon" / "mine.parquet").touch()
    assert "never replaced" in sparkgb(command, status=1)
    (tmp_path / "scores" / "day=mon" / "mine.parquet").unlink()
    rows.assign(prediction="earlier").to_parquet(tmp_path / "in.parquet")
    sparkgb(command)
    assert list(pd.read_parquet(tmp_path / "scores")) == ["id", "prediction"]


@pytest.mark.floor
def test_a_table_is_replaced_only_if_it_holds_scores_alone(sparkgb, spark, rows, database, monkeypatch):
    command = f"{SCORE} --partition-by day --output-table shop.scores"
    sparkgb(command)
    assert "--overwrite" in sparkgb(command, status=1)
    again = "score --data SHOP.scores --model @model --keep id --overwrite --output-table shop.scores"
    assert "is the input" in sparkgb(again, status=1)

    def rename(self, old, new, rename=Table._rename):
        if "incomplete" in old[-1]:
            raise OSError("the catalog is down")
        rename(self, old, new)

    with monkeypatch.context() as patch:
        patch.setattr(Table, "_rename", rename)
        assert "is down" in sparkgb(f"{command} --overwrite --keep id", status=1)
    assert spark.table("shop.scores").where("count IS NOT NULL").count() == 20
    sparkgb(f"{command} --overwrite --keep id")
    assert spark.table("shop.scores").toPandas().shape == (20, 3)
    assert spark.sql("SHOW TABLES IN shop").where("NOT isTemporary").count() == 1

    spark.sql("INSERT INTO shop.scores VALUES (1, 2.0, 'wed')")
    spark.sql("CREATE TABLE shop.mine (prediction double) USING parquet")
    for name, message in {"shop.scores": "never", "shop.mine": "never", "nowhere.a": "no database"}.items():
        assert message in sparkgb(f"{SCORE} --overwrite --output-table {name}", status=1)
    for name in ("a; DROP TABLE shop.mine", "`${env:HOME}`"):
        assert "must be a name" in sparkgb(f"{SCORE} --output-table", name, status=2)


@pytest.mark.floor
def test_a_pipeline_reads_csv_as_its_stages_need_it(sparkgb, spark, tmp_path):
    rows = pd.DataFrame({"x": [0.5, 1.5] * 10, "code": [3.0, 3.0, 4.0, 4.0] * 5})
    rows["y"] = ["yes" if code == 4 else "no" for code in rows.code]
    stages = [
        StringIndexer(inputCol="y", outputCol="label"),
        StringIndexer(inputCol="code", outputCol="index"),
        VectorAssembler(inputCols=["x", "index"], outputCol="features"),
        GBTClassifier(maxIter=2),
    ]
    frame = spark.createDataFrame(rows)
    pipeline = Pipeline(stages=stages).fit(frame)
    pipeline.save(str(tmp_path / "model"))
    rows.astype({"code": int}).to_csv(tmp_path / "data.csv", index=False)
    assert json.loads(sparkgb("evaluate --data @data.csv --model @model"))["accuracy"] == 1

    (tmp_path / "new.csv").write_text("x,code,y\n0.5,3,\n0.50,4,\n")
    sparkgb("score --data @new.csv --model @model --output @scores.csv")
    scores = pd.read_csv(tmp_path / "scores.csv")
    expected = pipeline.transform(frame).collect()
    assert list(scores)[:4] == ["x", "code", "y", "probability_0"]
    assert scores.probability_1.tolist() == approx([expected[at].probability[1] for at in (0, 2)])
    with pytest.raises(InputError, match="only score and evaluate"):
        load_model(spark, str(tmp_path / "model"))


def test_sql_in_a_pipeline_runs_only_when_allowed(sparkgb, tmp_path, model, rows):
    shutil.rmtree(tmp_path / "model")
    sql = SQLTransformer(statement="SELECT *, twice / 2 AS b FROM __THIS__")
    PipelineModel([PipelineModel([sql]), model]).save(str(tmp_path / "model"))
    rows.assign(twice=2 * rows.b).drop(columns=["b", ODD]).to_parquet(tmp_path / "in.parquet")
    assert "--allow-sql" in sparkgb(f"{SCORE} --output @scores", status=1)
    sparkgb(f"{SCORE} --output @scores --allow-sql")
    assert pd.read_parquet(tmp_path / "scores").prediction.tolist() == model.booster.predict(rows).tolist()


def test_no_other_class_is_loaded(spark, tmp_path, model):
    formula = RFormula(formula="~ id").fit(spark.range(2))
    PipelineModel([formula, model]).save(str(tmp_path))
    assert len(load_pipeline(spark, str(tmp_path))[0].members) == 1
    (outer,) = tmp_path.glob("stages/0_*/metadata/part-*")
    (inner,) = tmp_path.glob("stages/0_*/pipelineModel/stages/0_*/metadata/part-*")
    for file in (inner, outer):
        for name in ("this.Stage", "pyspark.ml.feature.JavaTransformer", "pyspark.ml.feature.PCA"):
            file.write_text(json.dumps(json.loads(file.read_text()) | {"class": name}))
            with pytest.raises(InputError, match=name):
                load_pipeline(spark, str(tmp_path))
    outer.write_text(json.dumps({"class": "org.apache.spark.ml.feature.Binarizer"}))
    (outer.parent / "another").write_text("{}")
    with pytest.raises(ModelFormatError, match="must hold one file"):
        load_pipeline(spark, str(tmp_path))
