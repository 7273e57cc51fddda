"""A spec's parameters with each case laid over them, in the order in which they can be resolved."""

import graphlib
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from rlsweep_core.errors import InvalidInput, Problem
from rlsweep_core.spec.expressions import Expression
from rlsweep_core.spec.limits import MAX_PROBLEMS, MAX_VALUES, size
from rlsweep_core.spec.messages import Where, suggestion
from rlsweep_core.spec.parameters import Parameter, is_absent, read_parameter

PARAMETERS: Where = ("spec", "parameters")


@dataclass(eq=False)
class Layer:
    """One case, or the whole space of a Sweep that has none."""

    index: int | None
    """Its place in `cases`."""
    parameters: dict[str, Parameter]
    """Each comes after those that it needs, and otherwise by name."""

    @cached_property
    def constants(self) -> dict[str, Any]:
        return {name: each.value for name, each in self.parameters.items() if not (each.domain or each.expressions)}

    @cached_property
    def variables(self) -> list[Parameter]:
        return [each for name, each in self.parameters.items() if name not in self.constants]

    @cached_property
    def random(self) -> list[str]:
        return [each.name for each in self.variables if each.random]

    @cached_property
    def cost(self) -> int:
        """Roughly what resolving one variant takes."""
        expressions = [found for each in self.variables for found in each.expressions.values()]
        return len(self.parameters) + size(self.constants) // 16 + sum(found.cost for found in expressions)

    @cached_property
    def conditions(self) -> list[Parameter]:
        """The parameters that have a `when`, and those that a `when` needs, as far as no draw decides them."""
        drawn = set(self.random)
        for each in self.variables:
            if each.needs & drawn:
                drawn.add(each.name)
        wanted: set[str] = set()
        for each in reversed(self.variables):
            if each.when or each.name in wanted:
                wanted |= {each.name, *each.needs}
        return [each for each in self.variables if each.name in wanted - drawn]

    def path(self, inner: Where) -> Where:
        """Where in the spec something is written, given its path among the resolved parameters."""
        for length in range(len(inner), 0, -1):
            if parameter := self.parameters.get(".".join(map(str, inner[:length]))):
                return (*parameter.path, *inner[length:])
        return (*(PARAMETERS if self.index is None else ("spec", "cases", self.index, "parameters")), *inner)


@dataclass(frozen=True)
class Layers:
    layers: list[Layer]
    exclude: list[Expression]
    names: frozenset[str]
    """Every name that is written anywhere, even as null."""

    def unknown_names(self, inherited: Collection[str] = ()) -> Iterator[Problem]:
        """Each use, in an expression, of a name that no parameter has."""
        parameters = dict.fromkeys(each for layer in self.layers for each in layer.variables)
        uses: dict[Where, Expression] = {("spec", "exclude", index): each for index, each in enumerate(self.exclude)}
        uses |= {(*each.path, key): found for each in parameters for key, found in each.expressions.items()}
        known = {*self.names, *inherited, "steps"}
        unknown = [(path, name) for path, expression in uses.items() for name in sorted(expression.names - known)]
        for path, name in unknown[:MAX_PROBLEMS]:
            hint = suggestion(name, [*sorted(known)[:1000], "True", "False", "None"]) or "; text needs quotes"
            yield Problem(path, f"no parameter is called {name}{hint}")


def read_layers(spec: Mapping[str, Any]) -> Layers:
    """Read a spec in canonical form. It passes over parts of the wrong type, which the model reports."""
    problems: list[Problem] = []
    names: set[str] = set()
    inherits = "startFrom" in spec

    def read(section: Any, at: Where) -> dict[str, Parameter]:
        parameters = {}
        for name, written in _part(section, "parameters", dict).items():
            names.add(name)
            if not is_absent(written) and len(problems) < MAX_PROBLEMS:
                try:
                    parameters[name] = read_parameter(name, written, (*at, "parameters", name))
                except InvalidInput as error:
                    problems.extend(error.problems)
        return parameters

    base, cases = read(spec, ("spec",)), _part(spec, "cases", list)
    if len(base) * len(cases) > MAX_VALUES:
        raise InvalidInput([Problem(("spec", "cases"), f"cases times parameters may be {MAX_VALUES:,} at most")])
    layers = [Layer(index, base | read(case, ("spec", "cases", index))) for index, case in enumerate(cases)]
    found = Layers(layers or [Layer(None, base)], _read_exclude(spec, problems), frozenset(names))
    for layer in found.layers:
        layer.parameters = _ordered(layer.parameters, inherits, problems)
    if not inherits:
        problems += found.unknown_names()
    if problems:
        raise InvalidInput(problems)
    return found


def _part(section: Any, key: str, kind: type) -> Any:
    return section[key] if isinstance(section, Mapping) and isinstance(section.get(key), kind) else kind()


def _read_exclude(spec: Mapping[str, Any], problems: list[Problem]) -> list[Expression]:
    expressions = []
    for index, text in enumerate(_part(spec, "exclude", list)[:MAX_VALUES]):
        try:
            expressions.append(Expression(text if isinstance(text, str) else "False"))
        except ValueError as error:
            problems.append(Problem(("spec", "exclude", index), str(error)))
            expressions.append(Expression("False"))  # The others keep their places.
    return expressions


def _ordered(parameters: dict[str, Parameter], inherits: bool, problems: list[Problem]) -> dict[str, Parameter]:
    # Under startFrom a parameter's own name means its source's value, as in `lr: {expr: lr / 10}`.
    needs = {
        name: sorted(need for need in parameters[name].needs if need in parameters and not (inherits and need == name))
        for name in sorted(parameters)
    }
    sorter = graphlib.TopologicalSorter(needs)
    try:
        sorter.prepare()
    except graphlib.CycleError as error:
        cycle = error.args[1][::-1]
        problems.append(Problem(parameters[cycle[0]].path, f"expressions form a cycle: {' needs '.join(cycle)}"))
        return parameters
    order: list[str] = []
    while ready := sorted(sorter.get_ready()):
        order += ready
        sorter.done(*ready)
    return {name: parameters[name] for name in order}
