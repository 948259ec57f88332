"""The HTTP client for every server that kgguard calls, none of which it trusts.

- One timeout covers a whole exchange: the name lookup, TLS, and every byte of the reply.
- A reply's body has a size limit, both as sent and after decompression.
- No redirect is followed and no request is sent twice. No cookie is kept and no .netrc is read.
- No error or log line quotes the URL, a header or the reply: each may hold a credential.

Importing httpx is slow, so import this module only where a server is about to be called.
"""

import base64
import gzip
import io
import logging
import socket
import ssl
import threading
import weakref
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import closing, suppress
from typing import Any, NamedTuple

import httpx

from kgguard._waking import wait_intervals

_THREAD = "kgguard-http"

# httpx logs the URL, and httpcore the reply's headers. Other users of them are left alone.
for _name in (
    "httpx",
    "httpcore.connection",
    "httpcore.http11",
    "httpcore.proxy",
    "httpcore.socks",
):
    logging.getLogger(_name).addFilter(lambda _: threading.current_thread().name != _THREAD)


class HttpError(Exception):
    """No whole reply came. The message is a short cause that is safe to show."""


class TlsFailed(HttpError):
    """No TLS connection could be made, or it broke."""


class Untrusted(TlsFailed):
    """The server's certificate was refused."""


class TooSlow(HttpError):
    """The timeout passed, or the caller cancelled. The request may have been received."""


class TooLarge(HttpError):
    """The reply's body is over the limit."""


class Reply(NamedTuple):
    """A reply of any status. `body` is empty if it was not asked for."""

    status: int
    headers: Mapping[str, str]
    body: bytes


def bearer(token: str) -> dict[str, str]:
    """The header that carries a token, or no header if the token is blank."""
    return {"Authorization": f"Bearer {token.strip()}"} if token.strip() else {}


class HttpClient:
    """Calls the server at `url`, from any thread. A login in the URL is sent as Basic.

    `tls` says whom to trust, and is called only for https. `proxies` obeys the environment's
    proxy variables. `reuse` keeps connections open. `error_bodies` reads the body of a reply
    whose status is not 200.
    """

    def __init__(
        self,
        url: str,
        headers: Mapping[str, str],
        *,
        tls: Callable[[], ssl.SSLContext] = ssl.create_default_context,
        proxies: bool = False,
        reuse: bool = False,
        error_bodies: bool = False,
    ) -> None:
        self._url, self._tls = url, tls
        self._headers = {"User-Agent": "kgguard", "Accept-Encoding": "identity", **headers}
        self._proxies, self._reuse, self._error_bodies = proxies, reuse, error_bodies
        self._idle: list[_Connection] = []

    def request(
        self,
        method: str,
        path: str = "",
        body: bytes | None = None,
        content_type: str = "application/json",
        *,
        timeout: float,
        limit: int,
        cancel: threading.Event | None = None,
    ) -> Reply:
        """Send to `path` under the URL. With a `limit` of 0 no body is read. Raises HttpError."""
        if timeout <= 0 or (cancel and cancel.is_set()):
            raise TooSlow("no answer came in time")
        try:
            request = self._build(method, path, body, content_type)
            connection = self._connection(request.url)
        except Exception as error:
            raise _explain(error) from None
        outcome: Future[Reply] = Future()

        def exchange() -> None:
            try:
                with closing(connection.send(request, timeout)) as response:
                    wanted = limit and (self._error_bodies or response.status_code == 200)
                    data = _read(response, limit) if wanted else b""
                outcome.set_result(Reply(response.status_code, response.headers, data))
            except Exception as error:
                outcome.set_exception(_explain(error))
            if not self._reuse or outcome.exception():
                connection.close()

        # On a thread, since httpx's timeouts cover no name lookup and start again with each byte.
        worker = threading.Thread(target=exchange, name=_THREAD, daemon=True)
        worker.start()
        try:
            for interval in wait_intervals(timeout):
                worker.join(interval)
                if outcome.done() or (cancel and cancel.is_set()):
                    break
            if not outcome.done():
                raise TooSlow("no answer came in time")
        except BaseException:
            connection.abort()
            raise
        if self._reuse and not outcome.exception():
            self._idle.append(connection)
        return outcome.result()

    def _build(self, method: str, path: str, body: bytes | None, kind: str) -> httpx.Request:
        url = httpx.URL(self._url)
        headers = self._headers | ({} if body is None else {"Content-Type": kind})
        if url.userinfo:
            login = base64.b64encode(f"{url.username}:{url.password}".encode())
            headers["Authorization"] = f"Basic {login.decode()}"
        base, mark, query = url.raw_path.partition(b"?")
        target = (base.rstrip(b"/") + path.encode() if path else base) + mark + query
        url = url.copy_with(userinfo=b"", raw_path=target)
        return httpx.Request(method, url, headers=headers, content=body)

    def _connection(self, url: httpx.URL) -> "_Connection":
        with suppress(IndexError):
            return self._idle.pop()
        # Loading certificates is slow, so plain HTTP gets a context that trusts no one.
        tls = self._tls() if url.scheme == "https" else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        return _Connection(tls, self._proxies)


