"""The rounds alone, and prediction without Spark."""

from functools import partial
from statistics import median

import numpy as np
import pyarrow.parquet as pq
from sklearn.metrics import roc_auc_score

from benchmarks.common import in_new_process, print_table, reference, reference_folder, start_spark
from benchmarks.duels import HEADER, alternate, line, ours, quality, warmed_up
from sparkgb import GBTClassifier
from sparkgb.core.boost import training
from sparkgb.core.boost.fit import Fit
from sparkgb.core.boost.local import LocalEngine
from sparkgb.core.boost.loop import boost


def alone(options):
    import lightgbm
    import xgboost

    folder = reference_folder(options.kit, options.work)
    table, test = pq.read_table(folder / "train").slice(0, 1_000_000), pq.read_table(folder / "test")
    x, held = (part.drop(["label"]).to_pandas().to_numpy() for part in (table, test))
    y, data = table["label"].to_numpy(), LocalEngine([table], has_classes=True)
    fit = Fit(data.prepared(), ours()._settings())
    binned = [data.rows(fit.binner, fit.begin(None)[0].gradients.row_shape) for _ in range(options.repeats)]
    training.train(data, ours(maxIter=2)._settings())

    def boosting():
        plan, progress = fit.begin(None)
        boost(binned.pop(), plan, progress, lambda report: None)
        return progress

    shared = {"max_depth": 6, "learning_rate": 0.1, "max_bin": 255, "nthread": 1, "reg_lambda": 1}
    matrix = xgboost.QuantileDMatrix(x, y, max_bin=255, nthread=1)
    light = shared | {"objective": "binary", "num_leaves": 64, "verbose": -1, "use_quantized_grad": True}
    dataset = lightgbm.Dataset(x, y, params=light).construct()
    peers = [
        lambda: xgboost.train(shared | {"objective": "binary:logistic"}, matrix, 100),
        lambda: lightgbm.train(light, dataset, 100),
    ]
    (seconds, progress), (first, xgb), (second, lgb) = alternate([boosting, *peers], options.repeats)
    predictions = fit.booster(progress).scores(held), xgb.inplace_predict(held), lgb.predict(held)
    areas = [f"AUC {roc_auc_score(test['label'], found):.4f}" for found in predictions]
    work = "boosting alone, one thread"
    rows = [
        line(work, seconds, "XGBoost", first, *areas[:2]),
        line(work, seconds, "LightGBM, quantised", second, *areas[::2]),
    ]
    booster, matrix = fit.booster(progress), np.ascontiguousarray(x)
    for work, given, calls in (
        ("predict, 1,000,000 rows", matrix, 1),
        ("predict, one row, 10,000 times", matrix[:1], 10_000),
    ):
        actions = [
            partial(repeatedly, predict, given, calls) for predict in (booster.predict, xgb.inplace_predict)
        ]
        (seconds, _), (peer, _) = alternate(actions, options.repeats)
        rows.append(line(work, seconds, "XGBoost", peer))
    print_table(HEADER, rows)


def repeatedly(action, argument, times):
    for _ in range(times):
        action(argument)


def defaults(options):
    """LightGBM gets the depth, leaves and step that sparkgb chooses."""
    import lightgbm

    folder = reference_folder(options.kit, options.work)
    train, test = reference(warmed_up(options), folder)
    table, held = (pq.read_table(folder / part).to_pandas() for part in ("train", "test"))
    usual = {"objective": "binary", "num_leaves": 256, "max_depth": 10, "learning_rate": 0.25}
    usual |= {"num_threads": 2, "max_bin": 255, "verbose": -1}
    dataset = lightgbm.Dataset(table.drop(columns="label"), table.label, params=usual).construct()
    phases = []

    def boosting():
        model = GBTClassifier().fit(train)
        phases.append(model.summary.seconds["boost"])
        return model

    peers = [
        partial(lightgbm.train, usual | {"use_quantized_grad": flag}, dataset, 100) for flag in (False, True)
    ]
    (_, model), *others = alternate([boosting, *peers], options.repeats)
    assert (model.getMaxLeaves(), model.getMaxDepth(), model.getStepSize()) == (256, 10, 0.25)
    rows = []
    for name, (seconds, peer) in zip(("LightGBM", "LightGBM, quantised"), others, strict=True):
        area = roc_auc_score(held.label, peer.predict(held.drop(columns="label")))
        rows.append(
            line(
                "boosting, default Params",
                median(phases),
                name,
                seconds,
                quality(model, test),
                f"AUC {area:.4f}",
            )
        )
    print_table(HEADER, rows)


def boosting_phase(folder, cpus, workers, repeats):
    train, _ = reference(start_spark(**{"spark.task.cpus": str(cpus)}), folder)
    ours(maxIter=2).fit(train.limit(10_000))
    runs = [
        [ours(numWorkers=count).fit(train).summary.seconds["boost"] for count in workers]
        for _ in range(repeats)
    ]
    return np.median(runs, axis=0).tolist()


def cores(options):
    folder = reference_folder(options.kit, options.work)
    one, two = in_new_process(boosting_phase, folder, 1, (1, 2), options.repeats)
    (threads,) = in_new_process(boosting_phase, folder, 2, (1,), options.repeats)
    print_table(
        HEADER,
        [
            line("boosting, two workers", two, "one core", one),
            line("boosting, one task of two CPUs", threads, "one core", one),
        ],
    )
