"""Friedman's gradient boosting. This is the only loop: both engines and every estimator run it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction

from sparkgb.core.binned.requests import Rows
from sparkgb.core.binned.round_trees import Trees
from sparkgb.core.boost.evaluation import Evaluate, Evaluation
from sparkgb.core.boost.metrics.metric import Metric
from sparkgb.core.boost.progress import Progress, Report
from sparkgb.core.boost.steps.step_rules import Step
from sparkgb.core.grow.gradients import Gradients
from sparkgb.core.grow.grower import grow, new_pool
from sparkgb.core.grow.rules import Rules


@dataclass(frozen=True)
class Plan:
    """Everything that a round depends on, beside the rows and F."""

    gradients: Gradients  # as for the first round
    rules: Rules
    step: Step
    metrics: tuple[Metric, ...]
    weight: Fraction  # of the training rows
    validation_weight: Fraction  # of those whose class the model knows


def boost(rows: Rows, plan: Plan, progress: Progress, on_report: Callable[[Report], None]) -> None:
    """Carry `progress` on to its end. It starts at F_0, or wherever an earlier attempt was cut off."""

    def evaluate(gradients: Gradients, last: Trees | None) -> Evaluation:
        return rows.reduce(
            Evaluate(gradients, plan.rules, (plan.weight, plan.validation_weight), plan.metrics, last)
        )

    def record(report: Report) -> None:
        progress.record(report)
        on_report(report)

    pool = new_pool(plan.rules, plan.gradients)
    gradients = replace(
        plan.gradients, round=plan.gradients.round + len(progress.model), folds=progress.folds
    )
    rows.broadcast(progress.model)
    evaluation = evaluate(gradients, None)
    noise = evaluation.totals.square / plan.rules.weight
    record(Report(None, evaluation.objective, evaluation.metrics, progress.has_ended, noise))
    while not progress.is_done:
        # r = -dL/dF at F_(m-1)
        gradients = gradients.scaled_for(evaluation.totals)
        # T_m, from the histograms of r
        limits = plan.rules.limits(gradients, evaluation.totals, progress.start_noise)
        trees = grow(rows, gradients, plan.rules, limits, pool)
        # stepSize x rho_m
        taken, is_last = plan.step.take(rows, trees)
        if taken is not None:
            # F_m = F_(m-1) + stepSize x rho_m x T_m
            rows.broadcast(progress.model.plus(taken))
            gradients = replace(gradients, round=gradients.round + 1, folds=taken.next_folds)
            evaluation = evaluate(gradients, taken)
            taken = taken._replace(leaf_weights=evaluation.leaf_weights)
        record(Report(taken, evaluation.objective, evaluation.metrics, is_last))
