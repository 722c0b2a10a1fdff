"""One fit, as the driver sees it: from settings and prepared rows to a plan, and on to a model."""

import math
from dataclasses import replace
from fractions import Fraction

import numpy as np

from sparkgb.core import constraints, continuation, defaults, exact, losses, opening, steps
from sparkgb.core.booster import Booster
from sparkgb.core.boosting import Plan
from sparkgb.core.checkpoint import Resumed
from sparkgb.core.classes import Classes
from sparkgb.core.errors import InputError
from sparkgb.core.evaluation import Metric
from sparkgb.core.grower import histogram_bytes
from sparkgb.core.loss_check import CheckLoss
from sparkgb.core.losses import Loss
from sparkgb.core.model_trees import Tree, from_bins
from sparkgb.core.preparation import Binner, Prepared
from sparkgb.core.progress import Progress, Stopping
from sparkgb.core.residuals import Residuals
from sparkgb.core.rules import Rules, features_per_node
from sparkgb.core.settings import ADABOOST, BOOSTING, FOREST, LEAF_SEARCH, LINE_SEARCH, NEWTON, Settings
from sparkgb.core.trees import Ensemble

LARGEST_LABEL = 1e100

# Where the curvature is tiny, a Newton step overshoots by far. This bounds what one leaf adds to F.
_MOST_PER_LEAF = {"log": 1.5, "logit": 5.0, "softmax": 5.0}
_NARROW_HUBER = 100
_LARGEST_HISTOGRAM = 2**30


