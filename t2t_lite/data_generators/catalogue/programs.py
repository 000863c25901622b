"""A small language of programs on lists of integers, and its interpreter.

    b = map(sq, a);out = sum(b)

Inputs are named `a`, `b` and so on. A program is data: none of it ever reaches Python's `exec`.
"""

import dataclasses
import itertools
import operator
import random
import re
import string
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Self

__all__ = ["Program", "ProgramError"]

Value = int | list[int]

UNDEFINED = 100

_LARGEST = 10**100  # Squaring again and again would fill the memory.
_STATEMENT = re.compile(r"\s*(\w+)\s*=\s*(\w+)\s*\(([\w\s,]*)\)\s*")

_Lambdas = Mapping[str, Callable[..., Any]]
_NUMBERS = {"two": 2, "three": 3, "four": 4}
_CHANGES: _Lambdas = {
    "plus_one": lambda x: x + 1,
    "minus_one": lambda x: x - 1,
    "sq": lambda x: x * x,
    **{f"times_{name}": lambda x, n=n: x * n for name, n in _NUMBERS.items()},
    **{f"div_{name}": lambda x, n=n: x // n for name, n in _NUMBERS.items()},
}
_TESTS: _Lambdas = {
    "pos": lambda x: x > 0,
    "neg": lambda x: x < 0,
    "even": lambda x: x % 2 == 0,
    "odd": lambda x: x % 2 == 1,
}
_COMBINATIONS: _Lambdas = {"add": operator.add, "sub": operator.sub, "mul": operator.mul}


class _Function(NamedTuple):
    """If it has `lambdas`, its first argument is one of those."""

    takes: tuple[type, ...]
    gives: type
    run: Callable[..., Value]
    lambdas: _Lambdas | None = None


_FUNCTIONS = {
    "c_head": _Function((list,), int, lambda xs: xs[0] if xs else UNDEFINED),
    "c_last": _Function((list,), int, lambda xs: xs[-1] if xs else UNDEFINED),
    "c_max": _Function((list,), int, lambda xs: max(xs, default=UNDEFINED)),
    "c_min": _Function((list,), int, lambda xs: min(xs, default=UNDEFINED)),
    "sum": _Function((list,), int, sum),
    "c_reverse": _Function((list,), list, lambda xs: xs[::-1]),
    "sorted": _Function((list,), list, sorted),
    "c_take": _Function((int, list), list, lambda n, xs: xs[:n]),
    "c_drop": _Function((int, list), list, lambda n, xs: xs[n:]),
    "c_access": _Function((int, list), int, lambda n, xs: xs[n] if 0 <= n < len(xs) else UNDEFINED),
    "map": _Function((list,), list, lambda f, xs: list(map(f, xs)), _CHANGES),
    "filter": _Function((list,), list, lambda f, xs: list(filter(f, xs)), _TESTS),
    "c_count": _Function((list,), int, lambda f, xs: sum(map(f, xs)), _TESTS),
    "c_zipwith": _Function((list, list), list, lambda f, *both: list(map(f, *both)), _COMBINATIONS),
    "c_scan": _Function(
        (list,),
        list,
        lambda f, xs: list(itertools.accumulate(xs, lambda y, x: f(x, y))),
        _COMBINATIONS,
    ),
}

#: Every word that a program can have.
WORDS = [*_FUNCTIONS, *_CHANGES, *_TESTS, *_COMBINATIONS, "out", *string.ascii_lowercase]


class ProgramError(ValueError):
    """A program that cannot be read, or cannot be run on these inputs."""


class _Statement(NamedTuple):
    variable: str
    function: str
    arguments: tuple[str, ...]

    def __str__(self) -> str:
        return f"{self.variable} = {self.function}({', '.join(self.arguments)})"

    def result(self, values: Mapping[str, Value]) -> Value:
        function, names = _FUNCTIONS.get(self.function), list(self.arguments)
        if function is None:
            raise ProgramError(f"There is no function {self.function}.")
        first = [function.lambdas.get(names.pop(0))] if function.lambdas else []
        given = [values.get(name) for name in names]
        if None in first or tuple(map(type, given)) != function.takes:
            raise ProgramError(f"The arguments do not fit in `{self}`.")
        result = function.run(*first, *given)
        if any(abs(x) > _LARGEST for x in (result if isinstance(result, list) else [result])):
            raise ProgramError(f"The numbers grow too large in `{self}`.")
        return result


@dataclasses.dataclass(frozen=True)
class Program:
    """Statements that end in one for `out`. `str` gives its text.

    Attributes:
        input_types: `int` or `list` for each input.
    """

    input_types: tuple[type, ...]
    statements: tuple[_Statement, ...]

    def __str__(self) -> str:
        return ";".join(map(str, self.statements))

    @classmethod
    def parse(cls, text: str, input_types: Sequence[type] = (list,)) -> Self:
        statements = []
        for part in text.split(";"):
            if not (match := _STATEMENT.fullmatch(part)):
                raise ProgramError(f"{part!r:.80} is no statement.")
            statements.append(
                _Statement(match[1], match[2], tuple(map(str.strip, match[3].split(","))))
            )
        if statements[-1].variable != "out":
            raise ProgramError("The last statement must give out.")
        return cls(tuple(input_types), tuple(statements))

    @classmethod
    def grow(cls, program_len: int, input_types: Sequence[type] = (list,)) -> Self:
        """Samples `program_len` statements with `random`, and keeps those that `out` needs."""
        if list not in input_types or not 1 <= program_len <= 26 - len(input_types):
            raise ProgramError("A program needs a list as an input, and from 1 to 26 variables.")
        types = dict(zip(string.ascii_lowercase, input_types, strict=False))
        inputs, statements = list(types), []
        for variable in string.ascii_lowercase[len(inputs) :][:program_len]:
            usable = [n for n, f in _FUNCTIONS.items() if set(f.takes) <= set(types.values())]
            function = _FUNCTIONS[name := random.choice(usable)]
            choices = [[v for v in types if types[v] is wanted] for wanted in function.takes]
            choices = [list(function.lambdas), *choices] if function.lambdas else choices
            statements.append(_Statement(variable, name, tuple(map(random.choice, choices))))
            types[variable] = function.gives
        return cls(tuple(input_types), _pruned(statements, inputs))

    def evaluate(self, inputs: Sequence[Value]) -> Value:
        """The value of `out`. The inputs stay as they are."""
        if tuple(map(type, inputs)) != self.input_types:
            wanted = ", ".join(kind.__name__ for kind in self.input_types)
            raise ProgramError(f"The program takes ({wanted}), not {inputs!r:.80}.")
        values = dict(zip(string.ascii_lowercase, inputs, strict=False))
        for statement in self.statements:
            values[statement.variable] = statement.result(values)
        return values["out"]


def _pruned(statements: list[_Statement], inputs: list[str]) -> tuple[_Statement, ...]:
    """Removes dead code: keeps the statements that the last one needs, and renames them."""
    needed = {statements[-1].variable}
    for statement in reversed(statements):
        if statement.variable in needed:
            needed |= set(statement.arguments)
    kept = [statement for statement in statements if statement.variable in needed]
    variables = [*inputs, *(statement.variable for statement in kept)]
    names = dict(zip(variables, string.ascii_lowercase, strict=False)) | {variables[-1]: "out"}
    return tuple(
        _Statement(names[variable], function, tuple(names.get(a, a) for a in arguments))
        for variable, function, arguments in kept
    )
