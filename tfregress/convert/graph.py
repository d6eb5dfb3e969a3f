"""A program as an ONNX graph, in float64, with the SavedModel's inputs and outputs.

It uses only operators that ONNX Runtime has long had in double precision. `IsNaN`, `Floor` and
`Sigmoid` are not among them, and what `Clip` and `Max` make of a NaN differs between versions.
"""

import math
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from tfregress.convert.program import ProgramStep, ScoringProgram
from tfregress.rows.schema import Schema
from tfregress.tables.columns import Kind, code_values
from tfregress.tables.levels import missing_levels, spellings_of

# Those of ONNX 1.8, from 2020.
_OPSETS = {"": 13, "ai.onnx.ml": 2}
_IR_VERSION = 7

_OPERATORS = {
    "add": "Sum",
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "sqrt": "Sqrt",
    "exp": "Exp",
}
_ROWS = "rows"
_MATRIX = "features"


def _output_names(schema: Schema) -> list[str]:
    return ["prediction"] if schema.classes is None else ["prediction", "probabilities", "classes"]


def _input_names(schema: Schema) -> dict[str, str]:
    """In ONNX an input cannot share an output's name. No input of a SavedModel starts with `_`."""
    outputs = _output_names(schema)
    names = schema.input_names.items()
    return {column: f"_{name}" if name in outputs else name for column, name in names}


def graph_of(program: ScoringProgram) -> bytes:
    """Return the contents of an ONNX file."""
    model = helper.make_model(
        _Builder(program).graph(),
        producer_name="tfregress",
        ir_version=_IR_VERSION,
        opset_imports=[helper.make_opsetid(*pair) for pair in _OPSETS.items()],
    )
    onnx.checker.check_model(model, full_check=True)
    return model.SerializeToString()


