"""Checking values against type hints, and every result of a `Guard` method against its own.

Pydantic cannot do this on Python 3.11, where it refuses `typing.TypedDict`.
"""

import inspect
from functools import cache, wraps
from types import UnionType
from typing import (
    Any,
    Literal,
    Union,
    get_args,
    get_origin,
    get_overloads,
    get_type_hints,
    is_typeddict,
)

from kgguard import Guard

hints = cache(get_type_hints)
signature = cache(inspect.signature)
METHODS = {
    name: getattr(Guard, name)
    for name, _ in inspect.getmembers(Guard, inspect.isroutine)
    if not name.startswith("_")
}


def alternatives(hint):
    return get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)


def faults(value, hint, at="result"):
    """Each way in which the value does not fit. An undeclared key is one."""
    origin, inner = get_origin(hint), get_args(hint)
    if hint is Any or type(value) is hint or (hint is float and isinstance(value, float)):
        return []
    if origin is Literal:
        fits = any(type(value) is type(each) and value == each for each in inner)
        return [] if fits else [f"{at} is {value!r}, not one of {inner}"]
    if origin in (Union, UnionType):
        return min((faults(value, each, at) for each in inner), key=len)
    if origin is list and type(value) is list:
        return [fault for each in value for fault in faults(each, inner[0], f"{at}[]")]
    if origin is dict and type(value) is dict:
        return [
            fault
            for key, each in value.items()
            for fault in faults(key, inner[0], f"a key of {at}") + faults(each, inner[1], f"{at}[]")
        ]
    if is_typeddict(hint) and type(value) is dict:
        declared = hints(hint)
        found = [f"{at}.{key} is missing" for key in sorted(hint.__required_keys__ - value.keys())]
        for key, each in value.items():
            if key in declared:
                found += faults(each, declared[key], f"{at}.{key}")
            else:
                found.append(f"{at}.{key} is not declared in {hint.__name__}")
        return found
    return [f"{at} is a {type(value).__name__}, not {hint}"]


def promised(function, *arguments, **keywords):
    """The result's type, by the first overload that the call's flags and outputs select."""
    for each in get_overloads(function):
        try:
            bound = signature(each).bind(*arguments, **keywords).arguments
        except TypeError:
            continue
        selectors = {
            name: hint
            for name, hint in hints(each).items()
            if name in bound and (hint is type(None) or get_origin(hint) is Literal)
        }
        if not any(faults(bound[name], hint) for name, hint in selectors.items()):
            return hints(each)["return"]
    return hints(function)["return"]


def check_every_result(patch, found):
    """From now on, add to `found` how any method's result differs from its type."""

    def checking(function):
        @wraps(function)
        def method(*arguments, **keywords):
            result = function(*arguments, **keywords)
            hint = promised(function, *arguments, **keywords)
            found.extend(faults(result, hint, f"{function.__name__}()"))
            return result

        # A static method reads its defaults from the class's attribute, which this replaces.
        method.__kwdefaults__ = function.__kwdefaults__
        return method

    for name, method in METHODS.items():
        if is_typeddict(alternatives(hints(method)["return"])[0]):
            declared = inspect.getattr_static(Guard, name)
            if isinstance(declared, staticmethod | classmethod):
                patch.setattr(Guard, name, type(declared)(checking(declared.__func__)))
            else:
                patch.setattr(Guard, name, checking(declared))
