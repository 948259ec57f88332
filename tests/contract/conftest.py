"""Every graph, with every ledger, with every policy engine."""

import secrets
from contextlib import ExitStack
from itertools import product

import pytest
from real_servers import running
from servers.falkordb import FalkorDB
from servers.neo4j import Neo4j
from servers.opa import Opa
from servers.postgres import Postgres

GRAPHS = {"ladybug": None, "neo4j": Neo4j, "falkordb": FalkorDB}
LEDGERS = {"sqlite": None, "postgresql": Postgres}
ENGINES = {"embedded": None, "opa": Opa}


@pytest.fixture(scope="package")
def server():
    """Starts each kind of server once, when it is first needed."""
    started = {}
    with ExitStack() as stack:

        def of(kind):
            if kind not in started:
                started[kind] = stack.enter_context(running(kind))
            return started[kind]

        yield of


@pytest.fixture(params=list(product(GRAPHS, LEDGERS, ENGINES)), ids="-".join)
def world(request, make_world, server):
    graph, ledger, engine = request.param
    settings = {}
    if kind := GRAPHS[graph]:
        server(kind).reset()
        settings |= server(kind).settings()
    if kind := LEDGERS[ledger]:
        settings |= server(kind).settings(f"log_{secrets.token_hex(4)}")
    if kind := ENGINES[engine]:
        settings |= server(kind).settings()
    return make_world(settings=settings)
