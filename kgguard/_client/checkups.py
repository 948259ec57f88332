"""`kg audit verify` and `kg doctor` through a service: its findings, and the client's own."""

from collections.abc import Iterator
from pathlib import Path

from kgguard._client.client import Client
from kgguard._client.memory import checked_head
from kgguard._client.wire import Json
from kgguard._features.evidence.kept_files import read_checkpoint, read_trust
from kgguard._files import shown
from kgguard.audit._note import VerifierKey
from kgguard.audit._trust import TrustRoot
from kgguard.errors import Denied, KgguardError, Unverifiable

_WORST_LAST = ("ok", "warn", "fail")
_UNPINNED = (
    "no trust root is pinned for this service, and a log cannot vouch for itself; get one from "
    "`kg audit trust`, by a channel that you trust, and pass --trust FILE or set service.trust"
)


def verify(client: Client, trust: Path | None, since: Path | None, pin: bool) -> Json:
    """The service replays the log. Its identity and its checkpoint's history are checked here."""
    client.memory.is_pinning = pin
    try:
        return _verify(client, trust, since, pin)
    finally:
        client.memory.is_pinning = False


def _verify(client: Client, trust: Path | None, since: Path | None, pin: bool) -> Json:
    memory = client.memory
    if not trust and memory.vouched() is None:
        # The first answer says which log this is, and `kg init` may have pinned that here.
        client.talk("login", "login", {}).run()
    root = read_trust(trust) if trust else memory.vouched()
    if root is None:
        raise Unverifiable(_UNPINNED)
    arguments = {"root": root.encode().decode(), "own_witnesses": trust is not None}
    talk = client.talk("verify", "audit_verify", arguments)
    if trust and pin:
        # Going back to a backup, like a new log, starts a new origin, which this root now names.
        origin = VerifierKey.parse(root.vkey).name
        talk.kept = [each for each in talk.kept if each.origin == origin]
    talk.kept += [read_checkpoint(since)] if since else []
    talk.root = root
    result, head = talk.run(), talk.last["head"]
    now = checked_head(head, root, talk.kept)
    if pin:
        memory.pin(TrustRoot.parse(head["root"]), now)
    elif not trust:
        memory.remember(now)
    kept = max((each.size for each in talk.kept), default=0)
    return {**result, "kept": kept, "replayed_by": "service"}


def doctor(client: Client, offline: bool) -> Json:
    checks = list(_checks(client, offline))
    worst = max((each["status"] for each in checks), key=_WORST_LAST.index)
    return {"status": worst, "checks": checks}


def _check(name: str, status: str, detail: object) -> Json:
    return {"check": name, "status": status, "detail": str(detail)}


def _checks(client: Client, offline: bool) -> Iterator[Json]:
    yield _check("client-config", "ok", f"{shown(client.config.path)} is valid")
    talk = client.talk("doctor", "doctor", {"offline": offline})
    try:
        found = talk.run()["checks"]
    except Denied as error:
        yield _check("service", "warn", f"it answers, but tells this caller nothing: {error}")
        return
    except KgguardError as error:
        yield _check("service", "fail", error)
        return
    yield _check("service", "ok", "it answers, and its log continues the checkpoint last seen")
    if client.memory.vouched():
        yield _check("client-pin", "ok", "the service holds the log that is pinned here")
    else:
        why = "its log was trusted on first use; run `kg audit verify --trust FILE --pin`"
        yield _check("client-pin", "warn", why)
    if talk.is_separated():
        yield _check("separation", "ok", "another OS user holds the workspace, closed to others")
    else:
        why = "the service runs as you, or others can open its workspace; see docs/separated.md"
        yield _check("separation", "warn", why)
    yield from found
