"""How the evaluation of a rule can end, other than with a value."""

from typing import Final

UNDEFINED: Final = object()
# Of a result, and of each operand of a host built-in: these are held outside the module's memory.
VALUE_BYTES: Final = 2**20


class EvaluationError(Exception):
    """The whole evaluation failed, as when two rules conflict."""


class LimitExceeded(EvaluationError):
    """It was stopped for the time or the memory that it took."""
