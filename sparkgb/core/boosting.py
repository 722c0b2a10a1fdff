"""Friedman's gradient boosting. This is the only loop: both engines and every estimator run it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction

from sparkgb.core.evaluation import Evaluate, Metric, Totals
from sparkgb.core.grower import Grower, new_pool
from sparkgb.core.level import SumHistograms
from sparkgb.core.progress import Progress, Report
from sparkgb.core.requests import Rows
from sparkgb.core.residuals import Residuals
from sparkgb.core.rules import Rules
from sparkgb.core.steps import Step


@dataclass(frozen=True)
class Plan:
    """Everything that a round depends on, beside the rows and F."""

    residuals: Residuals  # as for the first round
    rules: Rules
    step: Step
    metric: Metric | None
    weight: Fraction  # of the training rows


def boost(rows: Rows, plan: Plan, progress: Progress, on_report: Callable[[Report], None]) -> None:
    """Carry `progress` on to its end. It starts at F_0, or wherever an earlier attempt was cut off."""

    def evaluate(residuals: Residuals) -> Totals:
        roots = SumHistograms.of_roots(residuals, plan.rules.layout.bins)
        rules = plan.rules
        return rows.reduce(
            Evaluate(residuals, plan.weight, rules.row_weight, plan.metric, rules.needs_noise, roots)
        )

    def record(report: Report) -> None:
        progress.record(report)
        on_report(report)

    pool = new_pool(plan.rules, plan.residuals)
    residuals = replace(plan.residuals, round=plan.residuals.round + len(progress.model))
    rows.broadcast(progress.model)
    totals = evaluate(residuals)
    record(Report(None, totals.objective, totals.validation, progress.has_ended))
    while not progress.is_done:
        # r = -dL/dF at F_(m-1)
        residuals = residuals.scaled_for(totals.residual, totals.hessian)
        # h_m, from the histograms of r
        trees = Grower(rows, residuals, plan.rules, plan.rules.limits(residuals, totals), pool).grow()
        # stepSize x rho_m
        taken, is_last = plan.step.take(rows, trees)
        if taken is not None:
            # F_m = F_(m-1) + stepSize x rho_m x h_m
            rows.broadcast(progress.model.plus(taken))
            residuals = replace(residuals, round=residuals.round + 1)
            totals = evaluate(residuals)
        record(Report(taken, totals.objective, totals.validation, is_last))
