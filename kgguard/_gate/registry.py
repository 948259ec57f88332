"""Each operation is declared once, here, and the pipeline runs them all alike."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from kgguard._gate.requests import Request
from kgguard._store.append import Draft
from kgguard.audit._changes import Role
from kgguard.audit._entry import Entry

if TYPE_CHECKING:
    from kgguard._gate.call import Call

Json = dict[str, Any]
R = TypeVar("R", bound=Request)

# groups: those named in an argument, or else the caller's own, with an entry for each.
# lookup: the caller's own; a refusal makes one entry, whichever group the ID belongs to.
# log: no group. The role must be held in some group.
Scope = Literal["groups", "lookup", "log"]


@dataclass(frozen=True)
class Outcome:
    """What a handler wants done. It does nothing itself.

    The pipeline makes `drafts` durable, and only then calls `act` and returns `result`.
    """

    result: Json
    drafts: Sequence[Draft]
    act: Callable[[list[Entry]], Json] | None = None
    # Saves a key that the entry is about to name. Until then the file means nothing.
    prepare: Callable[[], object] | None = None


@dataclass(frozen=True)
class Operation:
    name: str
    action: str
    needs: tuple[Role, ...]
    request: type[Request]
    handler: "Callable[[Call, Any], Outcome]"
    scope: Scope = "groups"
    group_argument: str = "groups"
    # Changes that depend on what the ledger holds are made one at a time.
    exclusive: bool = False
    # An admin must be able to replace a policy that denies everything.
    asks_policy: bool = True
    # It is about the caller's own key, which `local` does not have.
    needs_key: bool = False
    # Arguments that the handler screens itself, piece by piece.
    screens_itself: tuple[str, ...] = ()


_FAMILIES = (
    "proposing",
    "reading",
    "tools",
    "checking",
    "reviewing",
    "deciding",
    "draining",
    "timeline",
    "connections",
    "briefing",
    "exporting",
    "restoring",
    "adopting",
    "migrating",
    "kgguard._features.documents.operations",
    "auditing",
    "receipts",
    "log_export",
    "reporting",
    "witnessing",
    "principals",
    "tokens",
    "passkeys",
    "policies",
    "keys",
    "exposure",
    "access_review",
    "activity",
    "health",
    "policy_work",
    "erasure",
    "retention",
    "holds",
    "trusting",
    "drift",
    "duplicates",
    "doctor_retrieval",
    "backups",
    "clock_reset",
)
_LOOK_FIRST = {"ask": "reading", "search_memory_facts": "tools"}
_DECLARED: dict[str, Operation] = {}


def operation(
    name: str, action: str, needs: Role | tuple[Role, ...], request: type[R], **options: Any
) -> "Callable[[Callable[[Call, R], Outcome]], Callable[[Call, R], Outcome]]":
    """Declare an operation. Any one of the roles in `needs` admits a caller."""

    def declare(handler: "Callable[[Call, R], Outcome]") -> "Callable[[Call, R], Outcome]":
        roles = (needs,) if isinstance(needs, str) else needs
        _DECLARED[name] = Operation(name, action, roles, request, handler, **options)
        return handler

    return declare


def _load(family: str) -> None:
    import_module(family if "." in family else f"kgguard._gate.{family}")


class _Registry(Mapping[str, Operation]):
    """Imports families only until it finds the one asked for, so the busiest come first."""

    def __getitem__(self, name: str) -> Operation:
        for family in (_LOOK_FIRST.get(name, _FAMILIES[0]), *_FAMILIES):
            if name in _DECLARED:
                break
            _load(family)
        return _DECLARED[name]

    def __iter__(self) -> Iterator[str]:
        for family in _FAMILIES:
            _load(family)
        return iter(_DECLARED)

    def __len__(self) -> int:
        return sum(1 for _ in self)


def operations() -> Mapping[str, Operation]:
    return _Registry()