class _Connection:
    """Serves one request at a time, so that its socket is known and another thread can cut it."""

    def __init__(self, tls: ssl.SSLContext, proxies: bool) -> None:
        # Only a Client reads proxy variables, and only a bare transport leaves `Location` unread.
        kind = httpx.Client if proxies else httpx.HTTPTransport
        self._sender = kind(verify=tls, limits=httpx.Limits(keepalive_expiry=None))
        self._socket: socket.socket | None = None
        self._aborted = False
        self.close = weakref.finalize(self, self._sender.close)

    def send(self, request: httpx.Request, timeout: float) -> httpx.Response:
        request.extensions = {"timeout": httpx.Timeout(timeout).as_dict(), "trace": self._trace}
        if isinstance(self._sender, httpx.Client):
            return self._sender.send(request, stream=True)
        return self._sender.handle_request(request)

    def _trace(self, event: str, info: Mapping[str, Any]) -> None:
        if event.endswith((".connect_tcp.complete", ".start_tls.complete")):
            self._socket = info["return_value"].get_extra_info("socket")
            # A connection that is made after the timeout must not carry the request.
            if self._aborted:
                self.abort()

    def abort(self) -> None:
        self._aborted = True
        if self._socket:
            with suppress(OSError):
                # SSLSocket's own method drops TLS first, so a write could go out in the clear.
                socket.socket.shutdown(self._socket, socket.SHUT_RDWR)


def _read(response: httpx.Response, limit: int) -> bytes:
    body = bytearray()
    # Raw, since httpx decompresses each chunk whole, however large it grows.
    for chunk in response.iter_raw():
        body += chunk
        if len(body) > limit:
            break
    if len(body) <= limit and response.headers.get("Content-Encoding", "").lower() == "gzip":
        with gzip.open(io.BytesIO(body)) as packed:
            body = bytearray()
            while len(body) <= limit and (chunk := packed.read(1 << 16)):
                body += chunk
    if len(body) > limit:
        raise TooLarge(f"over {limit:,} bytes")
    return bytes(body)


def _explain(error: BaseException | None) -> HttpError:
    """An error of ours for a library's, whose message may quote what was sent or received."""
    while error is not None:
        if isinstance(error, HttpError):
            return error
        if isinstance(error, httpx.TimeoutException):
            return TooSlow("no answer came in time")
        if isinstance(error, ssl.SSLCertVerificationError):
            return Untrusted("its TLS certificate is not trusted")
        if isinstance(error, ssl.SSLError):
            return TlsFailed("TLS failed")
        if isinstance(error, OSError) and error.strerror:
            return HttpError(error.strerror.lower())
        error = error.__cause__ or error.__context__
    return HttpError("no whole HTTP answer came")
