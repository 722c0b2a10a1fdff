"""The losses by name: which one a fit gets, and how a saved model names it."""

from typing import Any

from sparkgb.core.base.errors import InputError, ModelFormatError
from sparkgb.core.boost.losses.classification import TWO_CLASS_LOSSES, Logistic, Softmax
from sparkgb.core.boost.losses.custom import as_objective
from sparkgb.core.boost.losses.ensembles import BaggedMean, BaggedShares, Votes
from sparkgb.core.boost.losses.loss import CUSTOM, Loss
from sparkgb.core.boost.losses.objective import Objective
from sparkgb.core.boost.losses.regression import REGRESSION_LOSSES, Quantiles
from sparkgb.core.boost.ranking.lambdamart import LambdaRank
from sparkgb.core.boost.settings import ADABOOST, FOREST, Settings
from sparkgb.core.boost.survival.aft import SURVIVAL_LOSSES
from sparkgb.core.data.classes import Classes
from sparkgb.core.model.booster import Booster
from sparkgb.core.prepare.counting import DataInfo

LARGEST_LABEL = 1e100

_BY_NAME: dict[str, type[Objective]] = {
    kind.name: kind
    for kind in (*REGRESSION_LOSSES, Quantiles, *TWO_CLASS_LOSSES, Softmax, LambdaRank, *SURVIVAL_LOSSES)
    + (Votes, BaggedMean, BaggedShares)
}
LOSS_PARAMS = {param.name: param for kind in _BY_NAME.values() for param in kind.params().values()}


def losses_with(param: str) -> list[str]:
    return [name for name, kind in _BY_NAME.items() if LOSS_PARAMS[param] in kind.params().values()]


def objective_for(
    settings: Settings, classes: Classes | None, info: DataInfo, column: str, earlier: Booster | None
) -> Objective:
    """`column` names the label. The loss's numbers that are not set come from the `earlier` model, if any."""
    if classes is None and max(-info.least_label, info.greatest_label) > LARGEST_LABEL:
        raise InputError(f"label column {column!r} has a value beyond the limit of {LARGEST_LABEL:g}")
    if settings.method == ADABOOST:
        return Votes()
    if settings.method == FOREST:
        return BaggedShares(settings.rounds) if classes else BaggedMean(settings.rounds)
    if classes and len(classes.present) != 2:
        if len(classes.present) > 2 and settings.loss != Logistic.name:
            raise InputError(
                f"label column {column!r} has {len(classes.present)} classes, but this lossType is for two; "
                "use 'logistic' or AdaBoostClassifier"
            )
        return Softmax()
    if isinstance(settings.loss, Loss):
        return as_objective(settings.loss, bool(classes))
    kind, before = _BY_NAME[settings.loss], param_values(earlier.loss) if earlier else {}
    values = before | dict(settings.loss_params)
    objective = kind(
        **{key: values[param.name] for key, param in kind.params().items() if param.name in values}
    )
    objective.check_labels(info, column)
    return objective


def describe(loss: Objective) -> dict[str, Any]:
    """What a saved model keeps of its loss."""
    return {"name": loss.name, **loss.numbers()} if type(loss) in _BY_NAME.values() else {"name": CUSTOM}


def rebuild(description: dict[str, Any]) -> Objective | None:
    """None for a user's loss, whose code a saved model does not hold."""
    name, numbers = description["name"], {key: value for key, value in description.items() if key != "name"}
    try:
        return None if name == CUSTOM else _BY_NAME[name](**numbers)
    except (KeyError, TypeError):
        raise ModelFormatError(
            f"this release does not know the loss {description}; upgrade sparkgb"
        ) from None


def param_values(description: dict[str, Any]) -> dict[str, Any]:
    """A saved loss's numbers, by the name of their Params."""
    loss = rebuild(description)
    return {param.name: getattr(loss, key) for key, param in loss.params().items()} if loss else {}
