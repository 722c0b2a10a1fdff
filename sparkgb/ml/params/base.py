"""How a Param is declared, and what every stage does with its Params."""

import difflib
import inspect
import logging
from collections.abc import Callable
from functools import partial
from typing import Any, Self, TypeVar, get_args

from pyspark.ml.param import Param, Params

from sparkgb.core.boost.settings import Settings
from sparkgb.core.model.booster import Booster
from sparkgb.engines.options import Options
from sparkgb.ml.params import checks

Value = TypeVar("Value")
Method = TypeVar("Method", bound=Callable[..., Any])

# Where an unset Param is inherited from, if there is an initialModel. The core itself reads a Booster.
FROM_PARAMS, FROM_BOOSTER = "params", "booster"


class Declared(Param[Value]):
    """A Param with all that there is to know about it. It takes its name from the attribute that holds it."""

    def __init__(
        self,
        doc: str,
        check: Callable[[Any], Value],
        default: Value | None = None,
        *,
        setting: str | None = None,
        option: str | None = None,
        inherited: str | None = None,
        on_models: bool = False,
        of_loss: bool = False,
    ) -> None:
        """`setting` and `option` name the field of Settings or Options that takes it and has its default.

        `on_models` gives a fitted model a setter for it, as for the columns that `transform` reads and
        writes. `of_loss` hands it to the loss that declares a Param of its name.
        """
        super().__init__(Params._dummy(), "", doc)
        if default is None and (setting or option):
            default = getattr(Settings(), setting) if setting else getattr(Options(), str(option))
        self.default = None if default in ((), {}) else default
        self.check, self.setting, self.option = check, setting, option
        self.inherited, self.on_models, self.of_loss = inherited, on_models, of_loss

    def __set_name__(self, owner: type, name: str) -> None:
        self.name, self.typeConverter = name, partial(checks.convert, name, self.check)


class CheckedParams(Params):
    def __init__(self) -> None:
        super().__init__()
        self._setDefault(
            **{param.name: param.default for param in self._declared() if param.default is not None}
        )

    def _declared(self) -> list[Declared]:
        return [param for param in self.params if isinstance(param, Declared)]

    def _set(self, **values: Any) -> Self:
        """None unsets a Param, and a misspelt one is an error."""
        for name, value in values.items():
            if not self.hasParam(name):
                known = {known.name.lower(): known.name for known in self.params}
                close = difflib.get_close_matches(name.lower(), known, n=1)
                hint = f"; did you mean {known[close[0]]!r}?" if close else ""
                raise TypeError(f"{type(self).__name__} has no Param {name!r}{hint}")
            if value is None:
                self.clear(self.getParam(name))
            else:
                super()._set(**{name: value})
        return self

    def getOrDefault(self, param: Any) -> Any:
        param = self._resolveParam(param)
        value = super().getOrDefault(param) if self.isDefined(param) else self._implied(param.name)
        return value.loss if isinstance(value, checks.OwnLoss) else value

    def _implied(self, name: str) -> Any:
        """The value in force of an unset Param that has no entry in the default map."""
        raise KeyError(name)

    def _optional(self, name: str) -> Any:
        """None if the Param has no value, or if this kind of estimator lacks it."""
        try:
            return self.getOrDefault(name) if self.hasParam(name) else None
        except KeyError:
            return None

    def _passed_on(self, param: Declared) -> Any:
        """None where the core is left to choose, or to take the initial model's."""
        return self.getOrDefault(param) if self.isDefined(param) or param.default is not None else None

    def _saved_params(self) -> dict[str, dict[str, Any]]:
        """As JSON values, under Spark ML's keys."""
        values = {param.name: _plain(value) for param, value in self._paramMap.items()}
        if values.pop("callbacks", None):
            logging.getLogger("sparkgb").warning("callbacks are code, and so are not saved")
        return {
            "paramMap": values,
            "defaultParamMap": {param.name: value for param, value in self._defaultParamMap.items()},
        }

    def _restore_params(self, usual: dict[str, Any], values: dict[str, Any]) -> Self:
        if "initialModel" in values:
            values = values | {"initialModel": Booster.from_json(values["initialModel"])}
        # Format version 1 gave validationTol a default that never counted.
        known = [name for name in usual if self.hasParam(name) and name != "validationTol"]
        self._setDefault(**{name: usual[name] for name in known})
        return self._set(**values)


def _plain(value: Any) -> Any:
    value = getattr(value, "booster", value)
    return value.to_json() if isinstance(value, Booster) else value


def spelt_out(method: Method) -> Method:
    """Show `**params: Unpack[...]` as its keywords in `help` and in notebooks."""
    signature = inspect.signature(method)
    this, params = signature.parameters.values()
    keywords = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind)
        for name, kind in get_args(params.annotation)[0].__annotations__.items()
    ]
    method.__signature__ = signature.replace(parameters=[this, *keywords])  # type: ignore[attr-defined]
    return method
