import pytest
from real_servers import running
from servers.falkordb import FalkorDB
from servers.neo4j import Neo4j


@pytest.fixture(scope="package", params=[FalkorDB, Neo4j], ids=lambda kind: kind.name)
def started(request):
    with running(request.param) as server:
        yield server


@pytest.fixture
def server(started):
    if not started.processes():
        started.start()
    started.reset()
    return started


@pytest.fixture
def world(make_world, server):
    return make_world(settings=server.settings())
