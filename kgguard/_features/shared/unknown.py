"""What stands for an operation in the entry of a call that names none."""

from dataclasses import replace

from kgguard._kernel import Call, Operation, Outcome, Request
from kgguard._kernel.gate import AnyRequest
from kgguard.audit._entry import INVALID_NAME
from kgguard.errors import InvalidInput


def _refuse(call: Call, request: Request) -> Outcome:
    raise InvalidInput("there is no such tool or operation; list them first", code="unknown_tool")


UNKNOWN = Operation(INVALID_NAME, "read", ("reader",), AnyRequest, _refuse, grouping="log")


def placeholder(name: str) -> Operation:
    """For recording, under `name`, the refusal of a login or of work outside the gate."""
    return replace(UNKNOWN, name=name)
