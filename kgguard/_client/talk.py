"""One call to a service, from the client's side. What is asked of it is checked first."""

import re
from collections.abc import Callable, Iterator
from threading import Event
from typing import TYPE_CHECKING

from kgguard._client import wire
from kgguard._client.files import Files
from kgguard._client.memory import wrong_log
from kgguard._client.own_keys import keyring_tags, ssh_tags
from kgguard._client.wire import Json
from kgguard._features.catalog import remote_of
from kgguard._keys.keyring import Signer
from kgguard._keys.new_keys import KeyChange
from kgguard._limits import PRINCIPAL_PATTERN
from kgguard.audit._changes import Key
from kgguard.audit._trust import TrustRoot
from kgguard.errors import Denied, Failed, KgguardError, Tampered

if TYPE_CHECKING:
    from kgguard._client.client import Client
    from kgguard._client.consent import Consent

_LOGINS = 4
_ODD = (KeyError, IndexError, TypeError, ValueError, AttributeError)
Message = tuple[Json, bytes]


class Talk:
    def __init__(self, client: "Client", method: str, name: str, arguments: Json, why: str) -> None:
        self._client, self._name, self._arguments = client, name, arguments
        self._request = {"method": method, "operation": name, "arguments": arguments, "why": why}
        ours = [client.config.path, client.home / "keys", client.home / "pins"]
        self._files = Files(name if method in ("call", "ingest") else "", arguments, ours)
        self._pieces = self._files.pieces()
        self._signer: tuple[str, Signer, TrustRoot] | None = None
        self._consented: Consent | None = None
        self._key: KeyChange | None = None
        self._added: Json = {}
        self._fault: KgguardError | None = None
        self.stop = Event()
        self.progress: Callable[[int, int], None] = lambda done, total: None
        self.kept = client.memory.kept()
        # A caller who brings a trust root judges the service's checkpoint by that instead.
        self.root: TrustRoot | None = None
        self.last: Json = {}

    def run(self) -> Json:
        try:
            with self._files.holding_cursor():
                reply, data = self._open()
                while "ask" in reply:
                    reply, data = self._next(reply, data)
                    if reply.get("progress"):
                        self.progress(*map(int, reply["progress"]))
            return self._end(reply)
        except _ODD:
            raise Failed(
                f"the service at {self._client.link.url} gave an answer that does not fit this "
                "call; check that both ends run the same version",
                code="bad_service",
            ) from None

    def _open(self) -> Message:
        client = self._client
        named = client.principal not in (None, "local")
        request = wire.dumps(
            {
                **self._request,
                "via": client.via,
                "principal": client.principal,
                "use_only_key": client.use_only_key,
                "keyring": keyring_tags(client.keys.keyring)
                if named or client.use_only_key
                else [],
                "ssh": ssh_tags(client.env) if named or self._name == "key_rotate" else [],
                "seen": [each.size for each in self.kept],
            }
        )
        opening: Json = {}
        for _ in range(_LOGINS):
            reply, data = client.link.exchange(wire.frame(opening, request))
            # A busy service may ask for patience before it asks for a login.
            while reply.get("ask") == "wait" and not reply.get("progress"):
                reply, data = self._next(reply, data)
            if "login" not in reply:
                return reply, data
            opening = {"proof": self._prove(reply["login"], request)}
        raise ValueError

    def _prove(self, login: Json, request: bytes) -> Json:
        client, name, challenge = self._client, login["principal"], login["challenge"]
        free = client.principal is None and client.use_only_key
        if not re.fullmatch(PRINCIPAL_PATTERN, name) or not (free or name == client.principal):
            raise ValueError
        root = self.root or client.memory.root(login["root"])
        if TrustRoot.parse(login["root"]).keys[0] != root.keys[0]:
            raise wrong_log()
        proof = {"principal": name, "challenge": challenge}
        try:
            signer = client.unlocker.signer(name, login["public"])
            signature = signer.sign(wire.login(root.log, name, challenge, request))
        except Denied as refusal:
            return {**proof, "failed": {"code": refusal.code, "message": str(refusal)}}
        self._signer = name, signer, root
        return {**proof, "signature": signature}

    def _send(self, asked: Json, answer: Json, data: bytes = b"") -> Message:
        answer = {**answer, "ticket": asked["ticket"], "stop": self.stop.is_set()}
        return self._client.link.exchange(wire.frame(answer, data))

    def _next(self, reply: Json, data: bytes) -> Message:
        if reply["ask"] == "keep":
            return self._keep(reply, data)
        answers = {
            "wait": self._wait,
            "files": self._upload,
            "key": self._make_key,
            "sign": self._sign,
        }
        try:
            answer = answers[reply["ask"]](reply, data)
        except KgguardError as fault:
            # The service records it, and lets go of its lock.
            self._fault = fault
            answer = {"fault": wire.error_fields(fault)}, b""
        return self._send(reply, *answer)

    def _wait(self, reply: Json, _: bytes) -> Message:
        return {}, b""

    def _upload(self, reply: Json, _: bytes) -> Message:
        if piece := next(self._pieces, None):
            return piece
        if self._signer:
            self._consent.read_import()
        return {"end": True}, b""

    def _keep(self, reply: Json, data: bytes) -> Message:
        def pieces() -> Iterator[bytes]:
            nonlocal reply, data
            while True:
                if "error" in reply:
                    raise wire.error_from(reply["error"])
                if reply["ask"] == "keep":
                    if not data:
                        return
                    yield data
                reply, data = self._send(reply, {})

        self._files.write(reply["field"], reply["ending"], pieces())
        return self._send(reply, {})

    @property
    def _consent(self) -> "Consent":
        from kgguard._client.consent import Consent

        client = self._client
        if self._consented is None:
            self._consented = Consent(
                self._name, self._arguments, client.config, client.reviews, client.env
            )
        return self._consented

    def _make_key(self, reply: Json, _: bytes) -> Message:
        if self._signer is None or not remote_of(self._name).makes_key or self._key:
            raise ValueError
        (me, signer, _root), keys, arguments = self._signer, self._client.keys, self._arguments
        protected = not arguments.get("no_passphrase")
        if self._name == "principal_add":
            protected &= arguments.get("kind") != "agent"
            self._key = keys.make(arguments["principal"], protected, "admin")
        elif self._name == "key_passphrase":
            old = Key.model_validate({**reply["key"], "public": signer.public})
            self._key = keys.reprotect(me, old, protected)
        else:
            # Whether its owner is an agent, or had no passphrase, is in the service's roster.
            protected &= bool(reply["protected"])
            owner = arguments["principal"] if self._name == "key_recover" else me
            self._key = keys.make(owner, protected, reply["made_by"])
        self._consent.new_key = self._key.key
        return {"key": self._key.key.plain()}, b""

    def _sign(self, reply: Json, message: bytes) -> Message:
        if self._signer is None:
            raise ValueError
        name, signer, root = self._signer
        self._client.memory.check(reply["head"], self.kept)
        try:
            self._consent.check(message, reply, name, root)
        except _ODD as fault:
            why = fault if type(fault) is ValueError else "it is malformed"
            raise Denied(
                f"the service asked for a signature that was not meant, and got none: {why}",
                code="not_consented",
            ) from None
        # A new key must be on disk before any log names it.
        if self._key and self._name != "key_passphrase":
            path = self._key.save()
            self._added = {} if self._name == "key_rotate" else {"key_file": str(path)}
        return {"signature": signer.sign(message), "approves": self._consent.approves}, b""

    def _end(self, reply: Json) -> Json:
        self.last = reply
        if "error" in reply:
            error = wire.error_from(reply["error"])
            if self._fault and error.code == self._fault.code:
                self._fault.audit_seq = error.audit_seq
                raise self._fault
            raise error
        if self._fault and self._fault.exit_code >= Denied.exit_code:
            # A drain or an ingest goes on past a refused step, but this one must be seen.
            raise self._fault
        if self.root is None:
            self._client.memory.check(reply["head"], self.kept)
        result: Json = {**reply["result"], **self._added}
        if self._key and self._name == "key_passphrase":
            self._key.save()
        for proposal in self._consented.decided if self._consented else ():
            self._client.reviews.forget(proposal)
        if self._name in ("review", "review_to_approve"):
            self._check_review(result, reply)
        if result.get("assurance") == "local" and self.is_separated():
            result["assurance"] = "separated"
        return result

    def is_separated(self) -> bool:
        """The service says so only while no other user can open the workspace."""
        return self.last.get("holder") not in (None, wire.this_user())

    def _check_review(self, result: Json, reply: Json) -> None:
        from kgguard._client.evidence import check_review

        log = self._client.memory.root(reply["head"]["root"]).log
        for each in result["proposals"]:
            try:
                check_review(each, reply["proofs"][each["id"]], log)
            except _ODD:
                raise Tampered(
                    "the service showed a proposal that is not what an approval would sign; sign "
                    "nothing, and tell an admin"
                ) from None
            self._client.reviews.keep(each["id"], each["digest"])
