"""The official client sees every failure as one, on both transports."""

import json
import os
from contextlib import AsyncExitStack, ExitStack

import anyio
import httpx2
import pytest
from kernel.samples import FACT, fake_secret
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client
from mcp_server.http.served import Served, token_for
from mcp_wire import PATIENCE
from world import DENY_ALL

SEARCH = "search_memory_facts"
FAILURES = [
    ("no_role", SEARCH, {"query": "pay", "group_ids": ["finance"]}),
    ("secret", SEARCH, {"query": fake_secret()}),
    ("invalid_input", SEARCH, {"query": "pay", "as_of": "last Tuesday"}),
    ("invalid_input", SEARCH, {"query": "Xk9#mQ2v " * 100_000}),
    ("invalid_input", SEARCH, {}),
    ("not_found", "get_entity_edge", {"uuid": "none"}),
    ("malformed", "drain", {}),
]


@pytest.mark.parametrize("mode", ["auto", "legacy"])
@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_every_failure_has_is_error_and_keeps_its_text(world, transport, mode):
    world.land(FACT)
    headers = {"Authorization": f"Bearer {token_for(world)}"}
    command, *args = world.command("serve", "--as", "scout")

    async def fails(client, code, tool, arguments):
        result = await client.call_tool(tool, arguments)
        said = json.loads(result.content[0].text)
        assert (result.is_error, said["code"], said) == (True, code, result.structured_content)
        assert said["error"] and "Xk9#" not in said["error"]

    async def talk(url):
        async with AsyncExitStack() as stack:
            to = StdioServerParameters(command=command, args=args, env=os.environ | world.env)
            if url:
                http = httpx2.AsyncClient(headers=headers, trust_env=False, timeout=PATIENCE)
                to = streamable_http_client(url, http_client=await stack.enter_async_context(http))
            client = await stack.enter_async_context(Client(to, mode=mode))
            for failure in FAILURES:
                await fails(client, *failure)
                # An empty answer is no failure, and the flag is not carried over from one.
                assert not (await client.call_tool(SEARCH, {"query": "quokka"})).is_error
            world.activate(DENY_ALL)
            await fails(client, "denied", "get_status", {})
            world.ada.policy_activate(default=True)
            lock = world.workspace / "audit.lock"
            lock.unlink()
            lock.mkdir()
            await fails(client, "log_unwritable", SEARCH, {"query": "invoices"})
            lock.rmdir()

    with ExitStack() as stack:
        anyio.run(talk, stack.enter_context(Served(world)).url if transport == "http" else None)
    assert b"Xk9#" not in world.stored_bytes()
