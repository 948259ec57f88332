"""Built-ins on arrays, sets and objects."""

from kgguard._policy.builtins.values import BuiltinError, Object, Set, Value, identity, integer
from kgguard._policy.evaluation import VALUE_BYTES, LimitExceeded


def range_step(first: Value, last: Value, step: Value) -> list[int]:
    start, end, size = map(integer, (first, last, step))
    if size < 1:
        raise BuiltinError
    if abs(end - start) // size > VALUE_BYTES // 8:
        raise LimitExceeded("it makes a value of over 1 MiB")
    return list(range(start, end + 1, size) if start <= end else range(start, end - 1, -size))


def subset(whole: Value, part: Value) -> bool:
    match whole, part:
        case Object(pairs), Object(wanted):
            held = {identity(key): value for key, value in pairs}
            return all(identity(k) in held and _within(held[identity(k)], v) for k, v in wanted)
        case Set(members), Set(sought):
            return set(map(identity, sought)) <= set(map(identity, members))
        case list(), list():
            # As text, so that the search for a contiguous run is not quadratic.
            codes: dict[object, int] = {}
            inner, outer = (
                "".join(f"<{codes.setdefault(identity(each), len(codes))}>" for each in array)
                for array in (part, whole)
            )
            return inner in outer
        case list(), Set(sought):
            # OPA counts the array's elements that are in the set, repeats included.
            distinct = set(map(identity, sought))
            found = sum(identity(each) in distinct for each in whole)
            return bool(whole) and found >= len(distinct)
    raise BuiltinError


def _within(whole: Value, part: Value) -> bool:
    if isinstance(whole, Object | Set | list) and type(whole) is type(part):
        return subset(whole, part)
    return identity(whole) == identity(part)
