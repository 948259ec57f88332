"""Driving either side as its users do: by its commands, and with the official MCP client."""

import json
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol

from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client
from support.workspace import GROUP

from compare.figures import require

_PATIENCE = 900


class Side(Protocol):
    @property
    def folder(self) -> Path: ...

    @property
    def env(self) -> dict[str, str]: ...

    def command(self, *words: object) -> list[str]: ...


def output(command: Sequence[str], env: Mapping[str, str], given: str = "", exit: int = 0) -> str:
    ran = subprocess.run(
        command, env=env, input=given, capture_output=True, text=True, timeout=_PATIENCE
    )
    said = (ran.stderr or ran.stdout)[-2000:]
    require(ran.returncode == exit, f"{' '.join(command)} ended with {ran.returncode}: {said}")
    return ran.stdout


def timed(side: Side, *words: object) -> tuple[float, Any]:
    """The milliseconds from a command's start to its exit, and what it printed."""
    command, env = side.command(*words), side.env
    start = time.perf_counter()
    printed = output(command, env)
    return 1000 * (time.perf_counter() - start), json.loads(printed)


# Takes a query. Returns the milliseconds that it took, and the facts.
Search = Callable[[str], tuple[float, list[dict[str, Any]]]]


def search_arguments(query: str) -> dict[str, Any]:
    return {"query": query, "group_ids": [GROUP], "max_facts": 10}


@contextmanager
def serving(side: Side, command: Sequence[str] = ()) -> Iterator[Search]:
    program, *words = command or side.command("serve")
    server = StdioServerParameters(command=program, args=words, env=side.env)

    async def search(query: str) -> tuple[float, list[dict[str, Any]]]:
        start = time.perf_counter()
        result = await client.call_tool("search_memory_facts", search_arguments(query))
        took = 1000 * (time.perf_counter() - start)
        answer = result.structured_content or {}
        # graphiti-local's SDK wraps a tool's result.
        answer = answer.get("result", answer)
        require(not result.is_error and "facts" in answer, f"{program} answered {result.content}")
        return took, answer["facts"]

    with (
        (side.folder / "server.log").open("w") as log,
        start_blocking_portal() as portal,
        # The handshake that both servers speak.
        portal.wrap_async_context_manager(
            Client(stdio_client(server, log), mode="legacy", read_timeout_seconds=_PATIENCE)
        ) as client,
    ):
        yield lambda query: portal.call(search, query)
