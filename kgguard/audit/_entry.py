"""Entries, and the statements that principals sign inside them (SPEC sections 2 and 4)."""

from typing import Any, Literal

import orjson
from pydantic import ValidationError

from kgguard.audit._base import Count, Exact, GroupName, Hash, Id, LogId, PrincipalName, Time, Tree
from kgguard.audit._changes import Change, Rule
from kgguard.audit._encoding import canonical

FORMAT_VERSION = 1
MAX_ENTRY_BYTES = 1 << 16
NO_HASH = "0" * 64
INVALID_NAME = "<invalid>"

Meaning = Literal["administered", "proposed", "approved", "rejected", "applied", "reopened"]
ProposalKind = Literal["assert", "revise", "invalidate", "retire", "import", "erase"]
Outcome = Literal["allow", "deny", "error"]
Auth = Literal["key", "passkey", "token", "none", "failed"]


class Statement(Exact):
    """What a principal signs. Only an entry that holds one changes any state."""

    type: Literal["kgguard/statement/v1"]
    log: LogId
    meaning: Meaning
    principal: PrincipalName
    name: str
    time: Time
    roster: Hash
    policy: Hash
    checkpoint: Tree
    content: Tree | None = None
    changes: tuple[Change, ...] | None = None
    group: GroupName | None = None
    proposal: Id | None = None
    kind: ProposalKind | None = None
    rule: Rule | None = None
    proposal_digest: Hash | None = None
    change_set: Tree | None = None
    carried: Literal[True] | None = None


class Entry(Exact):
    """One decision. Its canonical JSON is a leaf of the log."""

    v: Literal[1]
    seq: Count
    time: Time
    prev: Hash
    nonce: str
    control: Count
    marks: Hash
    policy: Hash
    principal: str
    auth: Auth
    via: str
    action: str
    operation: str
    outcome: Outcome
    reasons: tuple[str, ...]
    os_user: str | None = None
    group: str | None = None
    input: dict[str, Any] | None = None
    ids: tuple[str, ...] | None = None
    data: dict[str, Any] | None = None
    content: Tree | None = None
    basis: tuple[Count, ...] | None = None
    statement: Statement | None = None
    signature: str | None = None

    @classmethod
    def parse(cls, body: bytes) -> "Entry":
        """Raises ValueError, with a message that quotes nothing from the body."""
        if len(body) >= MAX_ENTRY_BYTES:
            raise ValueError("it is too large to be an entry")
        try:
            entry = cls.model_validate_json(body)
            # A second spelling of a statement could be read two ways by two verifiers.
            if entry.statement and entry.encode() != body:
                raise ValueError("it is not canonical JSON")
            if entry.statement is None and (entry.signature, entry.basis) != (None, None):
                raise ValueError("it has a signature or a basis, but no statement")
        except (ValidationError, TypeError):
            raise ValueError("it is not a well-formed entry") from None
        return entry

    @classmethod
    def parse_exactly(cls, body: bytes) -> "Entry":
        """For verifiers, which refuse a second spelling even of an entry that changes nothing."""
        entry = cls.parse(body)
        try:
            fields = orjson.loads(body)
            if canonical(fields) == body and None not in fields.values():
                return entry
        except (TypeError, ValueError):
            pass
        raise ValueError("it is not canonical JSON")

    @property
    def meaning(self) -> Meaning | None:
        return self.statement.meaning if self.statement else None

    @property
    def said(self) -> Statement:
        if self.statement is None:
            raise ValueError("it holds no statement")
        return self.statement

    @property
    def carried(self) -> bool:
        """Whether it makes again, after a rollback, what the abandoned history had ended."""
        return bool(self.statement and self.statement.carried)

    @property
    def last_control(self) -> int:
        """The newest control entry, counting this one."""
        return self.seq if self.meaning == "administered" else self.control
