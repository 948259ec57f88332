"""One call in progress: a thread at work in the gate, and the requests by which it is heard."""

import asyncio
import os
import threading
import time
from contextlib import suppress
from queue import Empty, SimpleQueue

from kgguard._client import wire
from kgguard._client.wire import Json
from kgguard.errors import Denied, InvalidInput, KgguardError, TimedOut

# For a client to send or take one piece of a file, or to ask after its call.
PATIENCE_SECONDS = 30.0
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
Message = tuple[Json, bytes]


class Conversation:
    def __init__(self, uid: int | None) -> None:
        self.uid = uid
        self.ticket = os.urandom(32).hex()
        self.progress: tuple[int, int] | None = None
        self.stop = threading.Event()
        self.heard_at = time.monotonic()
        self._loop = asyncio.get_running_loop()
        self._replies: asyncio.Queue[Message] = asyncio.Queue()
        self._answers: SimpleQueue[Message] = SimpleQueue()
        self._asked = False
        self._gone = False

    def say(self, reply: Json, data: bytes = b"") -> None:
        with suppress(RuntimeError):
            self._loop.call_soon_threadsafe(self._replies.put_nowait, (reply, data))

    def ask(self, question: Json, data: bytes = b"", seconds: float = PATIENCE_SECONDS) -> Message:
        """For the working thread. A client that once stalls is not waited for again."""
        if not self._gone:
            self.say(question, data)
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
        self._gone = True
        self.stop.set()
        self._answers.put(({}, b""))

    def hear(self, answer: Json, data: bytes) -> None:
        self.heard_at = time.monotonic()
        if answer.get("stop") is True:
            self.stop.set()
        if self._asked:
            self._asked = False
            self._answers.put((answer, data))

    async def next_reply(self) -> Message:
        try:
            async with asyncio.timeout(wire.BEAT_SECONDS):
                reply, data = await self._replies.get()
            self._asked = "ask" in reply
        except TimeoutError:
            reply, data = {"ask": "wait"}, b""
        reply = {**reply, "progress": self.progress}
        return ({**reply, "ticket": self.ticket} if "ask" in reply else reply), data
