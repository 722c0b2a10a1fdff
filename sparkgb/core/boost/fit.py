"""One fit, as the driver sees it: from settings and prepared rows to a plan, and on to a model."""

import math
from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction

import numpy as np

from sparkgb.core import exact
from sparkgb.core.base.errors import InputError
from sparkgb.core.binned.layout import FOLDS
from sparkgb.core.binned.requests import Reducer
from sparkgb.core.binned.round_trees import Ensemble
from sparkgb.core.binned.unbinning import from_bins
from sparkgb.core.boost import constraints, continuation, defaults
from sparkgb.core.boost.checkpoint import Resumed
from sparkgb.core.boost.defaults import Chosen
from sparkgb.core.boost.loop import Plan
from sparkgb.core.boost.losses.base_score import TrainingRows
from sparkgb.core.boost.losses.registry import describe, objective_for
from sparkgb.core.boost.metrics.metric import Metric, Validation
from sparkgb.core.boost.metrics.registry import metric_named
from sparkgb.core.boost.progress import Progress, Stopping
from sparkgb.core.boost.settings import BOOSTING, NEWTON, NONE, PAIRS, Settings
from sparkgb.core.boost.steps.step_rules import CappedStep
from sparkgb.core.data.roles import GROUP, LABEL, OFFSET, VALIDATION
from sparkgb.core.grow import search_sample
from sparkgb.core.grow.gradients import Gradients
from sparkgb.core.grow.grower import histogram_bytes
from sparkgb.core.grow.rules import Rules, subset_size
from sparkgb.core.grow.stats import StatsLayout
from sparkgb.core.model.booster import Booster
from sparkgb.core.model.predictor import Predictor
from sparkgb.core.model.statistics import Statistics
from sparkgb.core.model.trees import Tree
from sparkgb.core.prepare.binner import Binner
from sparkgb.core.prepare.encoding import binning_with, statistics_of
from sparkgb.core.prepare.preparation import Prepared

_LARGEST_HISTOGRAM = 2**30


