"""Enrolling passkeys: a person asks, under their own key, and an admin signs it into the roster."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from typing import NamedTuple

from kgguard._auth.keys import KeySignatory
from kgguard._auth.passkeys import ceremony
from kgguard._features.admin.changes import administer, roster_change
from kgguard._features.admin.principals import PrintedName
from kgguard._features.shared.requests import Id, NonNegative
from kgguard._kernel import Call, Json, Operation, Outcome, Request, audit_seq, operation
from kgguard._remote import HOST_ONLY
from kgguard._store.indexes.entry_index import EntryFilter
from kgguard.audit import _passkey
from kgguard.audit._changes import EVERY_GROUP, ROLES, AddPasskey, Passkey, RevokePasskey
from kgguard.audit._control import with_passkey
from kgguard.audit._encoding import canonical, timestamp
from kgguard.audit._entry import Entry
from kgguard.errors import Denied, NotFound

_REQUEST_DAYS = 7


class _Begin(Request):
    origin: ceremony.Origin


# Random base64 can look like a secret, so the ceremony screens what it keeps of it, decoded.
SCREENED_LATER = ("credential",)


class Answer(Request):
    """A browser's answer to a WebAuthn challenge."""

    ticket: Id
    credential: Json


class _Ask(Answer):
    label: PrintedName = ""


class _Add(Request):
    request: NonNegative


class _Revoke(Request):
    id: Id


class _Creation(NamedTuple):
    challenge: bytes
    origin: str


def _own_key(call: Call) -> KeySignatory:
    person, signer = call.roster.principals[call.caller.name], call.caller.signatory
    if person.kind != "human":
        raise Denied("only a person can have a passkey; name one with --as", code="not_human")
    if call.caller.auth != "key" or not isinstance(signer, KeySignatory):
        raise Denied(
            f"a new passkey needs {person.id}'s own key; run `kg console --as {person.id}`",
            code="needs_key",
        )
    return signer


@operation(
    "passkey_options", "passkey", ROLES, _Begin, grouping="log", needs_key=True, remote=HOST_ONLY
)
def options(call: Call, request: _Begin) -> Outcome:
    """Begin making a passkey: give the options for the browser, and a ticket to answer with."""
    _own_key(call)
    roster, name, origin = call.roster, call.caller.name, request.origin
    challenge = call.workspace.sources.random(32)
    has = roster.passkeys_of(name, ceremony.rp_id(origin))
    offered = ceremony.creation_options(challenge, origin, roster.log, roster.principals[name], has)
    return Outcome(
        {"options": offered},
        [call.draft(None)],
        lambda _: {
            "ticket": ceremony.tickets(call.workspace).issue(name, _Creation(challenge, origin))
        },
    )


def _ask(call: Call, request: _Ask) -> Outcome:
    """Ask an admin to enrol the passkey that the browser has made."""
    signer, name = _own_key(call), call.caller.name
    begun = ceremony.tickets(call.workspace).take(name, request.ticket, _Creation)
    key = ceremony.registered(request.credential, begun.challenge, begun.origin)
    consent = signer.sign_consent(_passkey.consent(call.roster.log, name, key)) or ""
    change = AddPasskey(op="passkey", principal=name, key=key, consent=consent)
    with_passkey(call.roster, change, call.view.head.size)
    label = call.seal([("label", "", request.label.encode())])
    draft = call.draft(None, data={"change": change.plain()}, content=label)
    return Outcome({"fingerprint": key.id}, [draft], lambda entries: {"request": entries[0].seq})


# It answers a ticket, so it is reached only through `Guard.passkey_request`, never by name.
ASK = Operation(
    "passkey_request",
    "passkey",
    ROLES,
    _Ask,
    _ask,
    grouping="log",
    exclusive=True,
    needs_key=True,
    screens_itself=SCREENED_LATER,
)


def _waiting(call: Call) -> Iterator[tuple[Entry, AddPasskey]]:
    """Newest first, the requests that the roster would take now: its rules check the consent."""
    roster, since = call.roster, timestamp(call.now - timedelta(days=_REQUEST_DAYS))
    for entry in EntryFilter(action="passkey", outcome="allow", since=since).entries(call.view):
        # The history that was given up may have enrolled this very passkey, and revoked it.
        if roster.rollbacks and entry.seq < roster.rollbacks[-1].seq:
            return
        change = None
        if entry.operation == ASK.name:
            with suppress(ValueError, TypeError):
                asked = AddPasskey.model_validate_json(canonical((entry.data or {}).get("change")))
                with_passkey(roster, asked, call.view.head.size)
                change = asked
        if change and entry.seq > roster.principals[change.principal].since:
            yield entry, change


def _described(call: Call, principal: str, key: Passkey, request: Entry | None) -> Json:
    label = call.view.item(request, 0).body if request and request.content else b""
    return {
        "id": key.id,
        "fingerprint": key.id,
        "principal": principal,
        "label": label.decode(errors="replace"),
        "rp_id": key.rp_id,
        "algorithm": key.algorithm,
    }


@operation("passkey_list", "audit", ROLES, Request, grouping="log", needs_key=True)
def list_passkeys(call: Call, request: Request) -> Outcome:
    """List your passkeys and waiting requests. An admin of every group sees everyone's."""
    name = call.caller.name
    everyone = call.caller.token is None and call.roster.holds(name, "admin", EVERY_GROUP)
    enrolled = []
    for each in call.roster.passkeys.values():
        if everyone or each.principal == name:
            entry = call.view.entry(each.seq)
            seq = (entry.data or {}).get("request")
            asked = call.view.entry(seq) if isinstance(seq, int) else None
            added = {"seq": each.seq, "time": entry.time, "added_by": entry.principal}
            enrolled.append({**_described(call, each.principal, each.key, asked), **added})
    waiting = [
        {"request": e.seq, **_described(call, change.principal, change.key, e), "time": e.time}
        for e, change in _waiting(call)
        if everyone or change.principal == name
    ]
    return Outcome({"passkeys": enrolled, "requests": waiting[::-1]}, [call.draft(None)])


@roster_change("passkey_add", "roster", "admin", _Add)
def add(call: Call, request: _Add) -> Outcome:
    """Enrol a passkey that its owner has asked for."""
    for entry, change in _waiting(call):
        if entry.seq == request.request:
            _, draft = administer(call, [change])
            result = _described(call, change.principal, change.key, entry)
            return Outcome(result, [replace(draft, data={"request": entry.seq})], audit_seq)
    raise NotFound(
        f"no passkey request with that number is waiting, and one lapses after {_REQUEST_DAYS} "
        "days; see `kg passkey list`"
    )


@roster_change("passkey_revoke", "roster", "admin", _Revoke)
def revoke(call: Call, request: _Revoke) -> Outcome:
    """Remove a passkey. Its owner's approvals that are not yet drained lapse."""
    if (known := call.roster.passkeys.get(request.id)) is None:
        raise NotFound("no passkey has that ID; see `kg passkey list`")
    _, draft = administer(call, [RevokePasskey(op="revoke_passkey", id=request.id)])
    return Outcome({"revoked": request.id, "principal": known.principal}, [draft], audit_seq)
