"""Bring a user's value to the one form that its annotation names, so that `1` and `1.0` are the same setting."""

import math
import types
import typing
from collections.abc import Callable
from typing import Any, Literal

import jax
import numpy as np

from jaxrl.core.errors import JaxrlError, unknown


class _MismatchError(Exception):
    pass


def coerce(name: str, value: Any, annotation: Any) -> Any:
    """`value` as the annotated type, or a `JaxrlError` that names the setting."""
    try:
        return _coerce(value, annotation)
    except _MismatchError:
        if typing.get_origin(annotation) is Literal:
            raise unknown(name, value, typing.get_args(annotation)) from None
        shown = " ".join(repr(value).split())
        raise JaxrlError(f"{name} must be {_in_words(annotation)}, not {shown[:80]}") from None


def coerce_count(name: str, value: Any) -> int:
    """`value` as a whole number of at least 1."""
    if (count := coerce(name, value, int)) < 1:
        raise JaxrlError(f"{name} must be at least 1, not {count}")
    return count


def _coerce(value: Any, annotation: Any) -> Any:
    origin, options = typing.get_origin(annotation), typing.get_args(annotation)
    if origin in (types.UnionType, typing.Union):
        for option in options:
            try:
                return _coerce(value, option)
            except _MismatchError:
                continue
        raise _MismatchError
    if annotation in (jax.Array, np.ndarray):
        return np.asarray(value)
    if annotation is type(None) and isinstance(value, str) and value.lower() == "none":  # TOML has no other way
        return None
    if origin is tuple or annotation in (bool, int, float):
        value = value.tolist() if isinstance(value, np.ndarray | np.generic | jax.Array) else value
    if origin is tuple:
        return _coerce_tuple(value, options)
    if annotation in (int, float):
        is_number = isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)
        _require(is_number and (annotation is float or value == int(value)))
        return annotation(value)
    if origin is Literal:
        _require(value in options)
    elif origin is Callable:
        _require(callable(value))
    elif isinstance(annotation, type) and annotation is not Any:
        _require(isinstance(value, annotation))
    return value


def _coerce_tuple(value: Any, options: tuple[Any, ...]) -> tuple[Any, ...]:
    items = list(value) if isinstance(value, tuple | list | set | frozenset | range) else [value]
    if options[-1] is not Ellipsis:
        _require(len(items) == len(options))
        return tuple(map(_coerce, items, options))
    try:
        return tuple(_coerce(item, options[0]) for item in items)
    except _MismatchError:
        return (_coerce(value, options[0]),)  # one cell stands for a list of one cell


def _require(condition: bool) -> None:
    if not condition:
        raise _MismatchError


def _in_words(annotation: Any) -> str:
    origin, options = typing.get_origin(annotation), typing.get_args(annotation)
    if origin in (types.UnionType, typing.Union):
        return " or ".join(map(_in_words, options))
    if origin is Literal:
        return " or ".join(map(repr, options))
    if origin is tuple and options[-1] is Ellipsis:
        return f"a list, each item {_in_words(options[0])}"
    if origin is tuple:
        return f"{len(options)} values, each {_in_words(options[0])}"
    if origin is Callable:
        return "a function"
    words = {int: "a whole number", float: "a finite number", bool: "true or false", str: "text", type(None): "None"}
    return words.get(annotation) or f"an instance of {annotation.__name__}"