class Fit:
    def __init__(self, prepared: Prepared, settings: Settings, resumed: Resumed | None = None) -> None:
        """Check the settings against the data. `resumed` is what an earlier run of this fit had reached."""
        self._prepared, self._settings, self._resumed = prepared, settings, resumed
        if settings.initial:
            continuation.check_kind(settings.initial, prepared.source.has_classes)
        initial = settings.initial and continuation.adapted(settings.initial, prepared)
        self._earlier = resumed.booster if resumed else initial
        self._schema = initial.schema if initial else prepared.schema
        self._classes = initial.class_labels if initial else prepared.classes
        self._loss = _choose_loss(settings, prepared, self._classes)
        if isinstance(self._loss, losses.Huber) and settings.huber_delta is None and self._earlier:
            self._loss = losses.Huber(float(self._earlier.loss.get("delta", 1.0)))
        self._is_multiclass = isinstance(self._loss, losses.BuiltIn) and self._loss.takes_all_scores
        self._scores = len(self._classes.present) if self._classes and self._is_multiclass else 1
        self._link = "logit" if self._classes and not self._is_multiclass else self._loss.link
        problem = constraints.problem_of(settings, self._schema, prepared.source.names.get("offset"))
        if initial:
            continuation.check_loss(initial, self._loss, self._link)
            problem = continuation.joint_problem(initial, problem)
        self._problem = replace(problem, monotone={at: sign for at, sign in problem.monotone.items() if sign})
        if self._problem.offset_column and self._scores > 1:
            raise InputError(
                "offsetCol needs regression or two classes: one offset cannot move more classes apart"
            )
        if self._problem.monotone and self._scores > 1:
            raise InputError(
                "monotoneConstraints needs regression or two classes: more have no single direction"
            )
        self._validation_weight = self._weigh_validation()
        self._new_trees: list[Tree] = []
        self.binner = Binner(
            prepared.binning,
            prepared.schema.width,
            self._classes,
            self._scores,
            self._earlier.predictor if self._earlier else None,
            settings.is_sampled,
            prepared.census.row_weight,
        )

    def open(self, rows_at: opening.RowsAt) -> tuple[Plan, Progress]:
        """Settle what was left unset, and find F_0."""
        settings, census, earlier = self._settings, self._prepared.census, self._earlier
        if isinstance(self._loss, losses.Huber) and settings.huber_delta is None and not earlier:
            self._loss = losses.Huber(opening.huber_delta(rows_at, census))
        class_weights = self._prepared.class_weights(self._classes) if self._classes else []
        self.chosen = self._choose(rows_at, class_weights)
        rules = self._make_rules()
        if earlier is None:
            has_offset = bool(self._problem.offset_column)
            start = opening.first_scores(rows_at, self._loss, census, class_weights, has_offset)
        else:
            start = np.array(earlier.start)
        self._empty = Booster(
            schema=self._schema,
            class_labels=self._classes,
            loss=losses.describe(self._loss),
            link=self._link,
            start=tuple(start.tolist()),
            step_size=self.chosen.step_size,
            trees=earlier.trees if earlier else (),
            problem=self._problem,
        )
        metric = None
        if self._validation_weight:
            unknown_share = self._unknown_share()
            metric = Metric(
                settings.metric, self._link, float(start[0]), self._validation_weight, unknown_share
            )
        plan = Plan(self._residuals(), rules, self._step(rules), metric, census.weight)
        rounds = 0 if len(class_weights) == 1 and settings.method != FOREST else settings.rounds
        stopping = Stopping(
            rounds, self.chosen.patience, settings.tolerance or 0.0, bool(metric and metric.higher_is_better)
        )
        progress = Progress(stopping, Ensemble(np.zeros(len(start)) if earlier else start))
        if self._resumed:
            self._resumed.restore(progress)
        return plan, progress

    def booster_so_far(self, progress: Progress) -> Booster:
        for trees in progress.model.rounds[len(self._new_trees) // self._empty.trees_per_round :]:
            self._new_trees += from_bins(trees, self._prepared.binning)
        return replace(self._empty, trees=(*self._empty.trees, *self._new_trees))

    def booster(self, progress: Progress) -> Booster:
        """The model, which ends at the best round."""
        before = self._settings.initial.rounds if self._settings.initial else 0
        return self.booster_so_far(progress).first(before + progress.best_round)

    def _choose(self, rows_at: opening.RowsAt, class_weights: list[int]) -> defaults.Chosen:
        if self._resumed and self._resumed.chosen:
            return self._resumed.chosen
        census, step_rule = self._prepared.census, self._settings.step_rule
        if not isinstance(self._loss, losses.BuiltIn):
            guess = 0.0 if self._earlier else opening.first_guess(self._loss, census, class_weights)
            check = CheckLoss(self._loss, opening.score_scale(self._link, census), self._link != "identity")
            suitable = rows_at(guess).reduce(check)
            step_rule = suitable if step_rule == NEWTON else step_rule
        elif isinstance(self._loss, losses.Absolute | losses.Quantile) and step_rule == NEWTON:
            step_rule = LEAF_SEARCH
        elif isinstance(self._loss, losses.Huber) and step_rule == NEWTON and self._settings.huber_delta:
            # Far below the labels' spread, it is all but the absolute loss, and Newton's steps crawl.
            is_narrow = self._loss.delta < opening.huber_delta(rows_at, census) / _NARROW_HUBER
            step_rule = LEAF_SEARCH if is_narrow else NEWTON
        chosen = defaults.choose(
            self._settings, step_rule, census.rows, bool(self._classes), bool(self._validation_weight)
        )
        return replace(chosen, step_size=self._resumed.booster.step_size) if self._resumed else chosen

    def _unknown_share(self) -> float:
        if self._classes is None:
            return 0.0
        whole = int(self._prepared.validation_labels.weights.sum())
        return (whole - sum(self._prepared.class_weights(self._classes, is_validation=True))) / whole

    def _weigh_validation(self) -> Fraction:
        prepared = self._prepared
        if self._classes is None or not prepared.census.validation_rows:
            return prepared.census.validation_weight
        weights = prepared.class_weights(self._classes, is_validation=True)
        column = prepared.source.names["validation"]
        if len(weights) == 1:  # the model is a constant, so there is nothing to stop
            return Fraction(0)
        if not any(weights):
            raise InputError(
                f"validation column {column!r} marks only rows of classes that no training row has"
            )
        if self._settings.metric == "auc" and len(weights) > 2:
            raise InputError(f"evalMetric 'auc' needs two classes, and there are {len(weights)}")
        if self._settings.metric == "auc" and not all(weights):
            raise InputError(
                f"evalMetric 'auc' needs both classes among the rows of validation column {column!r}"
            )
        return sum(weights) / Fraction(prepared.census.weight_scale)

    def _residuals(self) -> Residuals:
        settings, census = self._settings, self._prepared.census
        trees = self._scores if settings.method == BOOSTING else 1
        return Residuals(
            loss=self._loss,
            trees=trees,
            outputs=self._scores // trees,
            is_least_squares=self.chosen.step_rule != NEWTON,
            counts_rows=settings.min_rows > 1 or settings.min_weight_fraction > 0,
            weight_scale=exact.integer_scale(float(census.weight + census.validation_weight)),
            sample_rate=settings.sample_rate,
            bootstrap=settings.bootstrap,
            seed=settings.seed,
            round=self._earlier.rounds if self._earlier else 0,
            averaged_rounds=settings.rounds if settings.method == FOREST else 0,
        )

    def _step(self, rules: Rules) -> steps.Step:
        size, census = self.chosen.step_size, self._prepared.census
        if self._settings.method == ADABOOST:
            return steps.VoteStep(size)
        if self.chosen.step_rule == LINE_SEARCH:
            return steps.LineSearchStep(size, self._loss, opening.MOST_CHANGE.get(self._link, math.inf))
        if isinstance(self._loss, losses.Absolute | losses.Quantile):
            return steps.QuantileStep(size, self._loss.quantile, census.weight_scale, rules.directions)
        if self.chosen.step_rule == LEAF_SEARCH:
            most = _MOST_PER_LEAF.get(self._link, opening.most_change(self._link, census))
            scale = opening.score_scale(self._link, census) / 16
            return steps.LeafSearchStep(size, self._loss, scale, most, rules.directions)
        return steps.Step(size)

    def _make_rules(self) -> Rules:
        settings, chosen = self._settings, self.chosen
        census, width, binning = self._prepared.census, self._schema.width, self._prepared.binning
        is_newton = settings.method == BOOSTING and chosen.step_rule == NEWTON
        asked = {"reg_lambda": settings.reg_lambda, "min_hessian": settings.min_child_weight}
        rules = Rules(
            layout=binning.layout,
            has_sparse=census.has_sparse,
            max_depth=chosen.max_depth,
            max_leaves=chosen.max_leaves,
            max_value=_MOST_PER_LEAF.get(self._link, math.inf) / chosen.step_size if is_newton else math.inf,
            reg_lambda=chosen.reg_lambda,
            split_shrinkage=chosen.split_shrinkage,
            reg_alpha=settings.reg_alpha,
            min_hessian=chosen.min_child_weight,
            defaulted=frozenset(name for name, value in asked.items() if value is None),
            min_rows=settings.min_rows,
            min_weight_fraction=settings.min_weight_fraction,
            min_gain=settings.min_gain,
            uses_entropy=settings.uses_entropy,
            directions=constraints.directions(self._problem, width, binning),
            groups=constraints.groups(self._problem, width, binning),
            features_per_node=features_per_node(chosen.feature_subset, binning.layout.features),
            weight=float(census.weight),
            row_weight=census.row_weight,
            memory_bytes=settings.memory_mb * 2**20,
        )
        needed = histogram_bytes(rules, self._residuals())
        if needed > max(rules.memory_bytes, _LARGEST_HISTOGRAM):
            raise InputError(
                f"one node's histogram needs {needed >> 20:,} MB; lower maxBins or raise maxMemoryInMB"
            )
        return rules


def _choose_loss(settings: Settings, prepared: Prepared, classes: Classes | None) -> Loss:
    census, column, asked = prepared.census, prepared.source.names["label"], settings.loss
    if classes is not None:
        if settings.method != BOOSTING:
            return losses.Votes() if settings.method == ADABOOST else losses.BaggedShares()
        if len(classes.present) == 2:
            return asked if isinstance(asked, Loss) else losses.BUILT_IN[asked]()
        if len(classes.present) > 2 and asked != "logistic":
            raise InputError(
                f"label column {column!r} has {len(classes.present)} classes, but this lossType is for two; "
                "use 'logistic' or AdaBoostClassifier"
            )
        return losses.Softmax()
    if max(-census.least_label, census.greatest_label) > LARGEST_LABEL:
        raise InputError(f"label column {column!r} has a value beyond the limit of {LARGEST_LABEL:g}")
    if settings.method == FOREST:
        return losses.BaggedMean(census.label_mean)
    if isinstance(asked, Loss):
        return asked
    numbers = {
        "quantile": settings.quantile,
        "tweedie": settings.variance_power,
        "huber": settings.huber_delta or 1.0,
    }
    loss = losses.BUILT_IN[asked](*([numbers[asked]] if asked in numbers else []))
    if fault := loss.label_fault(census.least_label):
        raise InputError(
            f"label column {column!r} has the value {census.least_label:g}; "
            f"the {asked} loss needs labels {fault}"
        )
    return loss
