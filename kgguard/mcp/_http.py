"""MCP over streamable HTTP: listening, and stopping."""

import ipaddress
import socket
from collections.abc import Callable
from typing import Any

import anyio
import uvicorn

from kgguard._ops import Operations
from kgguard._uvicorn import bind, quiet_server, stopping, tls_files
from kgguard.errors import Failed
from kgguard.guard import Guard
from kgguard.mcp._admission import METADATA_PATHS, Admission
from kgguard.mcp._exchange import BODY_SECONDS, PATH, Exchanges
from kgguard.mcp._server import silence_sdk

_PLAIN = (
    "server.host is not loopback, and tokens cross the network in clear; set server.tls, or put "
    "TLS in front"
)


def _listen(host: str, port: int) -> socket.socket:
    try:
        return bind(host, port, backlog=1024)
    except (OSError, ValueError) as error:
        why = error.strerror if isinstance(error, socket.gaierror) else None
        raise Failed(
            f"cannot listen on port {port} of server.host: {why or 'it is in use or not allowed'}; "
            "change server.host, or give another --port",
            code="cannot_listen",
        ) from None


async def _serve(app: Exchanges, server: uvicorn.Server, listener: socket.socket) -> None:
    async with app.sdk.run():
        await server.serve([listener])


def serve_http(
    guard: Guard, port: int | None = None, ready: Callable[[dict[str, Any]], object] | None = None
) -> None:
    """Serve, with heartbeats, until SIGTERM or SIGINT. `ready` is given the URL and warnings."""
    settings = guard.config.server
    cert, key = tls_files(settings.tls.certificate, settings.tls.key, "server.tls")
    warnings = guard._bearers.require_live_token(guard._refusals)
    silence_sdk()
    with _listen(settings.host, settings.port if port is None else port) as listener:
        address, port = listener.getsockname()[:2]
        host = f"[{address}]" if ":" in address else address
        loopback = ipaddress.ip_address(address).is_loopback
        admission = Admission(guard, host if loopback else None)
        app = Exchanges(admission)
        operations = Operations(app, guard, "gateway", (PATH, f"{PATH}/", *METADATA_PATHS))
        patience = BODY_SECONDS + int(guard.config.graph.query_timeout_seconds)
        server = quiet_server(operations, patience, cert, key, settings.drain_seconds)
        beating = guard.with_token("").heartbeats()
        with stopping(server):
            if ready:
                warnings += [] if loopback or cert else [_PLAIN]
                scheme = "https" if cert else "http"
                ready({"url": f"{scheme}://{host}:{port}{PATH}", "warnings": warnings})
            with operations.running(server), beating, guard._refusals.summarising():
                anyio.run(_serve, app, server, listener)