class _Builder:
    """Each method adds nodes, and returns the name of their result. A gap is a NaN."""

    def __init__(self, program: ScoringProgram) -> None:
        self._program = program
        self._schema = program.schema
        self._names = _input_names(program.schema)
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[TensorProto] = []
        self._made: dict[Any, str] = {}

    def graph(self) -> onnx.GraphProto:
        program = self._program
        values: list[str] = []
        for step in program.steps:
            values.append(self._step(step, [values[at] for at in step.operands]))
        prediction = values[program.prediction]
        outputs: list[tuple[str, int, list[Any]]]
        if self._schema.classes is None:
            outputs = [(prediction, TensorProto.DOUBLE, [_ROWS])]
        else:
            outputs = self._classified(prediction, [values[at] for at in program.probabilities])
        declared = []
        for name, (value, kind, shape) in zip(_output_names(self._schema), outputs, strict=True):
            self._nodes.append(helper.make_node("Identity", [value], [name]))
            declared.append(helper.make_tensor_value_info(name, kind, shape))
        return helper.make_graph(self._nodes, "model", self._inputs(), declared, self._constants)

    def _inputs(self) -> list[onnx.ValueInfoProto]:
        schema = self._schema
        if not schema.named:
            shape: list[Any] = [_ROWS, len(schema.columns)]
            return [helper.make_tensor_value_info(_MATRIX, TensorProto.DOUBLE, shape)]
        return [
            helper.make_tensor_value_info(
                name, TensorProto.STRING if column in schema.levels else TensorProto.DOUBLE, [_ROWS]
            )
            for column, name in self._names.items()
        ]

    def _classified(
        self, chosen: str, probabilities: list[str]
    ) -> list[tuple[str, int, list[Any]]]:
        """No label means "none", so a row without an answer makes the run fail at a named node."""
        labels = np.array(self._schema.labels)
        if labels.dtype.kind not in "bif":
            labels = labels.astype(str).astype(object)
        kind = helper.np_dtype_to_tensor_dtype(labels.dtype)
        answered = self._node("Equal", probabilities[0], probabilities[0])
        prediction = self._node(
            "Gather", labels, self._node("Where", answered, chosen, len(labels))
        )
        self._nodes[-1].name = "a row has a value that the model refuses"
        repeats = self._node("Concat", self._row_count(), np.array([1]), axis=0)
        shape = [_ROWS, len(labels)]
        return [
            (prediction, kind, [_ROWS]),
            (self._stacked(probabilities), TensorProto.DOUBLE, shape),
            (self._node("Tile", labels[None], repeats), kind, shape),
        ]

    def _step(self, step: ProgramStep, operands: list[str]) -> str:
        node = self._node
        if step.operation in _OPERATORS:
            return node(_OPERATORS[step.operation], *operands)
        x = operands[0] if operands else ""
        match step.operation:
            case "constant":
                return self._constant(step.data)
            case "number":
                return self._number(step.data)
            case "level":
                return self._level(step.data)
            case "fill":
                return node("Where", node("Equal", x, x), x, step.data)
            case "weighted_sum":
                return node("MatMul", self._stacked(operands), np.array(step.data))
            case "modulo":
                rest = node("Mod", x, step.data, fmod=1)
                return node("Where", node("Less", rest, 0.0), node("Add", rest, step.data), rest)
            case "clip":
                for beyond, end in zip(("Less", "Greater"), step.data, strict=True):
                    if math.isfinite(end):
                        x = node("Where", node(beyond, x, end), end, x)
                return x
            case "greater":
                return node("Where", node("Less", *operands), operands[1], x)
            case "log":
                return node("Log", node("Where", node("Greater", x, 0.0), x, np.nan))
            case "finite":
                finite = node("Where", node("Less", node("Abs", x), np.inf), x, np.nan)
                return node("Expand", finite, self._row_count())
            case "interval":
                return self._interval(x, step.data)
            case "position":
                nearest = self._interval(x, step.data[1:])
                found = node("Equal", x, node("Gather", np.array(step.data), nearest))
                return node("Where", found, nearest, len(step.data))
            case "is_missing":
                return node("Where", node("Equal", x, x), 0, 1)
            case "first_equal":
                index = self._constant(0)
                for at, other in reversed(list(enumerate(operands[1:]))):
                    index = node("Where", node("Equal", x, other), at, index)
                return index
            case "pair":
                return node("Add", node("Mul", x, step.data), operands[1])
            case "lookup" | "recode":
                return node("Gather", np.array(step.data), x)
        raise NotImplementedError(step.operation)

    def _number(self, column: str) -> str:
        schema = self._schema
        if schema.named:
            x = self._names[column]
        else:
            x = self._node("Gather", _MATRIX, schema.names.index(column), axis=1)
        kind = Kind.DATE if column in schema.date_names else Kind.NUMBER
        for code in code_values(schema.missing, kind).tolist():
            x = self._node("Where", self._node("Equal", x, code), np.nan, x)
        return x

    def _level(self, column: str) -> str:
        codes = self._schema.level_codes[column]
        texts, numbers = spellings_of(codes, missing_levels(self._schema.missing))
        texts = {str(number): code for number, code in numbers.items()} | texts
        known = {text: code for text, code in texts.items() if code >= 0}
        return self._node(
            "LabelEncoder",
            self._names[column],
            domain="ai.onnx.ml",
            keys_strings=tuple(known),
            values_int64s=tuple(known.values()),
            default_int64=len(codes),
        )

    def _interval(self, x: str, edges: tuple[float, ...]) -> str:
        """Search by halves. No number reaches the NaN with which the edges are padded."""
        rounds = len(edges).bit_length()
        starts = np.full(2**rounds, np.nan)
        starts[1 : len(edges) + 1] = edges
        index = self._constant(0)
        for power in reversed(range(rounds)):
            further = self._node("Add", index, 2**power)
            reached = self._node("GreaterOrEqual", x, self._node("Gather", starts, further))
            index = self._node("Where", reached, further, index)
        return index

    def _stacked(self, columns: list[str]) -> str:
        return self._node(
            "Concat", *(self._node("Unsqueeze", x, np.array([1])) for x in columns), axis=1
        )

    def _row_count(self) -> str:
        first = next(iter(self._names.values())) if self._schema.named else _MATRIX
        return self._node("Gather", self._node("Shape", first), np.array([0]))

    def _node(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """Add a node, unless it is there already. An input that is not a name is a constant."""
        names = [one if isinstance(one, str) else self._constant(one) for one in inputs]
        key = operator, *names, *attributes.items()
        if key not in self._made:
            self._made[key] = f"{operator}/{len(self._made)}"
            self._nodes.append(helper.make_node(operator, names, [self._made[key]], **attributes))
        return self._made[key]

    def _constant(self, value: Any) -> str:
        array = np.asarray(value)
        key = array.dtype, array.shape, array.tobytes()
        if key not in self._made:
            self._made[key] = f"constant/{len(self._made)}"
            self._constants.append(numpy_helper.from_array(array, self._made[key]))
        return self._made[key]