class Fit:
    def __init__(self, prepared: Prepared, settings: Settings, resumed: Resumed | None = None) -> None:
        """Check the settings against the data. `resumed` is what an earlier run of this fit had reached."""
        self._prepared, self._settings, self._resumed = prepared, settings, resumed
        initial = settings.initial and continuation.adapted(settings.initial, prepared)
        self._earlier = resumed.booster if resumed else initial
        self._schema = initial.schema if initial else prepared.schema
        self._classes = initial.class_labels if initial else prepared.classes
        columns = prepared.source.names
        self._loss = objective_for(settings, self._classes, prepared.info, columns[LABEL], self._earlier)
        self._scores = self._loss.score_count(self._classes)
        self._has_many_classes = self._classes is not None and self._scores > 1
        problem = constraints.problem_of(settings, self._schema, columns.get(OFFSET))
        if initial:
            continuation.check_loss(initial, self._loss)
            problem = continuation.joint_problem(initial, problem)
        self._problem = constraints.checked(problem, self._has_many_classes)
        self._validation_weight, self._unknown_share = self._weigh_validation()
        self._new_trees: list[Tree] = []
        self._converted_rounds = 0
        statistics = self._statistics = self._find_statistics()
        may_sample = prepared.info.rows >= search_sample.LEAST_ROWS and GROUP not in columns
        self.binner = Binner(
            views=prepared.views,
            info=prepared.info,
            statistics=statistics and statistics.for_workers(),
            binning=binning_with(prepared, statistics, self._problem) if statistics else prepared.binning,
            classes=self._classes,
            scores=self._scores,
            earlier=Predictor(self._earlier.trees, self._earlier.start) if self._earlier else None,
            keeps_keys=settings.is_sampled,
            has_folds=settings.samples_search and may_sample,
            names=columns,
        )

    def begin(self, rows_at: Callable[[float], Reducer]) -> tuple[Plan, Progress]:
        """Settle what was left unset, and find the base score. See TrainingRows for `rows_at`."""
        settings, info, earlier = self._settings, self._prepared.info, self._earlier
        class_weights = self._prepared.class_totals(self._classes) if self._classes else []
        rows = TrainingRows(
            self._prepared, class_weights, bool(self._problem.offset_column), bool(earlier), rows_at
        )
        loss = self._loss = self._loss.settled(rows)
        self.chosen = self._choose(rows)
        gradients = self._gradients()
        rules = self._rules(gradients)
        base_score = np.array(earlier.start) if earlier else loss.base_score(rows)
        self._before = Booster(
            schema=self._schema,
            class_labels=self._classes,
            loss=describe(loss),
            link=loss.link,
            start=tuple(base_score.tolist()),
            step_size=self.chosen.step_size,
            trees=earlier.trees if earlier else (),
            problem=self._problem,
            statistics=self._statistics,
            start_noise=earlier.start_noise if earlier else None,
        )
        metrics = self._metrics(gradients)
        step = loss.step(self.chosen, rows, rules.directions)
        if settings.max_step:
            step = CappedStep(step.size, step, settings.max_step)
        plan = Plan(gradients, rules, step, metrics, info.weight, self._validation_weight)
        stopping = Stopping(
            rounds=loss.rounds(settings.rounds, rows),
            patience=self.chosen.patience,
            tolerance=settings.tolerance or 0.0,
            higher_is_better=bool(metrics and metrics[0].higher_is_better),
        )
        # Blocks come with an earlier model's scores, and those hold its base score.
        progress = Progress(stopping, Ensemble(np.zeros(len(base_score)) if earlier else base_score))
        progress.folds, progress.start_noise = self._first_folds(rules), self._before.start_noise
        if self._resumed:
            self._resumed.restore(progress)
        return plan, progress

    def booster_so_far(self, progress: Progress) -> Booster:
        for trees in progress.model.rounds[self._converted_rounds :]:
            self._new_trees += from_bins(trees, self.binner.binning)
            self._converted_rounds += 1
        booster = replace(self._before, trees=(*self._before.trees, *self._new_trees))
        return (
            replace(booster, start_noise=progress.start_noise)
            if self.chosen.has_fading_shrinkage
            else booster
        )

    def booster(self, progress: Progress) -> Booster:
        """The model, which ends at the best round."""
        before = self._settings.initial.rounds if self._settings.initial else 0
        return self.booster_so_far(progress).first(before + progress.best_round)

    def _find_statistics(self) -> Statistics | None:
        """An earlier model's trees were grown on its own, so those stay."""
        if self._earlier:
            return self._earlier.statistics
        asked = self._settings.statistics
        if self._settings.method != BOOSTING or asked == NONE:
            return None
        return statistics_of(self._prepared, self._loss.link, asked == PAIRS, self._problem)

    def _choose(self, rows: TrainingRows) -> Chosen:
        if self._resumed and self._resumed.chosen:
            return self._resumed.chosen
        chosen = self._loss.choose(self._settings, rows, stops_early=bool(self._validation_weight))
        return replace(chosen, step_size=self._resumed.booster.step_size) if self._resumed else chosen

    def _first_folds(self, rules: Rules) -> int:
        if not self.binner.has_folds:
            return FOLDS
        folds = search_sample.fewest_folds(rules, self._prepared.info.rows * self._settings.sample_rate)
        if self._earlier and self._earlier.trees:
            return max(folds, math.ceil(self._earlier.trees[-1].next_share * FOLDS))
        return folds

    def _weigh_validation(self) -> tuple[Fraction, float]:
        """The weight of the validation rows that count, and the share in classes that training lacks."""
        prepared = self._prepared
        if self._classes is None or not prepared.info.validation_rows:
            return prepared.info.validation_weight, 0.0
        weights = prepared.class_totals(self._classes, is_validation=True)
        column = prepared.source.names[VALIDATION]
        if len(weights) == 1:  # the model is a constant, so there is nothing to stop
            return Fraction(0), 0.0
        if not any(weights):
            raise InputError(
                f"validation column {column!r} marks only rows of classes that no training row has"
            )
        for name in self._settings.metrics:
            metric_named(name)[0].check_classes(weights, column)
        whole = int(prepared.validation_labels.weights.sum())
        return sum(weights) / Fraction(prepared.info.weight_scale), (whole - sum(weights)) / whole

    def _metrics(self, gradients: Gradients) -> tuple[Metric, ...]:
        if not self._validation_weight:
            return ()
        validation = Validation(
            loss=self._loss,
            readout=self._before.readout,
            label=self._prepared.source.names[LABEL],
            base_score=self._before.start[0],
            unknown_share=self._unknown_share,
            weight_scale=gradients.total_weight_scale,
        )
        return tuple(kind(validation, cutoff) for kind, cutoff in map(metric_named, self._settings.metrics))

    def _gradients(self) -> Gradients:
        settings, info = self._settings, self._prepared.info
        trees = self._scores if self._loss.has_tree_per_score else 1
        return Gradients(
            loss=self._loss,
            trees=trees,
            layout=StatsLayout(self._scores // trees, settings.counts_rows),
            is_least_squares=self.chosen.step_rule != NEWTON,
            total_weight_scale=exact.integer_scale(float(info.weight + info.validation_weight)),
            sample_rate=settings.sample_rate,
            bootstrap=settings.bootstrap,
            seed=settings.seed,
            round=self._earlier.rounds if self._earlier else 0,
        )

    def _draw(self, per_tree: int) -> tuple[np.ndarray, int]:
        """The binned features of which each node draws some, and how many."""
        origins = self.binner.binning.origins
        if self.chosen.feature_subset != defaults.AUTO:
            return np.arange(len(origins)), subset_size(self.chosen.feature_subset, per_tree)
        # ID columns stay out of it, so that a useless one does not change what else is drawn.
        ids = list(self._statistics.own_bins) if self._statistics else []
        drawn = np.flatnonzero((origins < self._schema.width) & ~np.isin(origins, ids))
        return drawn, defaults.drawn_features(min(len(drawn), per_tree))

    def _rules(self, gradients: Gradients) -> Rules:
        chosen, info, binning = self.chosen, self._prepared.info, self.binner.binning
        sources = self._statistics.sources if self._statistics else []
        width = self._schema.width
        directions = constraints.directions(self._problem, width + len(sources), binning)
        means = range(width, width + len(sources) * (not self._has_many_classes), 2)  # a count follows each
        features, is_newton = len(binning.origins), chosen.step_rule == NEWTON
        per_tree = min(subset_size(self._settings.tree_feature_subset, features), features)
        drawn, count = self._draw(per_tree)
        counts_events = self._loss.counts_events and self._loss.link != "identity"
        rules = Rules(
            asked=self._settings.for_workers(),
            max_depth=chosen.max_depth,
            max_leaves=chosen.max_leaves,
            reg_lambda=chosen.reg_lambda,
            split_shrinkage=chosen.split_shrinkage,
            has_fading_shrinkage=chosen.has_fading_shrinkage,
            counts_events=self._settings.method == BOOSTING and is_newton and counts_events,
            may_have_outliers=self._classes is None and self._loss.may_have_outliers,
            min_child_weight=chosen.min_child_weight,
            largest_leaf=self._loss.largest_leaf(chosen),
            layout=binning.layout,
            first_statistic=int((binning.origins[: binning.layout.numeric] < width).sum()),
            has_sparse=info.has_sparse,
            directions=directions,
            leanings=constraints.leanings(directions, list(means), binning),
            groups=constraints.groups(self._problem, width, sources, binning),
            drawn=drawn,
            features_per_node=count,
            features_per_tree=per_tree,
            weight=float(info.weight),
            row_weight=info.row_weight,
        )
        needed = histogram_bytes(rules, gradients)
        if needed > max(rules.memory_bytes, _LARGEST_HISTOGRAM):
            raise InputError(
                f"one node's histogram needs {needed >> 20:,} MB; lower maxBins or raise maxMemoryInMB"
            )
        return rules
