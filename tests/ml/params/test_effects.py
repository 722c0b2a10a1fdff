"""Each Param that shapes the model does what docs/params.md says. These fits need no JVM."""

import numpy as np
import pyarrow as pa
import pytest
from pytest import approx

from sparkgb import (
    AdaBoostClassifier,
    GBTClassifier,
    GBTRegressor,
    InputError,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sparkgb.core.grow import search_sample
from tests.data import LogCosh, messy, of_matrix, purchases
from tests.ml.params import test_effects_on_spark  # noqa: F401 (for what it covers)
from tests.ml.params.effects import (
    ALL,
    BOOSTED,
    CLASSIFIERS,
    COVERED,
    FORESTS,
    GBT,
    covers,
    fit,
    rows_for,
    run,
    small,
)

TEXTBOOK = {"regLambda": 0.0, "minChildWeight": 0.0}
LABELS = messy()["label"].to_numpy()

# One split is possible. On each side the labels are 0.3 from their mean, which is 0.5.
HALVES = pa.table({"x": [0.0] * 50 + [1.0] * 50, "label": [1.0] * 10 + [0.0] * 50 + [1.0] * 40})
HALF_GRADIENT = 15.0
HALF_HESSIAN = {GBTRegressor: 50.0, GBTClassifier: 12.5}


def at_leaves(tree, values):
    return values[tree.feature < 0]


def leaf_count(booster):
    return int((booster.trees[0].feature < 0).sum())


def rows_by_leaf(tree, rows):
    """In a first tree, where all rows have the same second derivative."""
    return at_leaves(tree, tree.cover) / tree.cover[0] * rows


def right_leaf(kind, **params):
    return fit(kind, HALVES, **params).trees[0].value[2, 0]


def features_of(tree):
    return set(tree.feature[tree.feature >= 0].tolist())


def with_validation(table):
    return table.append_column("validation", [np.arange(len(table)) % 3 == 0])


@pytest.mark.parametrize("kind", ALL)
def test_every_param_has_a_test_of_its_effect(kind):
    assert [param.name for param in kind().params if (kind, param.name) not in COVERED] == []


@covers("maxDepth", on=ALL)
def test_max_depth_is_the_most_splits_on_a_path(kind):
    assert [fit(kind, maxDepth=depth).trees[0].depth for depth in (1, 2, 4)] == [1, 2, 4]
    uneven = rows_for(kind).slice(0, 101)  # or AdaBoost's one leaf is no better than chance, and is dropped
    assert leaf_count(fit(kind, uneven, maxDepth=0)) == 1


@covers("maxLeaves", on=ALL)
def test_max_leaves_is_the_most_leaves_and_lifts_a_depth_of_zero(kind):
    assert [leaf_count(fit(kind, maxLeaves=leaves, maxDepth=0)) for leaves in (3, 7)] == [3, 7]
    assert leaf_count(fit(kind, maxLeaves=7, maxDepth=2)) == 4


@covers("maxLeaves", on=(GBTRegressor,))
def test_max_leaves_alone_takes_the_best_split_first_at_any_depth(kind):
    steep = pa.table({"x": np.arange(20.0), "label": 4.0 ** np.arange(20)})
    assert fit(kind, steep, maxLeaves=13, **TEXTBOOK).trees[0].depth == 12


@covers("maxBins", on=ALL)
def test_max_bins_is_the_most_ranges_that_a_feature_is_cut_into(kind):
    x = np.arange(600.0)
    table = pa.table({"x": x, "label": x // 100 % 2 if kind in CLASSIFIERS else x})
    assert [leaf_count(fit(kind, table, maxBins=bins, maxDepth=8)) for bins in (2, 4)] == [2, 4]


@covers("minInstancesPerNode", on=ALL)
def test_min_instances_counts_rows_whatever_they_weigh(kind):
    table = HALVES.append_column("weight", [[1.0] * 50 + [3.0] * 50])
    assert [leaf_count(fit(kind, table, minInstancesPerNode=rows)) for rows in (50, 51)] == [2, 1]


@covers("minWeightFractionPerNode", on=ALL)
def test_min_weight_fraction_is_a_share_of_the_weight(kind):
    table = HALVES.append_column("weight", [[1.0] * 50 + [3.0] * 50])
    assert [leaf_count(fit(kind, table, minWeightFractionPerNode=share)) for share in (0.24, 0.26)] == [2, 1]


@covers("minInfoGain", on=ALL)
def test_min_info_gain_is_the_fall_in_impurity_that_a_split_must_exceed(kind):
    variance, gini, newton = 0.3**2, 2 * 0.3**2, (0.3 / 0.25) ** 2
    fall = {GBTClassifier: newton, AdaBoostClassifier: gini, RandomForestClassifier: gini}.get(kind, variance)
    plain = TEXTBOOK if kind in GBT else {}
    below, above = (fit(kind, HALVES, minInfoGain=fall * factor, **plain) for factor in (0.99, 1.01))
    assert [len(features_of(tree)) for tree in below.trees] == [1]
    assert not any(features_of(tree) for tree in above.trees)


@covers("subsamplingRate", on=ALL)
def test_subsampling_rate_is_the_share_of_the_rows_in_a_round(kind):
    whole = fit(kind).trees[0].cover[0]
    shares = [fit(kind, subsamplingRate=rate).trees[0].cover[0] / whole for rate in (0.3, 0.7)]
    assert shares == approx([0.3, 0.7], abs=0.06)


@covers("sampledSearch", on=ALL)
def test_sampled_search_lets_a_large_table_be_searched_on_some_of_its_rows(kind):
    large = messy(search_sample.LEAST_ROWS, classes=2 * (kind in CLASSIFIERS))
    quick, full = (fit(kind, large, maxDepth=1, **how).trees[0] for how in ({"sampledSearch": True}, {}))
    assert quick.next_share < full.next_share == 1 and quick.cover[0] == full.cover[0]


def root_features(kind, strategy):
    """The 20 features get worse in turn, so each root takes the first of those that it may try."""
    label = np.arange(400) % 2 * 1.0
    x = np.where(np.arange(400)[:, None] < 8 * np.arange(1, 21), 1 - label[:, None], label[:, None])
    slow = {"stepSize": 1e-6} if kind in BOOSTED else {}
    booster = fit(kind, of_matrix(x, label), 30, maxDepth=1, featureSubsetStrategy=strategy, **slow)
    return [int(tree.feature[0]) for tree in booster.trees]


@covers("featureSubsetStrategy", on=ALL)
def test_feature_subset_strategy_is_how_many_features_a_node_tries(kind):
    assert set(root_features(kind, "all")) == {0}
    assert set(root_features(kind, "19")) <= {0, 1}
    assert np.mean(root_features(kind, "1")) == approx(9.5, abs=3)
    auto = {RandomForestClassifier: "sqrt", RandomForestRegressor: "onethird", AdaBoostClassifier: "all"}.get(
        kind, "0.6"
    )
    assert root_features(kind, "auto") == root_features(kind, auto)


@covers("treeFeatureSubsetStrategy", on=ALL)
def test_tree_feature_subset_strategy_is_how_many_features_a_tree_may_use(kind):
    x = np.random.default_rng(0).normal(size=(900, 12))
    label = x.sum(axis=1) > 0 if kind in CLASSIFIERS else x.sum(axis=1)
    for by_node in ("all", "1"):
        params = {"treeFeatureSubsetStrategy": "0.25", "featureSubsetStrategy": by_node, "maxDepth": 6}
        used = [features_of(tree) for tree in fit(kind, of_matrix(x, label * 1.0), 8, **params).trees]
        assert {len(own) for own in used} == {3} and len(set().union(*used)) > 6


def test_each_classs_tree_draws_its_own_features():
    x = np.random.default_rng(0).normal(size=(900, 12))
    table = of_matrix(x, np.digitize(x.sum(axis=1), [-1, 1]) * 1.0)
    trees = fit(GBTClassifier, table, treeFeatureSubsetStrategy="3").trees
    assert len({frozenset(features_of(tree)) for tree in trees}) == 3


@pytest.mark.parametrize(("strategy", "count"), [("onethird", 14), ("sqrt", 7), ("log2", 6), ("0.25", 10)])
def test_a_named_feature_subset_is_that_count_of_forty_features(strategy, count):
    x = np.random.default_rng(0).normal(size=(100, 40))
    named, *counted = (
        fit(RandomForestRegressor, of_matrix(x, x.sum(axis=1)), 3, featureSubsetStrategy=str(own)).to_json()
        for own in (strategy, count - 1, count, count + 1)
    )
    assert [named == other for other in counted] == [False, True, False]


@covers("impurity", on=(AdaBoostClassifier, RandomForestClassifier))
def test_impurity_picks_the_split(kind):
    """Of 40 + 40 rows, f0 sets 30 + 10 apart, which gini prefers, and f1 sets 0 + 15 apart."""
    row = np.arange(80)
    table = of_matrix(np.column_stack([(row < 30) | (row >= 70), row >= 65]) * 1.0, row // 40 * 1.0)
    roots = [fit(kind, table, impurity=name).trees[0].feature[0] for name in ("gini", "entropy")]
    assert roots == [0, 1]


@covers("impurity", on=(*GBT, RandomForestRegressor))
def test_other_trees_go_by_variance_even_if_asked_for_gini(kind):
    assert fit(kind, impurity="gini").to_json() == fit(kind, impurity="variance").to_json()


@covers("seed", on=ALL)
@pytest.mark.parametrize("sampling", [{"subsamplingRate": 0.5}, {"featureSubsetStrategy": "1"}, {}])
def test_seed_decides_both_kinds_of_sampling_and_nothing_else(kind, sampling):
    first, again, other = (fit(kind, maxDepth=3, seed=seed, **sampling).to_json() for seed in (1, 1, 2))
    assert first == again
    assert (first != other) == bool(sampling)


@covers("maxIter", on=BOOSTED)
def test_max_iter_is_the_number_of_rounds(kind):
    assert [fit(kind, maxIter=rounds).rounds for rounds in (0, 2, 5)] == [0, 2, 5]


@covers("stepSize", on=BOOSTED)
def test_step_size_shrinks_what_a_round_adds(kind):
    whole, quarter = (fit(kind, HALVES, stepSize=size) for size in (1.0, 0.25))
    added = whole.scores(HALVES) - whole.start
    assert np.abs(added).min() > 0.1
    assert quarter.scores(HALVES) - quarter.start == approx(added / 4)


@covers("maxDeltaStep", on=GBT)
def test_max_delta_step_caps_a_leaf_before_the_step_size(kind):
    others = [{"lossType": "absolute"}, {"quantileProbabilities": [0.4, 0.6]}] if kind is GBTRegressor else []
    for params in [{}, {"stepRule": "lineSearch"}, *others]:
        free, capped = (
            fit(kind, HALVES, stepSize=0.5, maxDeltaStep=most, **TEXTBOOK | params) for most in (0, 0.1)
        )
        assert np.abs(free.scores(HALVES) - free.start).max() > 0.1
        assert np.abs(capped.scores(HALVES) - capped.start).max() == approx(0.05)


@covers("callbacks", "maxTimeInSeconds", on=BOOSTED)
def test_a_callback_or_a_time_limit_ends_the_fit(kind):
    assert fit(kind, rounds=9, callbacks=lambda rounds, _: rounds == 4).rounds == 4
    assert [fit(kind, rounds=3, maxTimeInSeconds=seconds).rounds for seconds in (1e-9, 1e9)] == [1, 3]


@covers("quantileProbabilities", "quantilesCol", on=(GBTRegressor,))
def test_quantile_probabilities_are_the_shares_of_labels_below_the_quantiles(kind):
    """The column is tested with the other tasks."""
    quantiles = fit(kind, rounds=5, quantileProbabilities=[0.2, 0.7], maxDepth=2).quantiles(messy())
    assert (quantiles >= LABELS[:, None]).mean(axis=0) == approx([0.2, 0.7], abs=0.06)


def log_loss(y, predicted):
    return -np.log(predicted[np.arange(len(y)), y.astype(int)]).mean()


def auc(y, predicted):
    return (np.sign(predicted[y == 1, 1][:, None] - predicted[y == 0, 1]).mean() + 1) / 2


CLASS_METRICS = {"error": lambda y, predicted: np.mean(predicted.argmax(axis=1) != y), "auc": auc}
METRICS = {
    GBTRegressor: {
        "loss": lambda y, predicted: np.mean((predicted - y) ** 2) / 2,
        "rmse": lambda y, predicted: np.mean((predicted - y) ** 2) ** 0.5,
        "mae": lambda y, predicted: np.mean(np.abs(predicted - y)),
    },
    GBTClassifier: CLASS_METRICS | {"loss": log_loss},
    AdaBoostClassifier: CLASS_METRICS,
}


@covers("evalMetric", on=BOOSTED)
def test_the_model_ends_at_the_best_eval_metric_of_the_validation_rows(kind):
    table = with_validation(rows_for(kind))
    held_out = table.filter(table["validation"])
    for name, metric in METRICS[kind].items():
        booster, progress = run(small(kind, 8, evalMetric=name), table)
        best = (max if name == "auc" else min)(progress.validation)
        assert metric(held_out["label"].to_numpy(), booster.predict(held_out)) == approx(best, rel=1e-3)


@covers("earlyStoppingRounds", on=BOOSTED)
def test_early_stopping_rounds_is_how_far_a_fit_goes_past_its_best_round(kind):
    table = with_validation(rows_for(kind))
    for asked, expected in ((2, 2), (5, 5), (None, 20)):
        booster, progress = run(small(kind, 200, stepSize=1.0, maxDepth=3, earlyStoppingRounds=asked), table)
        assert len(progress.validation) - 1 == booster.rounds + expected


@covers("validationTol", on=BOOSTED)
def test_validation_tol_stops_at_the_first_round_that_gains_a_smaller_share(kind):
    table, params = with_validation(rows_for(kind)), {"stepSize": 0.3, "maxDepth": 2}
    history = np.array(run(small(kind, 20, **params), table)[1].validation)
    gains = history[:-1] / history[1:] - 1  # as a share of the new value, as in MLlib
    for tolerance in (0.02, 0.05):
        stopped = run(small(kind, 20, validationTol=tolerance, **params), table)[1].validation
        assert stopped == history[: np.flatnonzero(gains < tolerance)[0] + 2].tolist()


@covers("lossType", on=GBT)
def test_loss_type_is_the_loss_that_falls(kind):
    regression = {
        "squared": lambda y, f: (f - y) ** 2 / 2,
        "absolute": lambda y, f: np.abs(f - y),
        "poisson": lambda y, f: np.exp(f) - y * f,
        "gamma": lambda y, f: y * np.exp(-f) + f,
        LogCosh(): LogCosh().value,
    }
    classes = {
        "logistic": lambda y, f: np.logaddexp(0, f) - y * f,
        "exponential": lambda y, f: np.exp((0.5 - y) * f),
        LogCosh(): LogCosh().value,
    }
    table = rows_for(kind)
    y = table["label"].to_numpy()
    for loss, value in (classes if kind is GBTClassifier else regression).items():
        booster, progress = run(small(kind, 2, lossType=loss, maxDepth=2), table)
        fall = np.mean(value(y, booster.start[0]) - value(y, booster.scores(table)))
        assert fall > 0
        assert progress.objective[0] - progress.objective[-1] == approx(fall), loss


@covers("quantile", on=(GBTRegressor,))
@pytest.mark.parametrize("level", [0.2, 0.9])
def test_quantile_is_the_share_of_the_labels_below_the_prediction(kind, level):
    predicted = fit(kind, rounds=3, lossType="quantile", quantile=level, maxDepth=2).predict(messy())
    assert np.mean(predicted >= LABELS) == approx(level, abs=0.04)


@covers("variancePower", on=(GBTRegressor,))
@pytest.mark.parametrize("power", [1.2, 1.8])
def test_variance_power_is_the_tweedie_losss_power(kind, power):
    def loss(f):
        return np.mean(np.exp((2 - power) * f) / (2 - power) - LABELS * np.exp((1 - power) * f) / (1 - power))

    booster, progress = run(small(kind, lossType="tweedie", variancePower=power), messy())
    fall = loss(booster.start[0]) - loss(booster.scores(messy()))
    assert progress.objective[0] - progress.objective[1] == approx(fall)


@covers("huberDelta", on=(GBTRegressor,))
@pytest.mark.parametrize("delta", [0.9, 4.5])
def test_huber_delta_caps_an_outliers_pull(kind, delta):
    table = pa.table({"x": np.zeros(10), "label": [0.0] * 9 + [100.0]})
    assert fit(kind, table, lossType="huber", huberDelta=delta).start == approx([delta / 9])


@covers("stepRule", on=GBT)
def test_step_rule_gives_newton_leaves_or_one_searched_step(kind):
    """Under a link, Newton's step falls short of the best one along the tree, or overshoots it."""
    loss, newton_step = ("logistic", 1.2) if kind is GBTClassifier else ("poisson", 0.6)
    newton, searched = (
        fit(kind, HALVES, lossType=loss, stepRule=rule, stepSize=1.0, **TEXTBOOK)
        for rule in ("newton", "lineSearch")
    )
    assert newton.scores(HALVES)[-1] - newton.start[0] == approx(newton_step)
    assert searched.trees[0].value[1:, 0] == approx([-0.3, 0.3])  # the mean residuals
    best_step = np.log(4) if kind is GBTClassifier else np.arcsinh(0.6)
    assert searched.scores(HALVES)[-1] - searched.start[0] == approx(best_step)


@covers("regLambda", on=GBT)
@pytest.mark.parametrize("penalty", [0.0, 30.0])
def test_reg_lambda_is_added_to_a_leafs_second_derivative(kind, penalty):
    assert right_leaf(kind, regLambda=penalty) == approx(HALF_GRADIENT / (HALF_HESSIAN[kind] + penalty))


@covers("regAlpha", on=GBT)
def test_reg_alpha_is_taken_from_a_leafs_gradient(kind):
    assert right_leaf(kind, regAlpha=6.0, **TEXTBOOK) == approx((HALF_GRADIENT - 6) / HALF_HESSIAN[kind])
    assert leaf_count(fit(kind, HALVES, regAlpha=HALF_GRADIENT + 1)) == 1


@covers("minChildWeight", on=GBT)
def test_min_child_weight_is_the_least_second_derivative_in_a_leaf(kind):
    limits = (HALF_HESSIAN[kind], HALF_HESSIAN[kind] + 0.1)
    assert [leaf_count(fit(kind, HALVES, minChildWeight=limit)) for limit in limits] == [2, 1]


@covers("splitShrinkage", on=GBT)
def test_split_shrinkage_halves_a_split_that_gains_that_many_times_chance(kind):
    gain_over_chance = 100 * 0.3**2 / 0.5**2  # the sum of squares explained, over one row's variance
    whole, halved = (right_leaf(kind, splitShrinkage=own, **TEXTBOOK) for own in (0.0, gain_over_chance))
    assert whole == approx(HALF_GRADIENT / HALF_HESSIAN[kind])
    assert halved == approx(whole / 2)


@covers("monotoneConstraints", on=GBT)
@pytest.mark.parametrize(("direction", "moves"), [(1, {1}), (-1, {-1}), (0, {-1, 1})])
def test_monotone_constraints_give_the_only_way_that_a_feature_moves_f(kind, direction, moves):
    x = np.column_stack([np.zeros(300), np.arange(300.0)])
    table = of_matrix(x, (x[:, 1] // 100 == 1) * 1.0)
    scores = fit(kind, table, 3, monotoneConstraints={"f1": direction}).scores(table)
    assert set(np.sign(np.diff(scores))) - {0} == moves


@covers("interactionConstraints", on=GBT)
def test_interaction_constraints_keep_other_features_off_a_path(kind):
    def used(groups):
        booster = fit(kind, rounds=8, stepSize=0.5, maxDepth=3, interactionConstraints=groups)
        return {frozenset(features_of(tree)) for tree in booster.trees}

    a, b, count, town = range(4)
    allowed = {frozenset(group) for group in ([a], [b], [b, count], [town])}
    assert frozenset([b, count]) in used([["b", "count"]]) <= allowed
    assert not used(None) <= allowed


@covers("initialModel", on=GBT)
def test_initial_model_gets_max_iter_more_rounds_of_its_own_loss_and_step(kind):
    params = {"lossType": "exponential" if kind is GBTClassifier else "gamma", "stepSize": 0.4}
    longer = fit(kind, rounds=3, initialModel=fit(kind, rounds=2, **params))
    assert longer.to_json() == fit(kind, rounds=5, **params).to_json()


@covers("numTrees", on=FORESTS)
def test_num_trees_is_how_many_trees_are_averaged(kind):
    one, three = (fit(kind, numTrees=trees) for trees in (1, 3))
    assert [len(one.trees), len(three.trees)] == [1, 3]
    assert three.predict(rows_for(kind)) == approx(one.predict(rows_for(kind)))  # as nothing is sampled


@covers("bootstrap", on=FORESTS)
@pytest.mark.parametrize(("bootstrap", "rate"), [(True, 1.0), (True, 0.5), (False, 1.0)])
def test_bootstrap_draws_each_row_a_poisson_number_of_times(kind, bootstrap, rate):
    booster = fit(kind, rounds=60, maxDepth=1, bootstrap=bootstrap, subsamplingRate=rate)
    draws = np.array([tree.cover[0] for tree in booster.trees])
    assert draws.mean() / len(LABELS) == approx(rate, rel=0.05)
    assert draws.var() / len(LABELS) == approx(rate * bootstrap, rel=0.4)


@covers("cacheNodeIds", "maxMemoryInMB", on=ALL)
def test_cache_node_ids_and_max_memory_leave_the_model_alone(kind):
    usual = fit(kind, maxDepth=4).to_json()
    assert fit(kind, maxDepth=4, cacheNodeIds=True).to_json() == usual
    assert fit(kind, maxDepth=4, maxMemoryInMB=0).to_json() == usual


@covers("pruneTree", on=FORESTS)
def test_prune_tree_leaves_the_model_alone(kind):
    assert fit(kind, pruneTree=False).to_json() == fit(kind, pruneTree=True).to_json()


@covers("classWeight", on=CLASSIFIERS)
def test_class_weight_is_a_factor_on_the_weights(kind):
    table = messy(classes=3).slice(0, 500)
    label, weight = table["label"].to_numpy().astype(int), 1.0 + np.arange(500) % 4
    for own in (np.ones(500), weight):
        rows = table if own is not weight else table.append_column("weight", [own])
        balanced = own.sum() / (3 * np.bincount(label, own))
        for asked, factors in (("balanced", balanced), ({0: 2.5, 2: 7}, np.array([2.5, 1, 7]))):
            expected = fit(
                kind, table.append_column("weight", [own * factors[label]]), 3, subsamplingRate=0.8
            )
            assert fit(kind, rows, 3, classWeight=asked, subsamplingRate=0.8).to_json() == expected.to_json()


@pytest.mark.parametrize(
    ("labels", "key"), [((False, True), True), ((False, True), "true"), ((-1, 1), 1), ("ny", "y")]
)
def test_a_class_weight_multiplies_the_odds(labels, key):
    table = pa.table({"x": np.ones(100), "label": [labels[0]] * 90 + [labels[1]] * 10})
    assert fit(GBTClassifier, table, classWeight={key: 3}).predict(table)[0, 1] == approx(0.25)
    assert fit(GBTClassifier, table, classWeight="balanced").predict(table)[0, 1] == approx(0.5)
    with pytest.raises(InputError, match="classWeight: 'maybe' is not a class of label column 'label'"):
        fit(GBTClassifier, table, classWeight={"maybe": 3})


@pytest.mark.parametrize(
    "value", ["auto", [1, 2], {1: 0}, {1: -2}, {1: float("nan")}, {1: 2, "a": 3}, {None: 2}], ids=str
)
def test_a_bad_class_weight_is_refused_at_once(value):
    with pytest.raises(InputError, match="classWeight must be 'balanced', or a dict"):
        GBTClassifier(classWeight=value)


@covers("categoryStatistics", on=GBT)
def test_category_statistics_are_for_pairs_or_columns_or_none(kind):
    table = purchases(12_000, classes=2 * (kind is GBTClassifier))
    pairs, columns, none = (fit(kind, table, categoryStatistics=asked) for asked in (None, "columns", "none"))
    assert [len(own.statistics.tables) for own in (pairs, columns)] == [2, 1] and none.statistics is None


@covers("fadingShrinkage", on=GBT)
def test_fading_shrinkage_lets_later_rounds_go_further(kind):
    fading, fixed, usual, as_set = (
        run(small(kind, 8, stepSize=0.3, **params), rows_for(kind))[1].objective
        for params in (
            {"splitShrinkage": 30, "fadingShrinkage": True},
            {"fadingShrinkage": False},
            {},
            {"splitShrinkage": 30},
        )
    )
    assert fading == usual and fixed == as_set
    assert fading[1] == fixed[1] and fading[-1] < 0.95 * fixed[-1]


@covers("autoTune", on=GBT)
def test_auto_tune_chooses_the_rounds(kind):
    assert run(kind(autoTune=True), rows_for(kind))[0].rounds != run(kind(), rows_for(kind))[0].rounds
