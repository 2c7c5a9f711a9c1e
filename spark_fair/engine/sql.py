"""Pieces of Spark SQL as text. A chain of Columns calls the JVM at each step, which a wide table feels."""

import json
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from string import ascii_lowercase, ascii_uppercase

_NEEDS_NO_ESCAPE = re.compile(r"[^'\\$\0]*")


def text(value: str) -> str:
    """A string literal that no parser setting or ${variable} can change."""
    return f"'{value}'" if _NEEDS_NO_ESCAPE.fullmatch(value) else f"string(X'{value.encode().hex()}')"


def texts(values: Iterable[str]) -> str:
    return ", ".join(map(text, values))


def double(value: float) -> str:
    return f"{float(value)!r}D" if math.isfinite(value) else f"double('{float(value)}')"


def doubles(values: Iterable[float]) -> str:
    return ", ".join(map(double, values))


def lowered(value: str) -> str:
    """Spark 4's first `lower` costs each executor two seconds, so ASCII goes without."""
    plain = f"translate({value}, '{ascii_uppercase}', '{ascii_lowercase}')"
    return f"if(octet_length({value}) = length({value}), {plain}, lower({value}))"


def lookup(codes: Mapping[str, int], key: str) -> str:
    """Null for a key that is not there. Spark searches in order, so the commonest should come first."""
    return f"try_element_at(from_json({text(json.dumps(codes))}, 'map<string,int>'), {key})"


def rank(value: str, edges: Sequence[float], also: Mapping[int, float] | None = None, below: int = 0) -> str:
    """How many of the rising `edges` are at or below the value, by a binary search.

    `also` has, by an edge's position, a value just under it that counts as the edge.
    """
    if not edges:
        lifted = (also or {}).get(below)
        return str(below) if lifted is None else f"if({value} = {double(lifted)}, {below + 1}, {below})"
    middle = len(edges) // 2
    under = rank(value, edges[:middle], also, below)
    over = rank(value, edges[middle + 1 :], also, below + middle + 1)
    return f"if({value} < {double(edges[middle])}, {under}, {over})"


def held_between(value: str, low: float, high: float) -> str:
    """Null becomes `low`."""
    return f"least(greatest({value}, {double(low)}), {double(high)})"


def total(terms: Sequence[str]) -> str:
    """Added in halves, since Spark's stack overflows on a chain of a few hundred.

    As a function, since at each bracket the parser would read ahead to its end, which takes seconds.
    """
    if len(terms) <= 1:
        return terms[0] if terms else "0"
    return f"`+`({total(terms[: len(terms) // 2])}, {total(terms[len(terms) // 2 :])})"


def apart(value: str) -> str:
    """The same value. Spark compiles an expression that it meets twice into a method of its own.

    Otherwise all columns share one method, too long for the JVM to optimise, and run several times slower.
    """
    return f"greatest({value}, {value})"
