"""Named settings with types and valid ranges."""

import copy
import json
import math
import re
from collections.abc import Mapping
from typing import Any, Self

from t2t_lite import t2t_settings
from t2t_lite.errors import UnknownNameError, UserError
from t2t_lite.known_hparams import RULES, Rule

__all__ = ["HParams"]

_ASSIGNMENT = re.compile(r"\s*(\w+)\s*=\s*(\[[^\]]*\]|[^,]*?)\s*(?:,\s*|$)")


class HParams:
    """Settings that are read and set as attributes.

        hparams = HParams(hidden_size=128, pos="timing")
        hparams.parse("hidden_size=256,pos=none")
        hparams.add_hparam("num_filters", 3)

    Setting a name that was never added, or a value of the wrong type or range, raises `UserError`.
    T2T's names that we lack are answered by the table in `t2t_settings`.
    """

    _values: dict[str, Any]
    _read: set[str]
    _t2t_names = t2t_settings.HPARAMS
    _rules = RULES

    def __init__(self, **values: Any) -> None:
        self.__dict__.update(_values={}, _read=set())
        for name, value in values.items():
            self.add_hparam(name, value)

    def add_hparam(self, name: str, value: Any) -> None:
        """Adds a new name. Its first value fixes its type."""
        if name in self._values:
            raise UserError(f"The hparam {name} exists already. Set it with `hparams.{name} = `.")
        self._values[name] = _checked(name, value, self._rules)

    def set_hparam(self, name: str, value: Any) -> None:
        """Changes the value of an existing name."""
        if not self._answered_as_t2ts(name, value):
            value = _converted(name, value, self._current(name))
            self._values[name] = _checked(name, value, self._rules)

    def override_from_dict(self, values: Mapping[str, Any]) -> Self:
        """Sets several existing names."""
        for name, value in values.items():
            self.set_hparam(name, value)
        return self

    def parse(self, text: str) -> Self:
        """Sets existing names from text such as `hidden_size=256,pos=none,sizes=[1,2]`."""
        return self.override_from_dict(self._parsed(text))

    def _parsed(self, text: str) -> dict[str, Any]:
        """The names and values in such text, checked but not set."""
        values = {}
        for name, written in split_assignments(text).items():
            if self._answered_as_t2ts(name, written):
                continue
            like = self._current(name)
            value = _converted(name, _from_text(name, written, like), like)
            values[name] = _checked(name, value, self._rules)
        return values

    def values(self) -> dict[str, Any]:
        """A copy of all names and values."""
        return copy.deepcopy(self._values)

    def get(self, name: str, default: Any = None) -> Any:
        return getattr(self, name) if name in self else default

    def _names_read(self) -> set[str]:
        """The names that anything has looked up. The others have had no effect."""
        return set(self._read)

    def _answered_as_t2ts(self, name: str, value: Any) -> bool:
        is_foreign = name not in self._values and name in self._t2t_names
        if is_foreign:
            self._t2t_names[name].answer(name, value)
        return is_foreign

    def _current(self, name: str) -> Any:
        if name not in self._values:
            raise UnknownNameError("hparam", name, self._values)
        return self._values[name]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name not in self._values:
            raise MissingHParamError(
                f"The hparams set has no {name}. Choose a set made for this model, or add it to "
                "your own with add_hparam."
            )
        self._read.add(name)
        return self._values[name]

    def __setattr__(self, name: str, value: Any) -> None:
        self.set_hparam(name, value)

    def __contains__(self, name: str) -> bool:
        return name in self._values

    def __repr__(self) -> str:
        return f"HParams({', '.join(f'{k}={v!r}' for k, v in sorted(self._values.items()))})"


class MissingHParamError(UserError, AttributeError):
    """A model or optimizer read a name that the hparams set lacks."""


def split_assignments(text: str) -> dict[str, str]:
    """`a=1,b=[2,3]` becomes `{"a": "1", "b": "[2,3]"}`."""
    assignments: dict[str, str] = {}
    rest = text.strip()
    while rest:
        match = _ASSIGNMENT.match(rest)
        if not match:
            raise UserError(f"Cannot read the settings at {rest!r}. Write name=value,name=value.")
        if match[1] in assignments:
            raise UserError(f"The hparam {match[1]} is given twice. Give it once.")
        assignments[match[1]] = match[2]
        rest = rest[match.end() :]
    return assignments


def joined_assignments(values: Mapping[str, Any]) -> str:
    """The other way."""
    return ",".join(f"{name}={as_text(value)}" for name, value in values.items())


def as_text(value: Any) -> str:
    """As `--hparams` takes it."""
    if isinstance(value, list | tuple):
        return f"[{','.join(map(as_text, value))}]"
    return "none" if value is None else str(value)


def _from_text(name: str, text: str, like: Any) -> Any:
    """Reads `text` as the type of `like`. What does not fit is left for `_converted` to refuse."""
    if isinstance(like, list | tuple):
        items = [item.strip() for item in text.strip("[]").split(",") if item.strip()]
        return [_from_text(name, item, like[0] if like else None) for item in items]
    if isinstance(like, bool):
        return {"true": True, "1": True, "false": False, "0": False}.get(text.lower(), text)
    if not isinstance(like, str):
        for number in (int, float):
            try:
                return number(text)
            except ValueError:
                continue
    return text


def _converted(name: str, value: Any, like: Any) -> Any:
    """`value` as the type of `like`, where nothing is lost by that."""
    if like is None or (value is None and (isinstance(like, str) or name not in RULES)):
        return value
    if isinstance(like, list | tuple) and isinstance(value, list | tuple):
        return [_converted(name, item, like[0] if like else None) for item in value]
    if isinstance(like, bool):
        if value in (0, 1):
            return bool(value)
    elif isinstance(like, int | float):
        is_number = isinstance(value, int | float) and not isinstance(value, bool)
        if is_number and math.isfinite(value) and type(like)(value) == value:
            return type(like)(value)
    elif isinstance(value, type(like)):
        return value
    wanted = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}
    raise UserError(f"The hparam {name} takes {wanted.get(type(like), 'a list')}, not {value!r}.")


def _checked(name: str, value: Any, rules: Mapping[str, Rule]) -> Any:
    try:
        stored = json.loads(json.dumps(value))  # What a model directory will give back.
    except TypeError:
        raise UserError(f"The hparam {name} must be a number, text, a list or None.") from None
    if name in rules:
        holds, wanted = rules[name]
        try:
            valid = holds(stored)
        except TypeError:
            valid = False
        if not valid:
            raise UserError(f"The hparam {name} must be {wanted}, not {value!r}.")
    return stored
