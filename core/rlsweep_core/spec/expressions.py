"""Expressions: Python syntax over plain values, in bounded time and size."""

import ast
import math
import operator
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import simpleeval

from rlsweep_core.spec.base import canonical
from rlsweep_core.spec.limits import MAX_DEPTH, MAX_EXPRESSION_LENGTH, MAX_RESULT_SIZE, size
from rlsweep_core.spec.messages import suggestion

_MAX_BITS = 1023
_SIZED = (str, list, dict)
_TOO_LARGE = "the result is too large"


def _power(base: Any, exponent: Any) -> Any:
    if isinstance(base, int) and isinstance(exponent, int) and (abs(base).bit_length() - 1) * exponent > _MAX_BITS:
        raise OverflowError
    return base**exponent


def _multiply(left: Any, right: Any) -> Any:
    for part, times in (left, right), (right, left):
        if isinstance(part, _SIZED) and isinstance(times, int) and (size(part) - 1 or 1) * times > MAX_RESULT_SIZE:
            raise OverflowError
    return left * right


def _remainder(left: Any, right: Any) -> Any:
    if isinstance(left, str):
        raise TypeError("% does not format text here; join it with + and str()")
    return left % right


def _round(number: Any, digits: Any = None) -> Any:
    if digits is not None and abs(digits) > _MAX_BITS:
        raise OverflowError
    return round(number, digits)


FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{function.__name__: function for function in (abs, bool, float, int, len, max, min, str)},
    **{name: getattr(math, name) for name in ("ceil", "exp", "floor", "log", "log2", "log10", "sqrt")},
    "round": _round,
    "sum": lambda numbers: sum(numbers),
}
_OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: _multiply,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: _remainder,
    ast.Pow: _power,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Not: operator.not_,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
    ast.In: lambda item, whole: item in whole,
    ast.NotIn: lambda item, whole: item not in whole,
}
_SYNTAX = (
    *_OPERATORS,
    *(ast.And, ast.Or, ast.BinOp, ast.BoolOp, ast.UnaryOp, ast.Compare, ast.IfExp, ast.Call, ast.Constant),
    *(ast.Name, ast.Load, ast.List, ast.Dict, ast.Subscript, ast.Slice),
)


class _Plain(ast.NodeTransformer):
    """Refuses all but `_SYNTAX`, reads `a.b` as one name and a tuple as a list, and gathers the names."""

    def __init__(self) -> None:
        self.names: set[str] = set()
        self.depth = 0

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        return self.visit_Name(ast.Name(ast.unparse(node), ast.Load()))

    def visit_Name(self, node: ast.Name) -> ast.AST:
        self.names.add(node.id)
        return node

    def visit_Tuple(self, node: ast.Tuple) -> ast.AST:
        return self.generic_visit(ast.List(node.elts, ast.Load()))

    def visit_Call(self, node: ast.Call) -> ast.AST:
        name = ast.unparse(node.func)
        if name not in FUNCTIONS:
            known = suggestion(name, FUNCTIONS) or f"; the functions are {', '.join(sorted(FUNCTIONS))}"
            raise ValueError(f"{name}() cannot be called{known}")
        if node.keywords:
            raise ValueError(f"{name}() takes no named arguments here")
        node.args = [self.visit(argument) for argument in node.args]
        return node

    def generic_visit(self, node: ast.AST) -> ast.AST:
        unpacks = isinstance(node, ast.Dict) and None in node.keys
        odd = isinstance(node, ast.Constant) and not isinstance(node.value, str | int | float | None)
        if unpacks or odd or not isinstance(node, _SYNTAX):
            raise ValueError(f"{ast.unparse(node) or type(node).__name__} is not allowed in an expression")
        self.depth += 1
        if self.depth > 2 * MAX_DEPTH:
            raise RecursionError
        node = super().generic_visit(node)
        self.depth -= 1
        return node


class Expression:
    """A parsed expression. Parsing and evaluating raise `ValueError`, in a user's terms."""

    def __init__(self, text: str) -> None:
        if len(text) > MAX_EXPRESSION_LENGTH:
            raise ValueError(f"an expression may have {MAX_EXPRESSION_LENGTH:,} characters at most")
        plain = _Plain()
        try:
            with warnings.catch_warnings(action="ignore"):
                # The brackets let a block of YAML span lines.
                self.tree = plain.visit(ast.parse(f"({text}\n)", mode="eval").body)
        except SyntaxError as error:
            raise ValueError(f"{text!r} is not a Python expression: {error.msg}") from None
        except (RecursionError, MemoryError):
            raise ValueError("the expression is nested too deeply") from None
        if not text.strip():
            raise ValueError("the expression is empty")
        self.text = text
        self.names = frozenset(plain.names)
        self.cost = sum(isinstance(node, ast.expr) for node in ast.walk(self.tree))


class Evaluator:
    """Evaluates expressions, and adds up what they cost."""

    def __init__(self) -> None:
        self.cost = 0
        self._engine = simpleeval.EvalWithCompoundTypes(
            operators={kind: self._bounded(function) for kind, function in _OPERATORS.items()},
            functions={name: self._bounded(function) for name, function in FUNCTIONS.items()},
        )

    def _bounded(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            for argument in arguments:
                if isinstance(argument, _SIZED):
                    self._charge(argument)
            result = function(*arguments)
            if isinstance(result, int) and result.bit_length() > _MAX_BITS:
                raise OverflowError
            return result

        return call

    def _charge(self, value: Any) -> None:
        if (items := size(value)) > MAX_RESULT_SIZE:
            raise OverflowError
        self.cost += 1 + items // 100 if isinstance(value, str) else items

    def __call__(self, expression: Expression, values: Mapping[str, Any]) -> Any:
        """The expression's value, in canonical form. A name that `values` lacks is `None`."""
        self.cost += expression.cost
        self._engine.names = used = {name: values.get(name) for name in expression.names}
        try:
            result = self._engine.eval(expression.text, previously_parsed=expression.tree)
            if isinstance(result, float) and math.isfinite(result):
                return canonical(result)
            if isinstance(result, _SIZED):
                self._charge(result)
            _check_plain(result := canonical(result))
            return result
        except OverflowError:
            reason = _TOO_LARGE
        except LookupError as error:
            reason = f"there is no such item: {error}"
        except (ArithmeticError, TypeError, ValueError, simpleeval.InvalidExpression) as error:
            reason = str(error)
        given = [f"{name} is " + ("absent" if used[name] is None else f"{used[name]!r:.60}") for name in sorted(used)]
        raise ValueError(f"{expression.text!r} fails{' where ' * bool(given)}{' and '.join(given)}: {reason}")


def _check_plain(value: Any, depth: int = 0) -> None:
    if isinstance(value, complex) or (isinstance(value, float) and not math.isfinite(value)):
        raise ValueError(f"{value} is not a finite real number")
    if depth > MAX_DEPTH:
        raise ValueError("the result is nested too deeply")
    if isinstance(value, dict) and not all(isinstance(key, str) for key in value):
        raise ValueError("the keys of a mapping must be text")
    if isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            _check_plain(item, depth + 1)
