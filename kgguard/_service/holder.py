"""A client's keys, as the gate sees them: each use is a question to the client."""

import time
from collections.abc import Sequence
from typing import Literal

from kgguard._client import wire
from kgguard._client.evidence import READ, item_rows
from kgguard._client.wire import Json
from kgguard._features.shared.permissions import APPROVE
from kgguard._kernel.caller import Signatory
from kgguard._keys.new_keys import KeyChange
from kgguard._service.conversation import Conversation
from kgguard._service.messages import Opening
from kgguard._store.view import View
from kgguard.audit import _sshsig
from kgguard.audit._changes import Key
from kgguard.audit._content import Content
from kgguard.audit._entry import Statement
from kgguard.errors import Denied, InvalidInput, KgguardError

# What each signature adds to a call's time to sign, and what each thing to be checked adds.
_SECONDS_A_SIGNATURE = 0.1
_SECONDS_A_ROW = 0.0002
_SECONDS_A_ROSTER = 0.005
_SECONDS_TO_TYPE = 300.0


def head_of(view: View, seen: Sequence[int]) -> Json:
    """The checkpoint, and the proofs that it continues those of these sizes."""
    sizes = [size for size in seen if 0 < size <= view.head.size]
    return {
        "root": view.head.authority.trust_root().encode().decode(),
        "note": view.head.note,
        "paths": {str(size): [each.hex() for each in view.consistency(size)] for size in sizes},
    }


class KeyWanted(BaseException):
    """It undoes the attempt, so that no lock is held while a person types a passphrase."""

    def __init__(self, question: Json) -> None:
        self.question = question


class ClientKeys(Signatory):
    """Signs and makes keys by asking the client, who checks each request first."""

    def __init__(self, talk: Conversation, opening: Opening, signing_seconds: float) -> None:
        self._talk, self._opening = talk, opening
        self._seconds = self._left = signing_seconds
        self._key: Key | KgguardError | None = None
        self.keys = self
        # False once the client has said that it cannot check an import.
        self._approves = True

    def vetoes(self, operation: str) -> tuple[str, ...]:
        """A client does not approve an import unread."""
        return ("unread",) if operation == APPROVE.name and not self._approves else ()

    def begin(self) -> None:
        """The time to sign is for one hold of the lock, however many signatures it takes."""
        self._left = self._seconds

    def sign(self, statement: Statement, content: Content | None, view: View) -> str:
        rosters = view.head.authority.rosters if statement.meaning == "administered" else ()
        items = item_rows(content.items if content else (), READ)
        question = {
            "ask": "sign",
            "head": head_of(view, self._opening.seen),
            "items": items,
            "roster": [view.proof(each.seq)[0].decode() for each in rosters],
        }
        self._left += _SECONDS_A_ROW * len(items) + _SECONDS_A_ROSTER * len(rosters)
        began, message = time.monotonic(), statement.encode()
        answer, _ = self._talk.ask(question, message, self._left)
        self._left -= max(time.monotonic() - began - _SECONDS_A_SIGNATURE, 0)
        self._approves = answer.get("approves") is True
        key, signature = view.roster.principals[statement.principal].key, answer.get("signature")
        try:
            _sshsig.check(message, key.public if key else "", str(signature))
        except ValueError:
            why = "the signature is not by the key that the roster names; try again"
            raise Denied(why, code="unauthenticated") from None
        return str(signature)

    def fetch(self, wanted: KeyWanted) -> None:
        """A failure is kept for the next attempt to raise, so that it is recorded."""
        try:
            answer, _ = self._talk.ask({"ask": "key", **wanted.question}, seconds=_SECONDS_TO_TYPE)
            self._key = Key.model_validate(answer.get("key"))
        except KgguardError as error:
            self._key = error
        except ValueError:
            self._key = InvalidInput("the client sent no usable key", code="bad_public_key")

    def _made(self, question: Json, fixed: Json) -> KeyChange:
        if self._key is None:
            raise KeyWanted(question)
        if isinstance(self._key, KgguardError):
            raise self._key
        return KeyChange(self._key.model_copy(update=fixed), lambda: None)

    def make(self, name: str, protected: bool, made_by: Literal["self", "admin"]) -> KeyChange:
        return self._made({"protected": protected, "made_by": made_by}, {"made_by": made_by})

    def holds(self, public: str) -> bool:
        return wire.key_tag(public) in (*self._opening.keyring, *self._opening.ssh)

    def reprotect(self, name: str, key: Key, protected: bool) -> KeyChange:
        return self._made({"key": key.plain()}, {"public": key.public, "made_by": key.made_by})
