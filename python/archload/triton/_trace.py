"""Runs a function once for each way through its branches, and records it as C++.

The function gets stand-ins for a call's values. Where it tests one, and the answer does not follow
from earlier tests, it is stopped, and run again for each answer.
"""

from __future__ import annotations

import copy
import math
import os
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

_MOST_RUNS = 20_000
_MOST_TESTS = 200


class BuildError(Exception):
    """What cannot be made into a plugin."""


class Decline(BaseException):
    """Ends a path. `values` are C++, for the conversions in `reason`."""

    def __init__(self, reason: str, *values: str) -> None:
        text = ", ".join([quoted(reason), *values])
        self.statement = f"return Pass::reason({text});" if values else f"return {text};"
        self.reason = reason


class _Fork(BaseException):
    def __init__(self, condition: str) -> None:
        self.condition = condition


@dataclass
class Branch:
    condition: str
    yes: list[Any]
    no: list[Any]


@dataclass
class Facts:
    """What is known at some place on a path. The keys are C++."""

    defined: set[str] = field(default_factory=set)
    answers: dict[str, bool] = field(default_factory=dict)
    bounds: dict[str, tuple[float, float]] = field(default_factory=dict)
    same: dict[str, str] = field(default_factory=dict)

    def copy(self) -> Facts:
        return Facts(*(copy.copy(part) for part in vars(self).values()))

    def first_of(self, name: str) -> str:
        """The one that stands for all that are known to equal it."""
        while name in self.same:
            name = self.same[name]
        return name

    def range_of(self, name: str) -> tuple[float, float]:
        return self.bounds.get(self.first_of(name), (-math.inf, math.inf))

    def narrow(self, name: str, least: float, most: float) -> None:
        low, high = self.range_of(name)
        self.bounds[self.first_of(name)] = max(low, least), min(high, most)

    def join(self, first: str, second: str) -> None:
        if self.first_of(first) != self.first_of(second):
            self.narrow(first, *self.range_of(second))
            self.same[self.first_of(second)] = self.first_of(first)


@dataclass
class Exploration:
    """What all the runs of one op share."""

    names: dict[str, str] = field(default_factory=dict)
    reasons: list[str] = field(default_factory=list)
    runs: int = 0


@dataclass
class Path:
    shared: Exploration
    facts: Facts
    answers_left: list[bool]
    statements: list[Any] = field(default_factory=list)

    def record(self, statement: Any) -> None:
        # An earlier run has recorded all that comes before the last answer.
        if not self.answers_left:
            self.statements.append(statement)

    def name_of(self, code: str) -> str:
        return self.shared.names.setdefault(code, f"v{len(self.shared.names)}")

    def define(self, code: str, cpp_type: str) -> str:
        name = self.name_of(code)
        # Whatever stands for it must be there too.
        for each in dict.fromkeys([name, self.facts.first_of(name)]):
            if each not in self.facts.defined:
                self.facts.defined.add(each)
                self.record(f"const {cpp_type} {each} = {code};")
        return name

    def ask(self, condition: str) -> bool:
        if condition not in self.facts.answers:
            if not self.answers_left:
                if self.shared.runs > _MOST_RUNS or len(self.facts.answers) > _MOST_TESTS:
                    raise BuildError(
                        "there are too many branches, as when a loop depends on a size"
                    )
                raise _Fork(condition)
            self.facts.answers[condition] = self.answers_left.pop(0)
        return self.facts.answers[condition]

    def explore_aside(self, function: Callable[[], None]) -> None:
        """Its paths meet again at its end, so that those of several launches do not multiply."""
        if not self.answers_left:
            self.record(explore(function, self.shared, self.facts))


_paths: list[Path] = []


def is_active() -> bool:
    return bool(_paths)


def current() -> Path:
    return _paths[-1]


def explore(
    function: Callable[[], None], shared: Exploration, facts: Facts, answers: tuple[bool, ...] = ()
) -> list[Any]:
    shared.runs += 1
    path = Path(shared, facts.copy(), list(answers))
    condition = None
    _paths.append(path)
    try:
        _run(function)
    except Decline as decline:
        path.record(decline.statement)
        shared.reasons.append(decline.reason)
    except _Fork as fork:
        condition = fork.condition
    finally:
        _paths.pop()
    if condition is None:
        return path.statements
    yes, no = (explore(function, shared, facts, (*answers, answer)) for answer in (True, False))
    return [*path.statements, *(yes if yes == no else [Branch(condition, yes, no)])]


def _run(function: Callable[[], None]) -> None:
    try:
        function()
    except Exception as error:
        if reason := _reason_to_decline(error):
            raise Decline(reason) from None
        # Within a launch, the traceback does not yet reach the author's function.
        if len(_paths) > 1:
            raise
        raise BuildError(describe(error)) from error


def _reason_to_decline(error: Exception) -> str:
    if not isinstance(error, AssertionError | ValueError | RuntimeError):
        return ""
    line = getattr(_last_frame(error), "line", "")
    if isinstance(error, AssertionError) and not error.args and line:
        return f"it needs {line.removeprefix('assert ')}"
    if "values to unpack" in str(error):
        return f"a tensor has the wrong number of dimensions for `{line}`"
    return (str(error) or line) if line.startswith(("assert", "raise")) else ""


def _last_frame(error: BaseException, *skipped: str) -> traceback.FrameSummary | None:
    """The last one in a file that is neither archload's nor in the `skipped` folders."""
    folders = tuple(
        each + os.sep for each in (os.path.dirname(os.path.dirname(__file__)), *skipped)
    )
    frames = reversed(traceback.extract_tb(error.__traceback__))
    return next((frame for frame in frames if not frame.filename.startswith((*folders, "<"))), None)


def describe(error: BaseException) -> str:
    """The error, with the line of the author's that led to it."""
    import triton

    cause = str(error) if isinstance(error, BuildError) else f"{type(error).__name__}: {error}"
    frame = _last_frame(error, os.path.dirname(triton.__file__))
    return f"{frame.filename}:{frame.lineno}: {cause}\n    {frame.line}" if frame else cause


def quoted(text: str) -> str:
    """As a C++ string."""
    plain = set(range(32, 127)) - set(b'"\\?')
    return '"' + "".join(chr(c) if c in plain else f"\\{c:03o}" for c in text.encode()) + '"'
