"""One call in progress: what opened it, and how its thread and its client's requests meet."""

import asyncio
import os
import threading
import time
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from kgguard._client import wire
from kgguard._client.wire import KEY_TAGS, Json, Message
from kgguard.errors import Denied, InvalidInput, KgguardError, TimedOut

_Tags = Annotated[list[Annotated[str, Field(max_length=16)]], Field(max_length=KEY_TAGS)]
# For a client to send or take one piece of a file, or to ask after its call.
CLIENT_SECONDS = 30.0
# A client's reasons are recorded, so they are from a list and never its own words.
_FAULTS: dict[str, type[KgguardError]] = {
    "not_consented": Denied,
    "key_locked": Denied,
    "unauthenticated": Denied,
    "tampered": Denied,
    "wrong_log": Denied,
    "no_passphrase": InvalidInput,
    "output_exists": InvalidInput,
    "invalid_input": InvalidInput,
}


class _Message(BaseModel):
    model_config = ConfigDict(frozen=True, strict=True, extra="forbid", defer_build=True)


class _Fault(BaseModel):
    """Why a client could not do what it was asked."""

    code: str
    message: Any


class _Proof(_Message):
    """A signed challenge, or why the client could not sign it."""

    principal: Annotated[str, Field(max_length=64)]
    challenge: Annotated[str, Field(max_length=200)]
    signature: Annotated[str, Field(max_length=1000)] = ""
    failed: _Fault | None = None


class _CallRequest(_Message):
    """What a client sends to open a call."""

    method: Literal["call", "refuse", "too_large", "login", "ingest", "verify", "doctor"]
    # These four are the caller's own text, which may be anything, lone surrogates included.
    operation: Any
    principal: Any
    why: Any
    arguments: dict[Any, Any]
    via: Literal["library", "cli", "mcp"]
    use_only_key: bool
    # The keys that the client holds, in KGGUARD_HOME and elsewhere.
    keyring: _Tags
    ssh: _Tags
    # The sizes of the checkpoints that it wants shown to be continued.
    seen: Annotated[list[Annotated[int, Field(ge=0, lt=2**53)]], Field(max_length=4)]


class Conversation:
    """The worker's thread calls `send` and `ask`. The event loop calls the rest.

    It is opened by a frame, or raises ValueError. `uid` is the peer's, and None over a network.
    """

    def __init__(self, message: Json, data: bytes, uid: int | None) -> None:
        self.proof = _Proof.model_validate(message["proof"]) if "proof" in message else None
        # The proof signs the request's own bytes.
        self.request, self.encoded = _CallRequest.model_validate(wire.loads(data)), data
        self.uid = uid
        self.ticket = os.urandom(32).hex()
        self.progress: tuple[int, int] | None = None
        self.stop = threading.Event()
        self.last_seen = time.monotonic()
        self._loop = asyncio.get_running_loop()
        self._replies: asyncio.Queue[Message] = asyncio.Queue()
        self._answers: SimpleQueue[Message] = SimpleQueue()
        self._asked = False
        self._gone = False

    def send(self, reply: Json, data: bytes = b"") -> None:
        """Queue a reply for the client's next request."""
        with suppress(RuntimeError):
            self._loop.call_soon_threadsafe(self._replies.put_nowait, (reply, data))

    def ask(self, question: Json, data: bytes = b"", seconds: float = CLIENT_SECONDS) -> Message:
        """Block until the client answers. A client that once stalls is not waited for again."""
        if not self._gone:
            self.send(question, data)
            try:
                answer, data = self._answers.get(timeout=max(seconds, 0))
            except Empty:
                self._gone = True
        if self._gone:
            self.stop.set()
            raise TimedOut(
                "the client did not answer in time; try again, or if a signature needs longer, "
                "have service.signing_seconds raised",
                code="client_stalled",
            )
        if isinstance(fault := answer.get("fault"), dict):
            code = str(fault.get("code"))
            code = code if code in _FAULTS else "invalid_input"
            raise _FAULTS[code]("the client could not go on with this call", code=code)
        return answer, data

    def abandon(self) -> None:
        """Stop waiting for the client, now and from here on."""
        self._gone = True
        self.stop.set()
        self._answers.put(({}, b""))

    def receive(self, answer: Json, data: bytes) -> None:
        """Take a request from the client. It is an answer only if a question was asked."""
        self.last_seen = time.monotonic()
        if answer.get("stop") is True:
            self.stop.set()
        if self._asked:
            self._asked = False
            self._answers.put((answer, data))

    async def next_reply(self) -> Message:
        """The worker's next reply, or `wait` if it has none in time."""
        try:
            async with asyncio.timeout(wire.BEAT_SECONDS):
                reply, data = await self._replies.get()
            self._asked = "ask" in reply
        except TimeoutError:
            reply, data = {"ask": "wait"}, b""
        reply = {**reply, "progress": self.progress}
        return ({**reply, "ticket": self.ticket} if "ask" in reply else reply), data
