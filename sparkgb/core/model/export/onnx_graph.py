"""An ONNX graph under construction. Values are known by their names, and a column is n x 1."""

from collections.abc import Sequence
from itertools import count
from typing import Any

import numpy as np

from sparkgb.core.base.errors import InputError
from sparkgb.core.model.export.formulas import Value

try:
    import onnx
    from onnx import TensorProto, helper, numpy_helper
except ModuleNotFoundError as error:
    raise ImportError("to_onnx needs sparkgb's extra 'onnx': pip install onnx") from error

DOUBLE, STRING = TensorProto.DOUBLE, TensorProto.STRING
Model = onnx.ModelProto

_ML = "ai.onnx.ml"
_IR_VERSION, _OPSETS = 10, {"": 21, _ML: 5}  # those of ONNX 1.16, the first with trees in doubles
_MOST_BYTES = 2**31 - 2**24  # of a protocol buffer, with room for the small parts


class Graph:
    def __init__(self) -> None:
        opsets = [helper.make_opsetid(domain, version) for domain, version in _OPSETS.items()]
        self.model = Model(ir_version=_IR_VERSION, opset_import=opsets, producer_name="sparkgb")
        self._graph, self._numbers, self._bytes = self.model.graph, count(), 0
        self._graph.name = "sparkgb"
        self._inputs: dict[str, tuple[int, int]] = {}

    def input(self, name: str, kind: int, width: int = 1) -> str:
        if name not in self._inputs:
            self._graph.input.append(helper.make_tensor_value_info(name, kind, ["rows", width]))
        if not name or self._inputs.setdefault(name, (kind, width)) != (kind, width):
            raise InputError(f"ONNX cannot have an input for column {name!r}; rename the column")
        return name

    def output(self, name: str, value: str, *widths: int) -> None:
        if name in self._inputs:
            raise InputError(f"ONNX cannot have both an input and an output {name!r}; rename the column")
        self._graph.node.append(helper.make_node("Identity", [value], [name]))
        self._graph.output.append(helper.make_tensor_value_info(name, DOUBLE, ["rows", *widths]))

    def constant(self, values: Any) -> str:
        self._graph.initializer.append(self._tensor(np.asarray(values), name := self._new_name()))
        return name

    def node(self, operation: str, *inputs: Any, **attributes: Any) -> str:
        """An input that is no name is a constant."""
        names = [own if isinstance(own, str) else self.constant(own) for own in inputs]
        domain = _ML if operation in ("LabelEncoder", "TreeEnsemble") else ""
        node = self._graph.node.add(op_type=operation, domain=domain, input=names, output=[self._new_name()])
        for name, value in attributes.items():
            if isinstance(value, list):  # make_attribute would check each entry's type
                node.attribute.add(name=name, type=onnx.AttributeProto.INTS, ints=value)
            else:
                value = self._tensor(value) if isinstance(value, np.ndarray) else value
                node.attribute.append(helper.make_attribute(name, value))
        return node.output[0]

    def joined(self, columns: Sequence[str]) -> str:
        return self.node("Concat", *columns, axis=1)

    def lookup(self, value: str, keys: np.ndarray, found: np.ndarray, other: int) -> str:
        """The integer that is `found` beside each key."""
        if not len(keys):
            return self.filled(value, other)
        tensors = {"values_tensor": found.astype(np.int64), "default_tensor": np.array([other], np.int64)}
        return self.node("LabelEncoder", value, keys_tensor=keys, **tensors)

    def filled(self, like: str, number: float) -> str:
        """A column of this number, with as many rows as `like`."""
        shape = self.node("Concat", self.node("Shape", like, end=1), [1], axis=0)
        return self.node("Expand", number, shape)

    def apply(self, operation: str, *values: Value) -> str:
        return self.node(operation, *(own if isinstance(own, str) else float(own) for own in values))

    def first_equal(self, wanted: str, values: list[str], results: list[float]) -> str:
        are_equal = self.node("Cast", self.node("Equal", self.joined(values), wanted), to=TensorProto.FLOAT)
        return self.node("Gather", results, self.node("ArgMax", are_equal, axis=1))

    def kept(self, values: list[str]) -> list[str]:
        return values

    def _tensor(self, values: np.ndarray, name: str = "") -> TensorProto:
        self._bytes += values.nbytes
        if self._bytes > _MOST_BYTES:
            raise InputError(
                "an ONNX model holds at most 2 GB; lower maxIter, or set categoryStatistics='none'"
            )
        return numpy_helper.from_array(values, name)

    def _new_name(self) -> str:
        return f"sparkgb:{next(self._numbers)}"
