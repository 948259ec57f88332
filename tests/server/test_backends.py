"""A gateway's readiness follows its ledger's and its graph's servers."""

import pytest
from mcp_server.http.served import FACT, Served, facts, token_for, until
from real_servers import running
from servers.falkordb import FalkorDB
from servers.opa import Opa
from servers.postgres import Postgres


@pytest.mark.parametrize(("kind", "check"), [(Postgres, "ledger"), (FalkorDB, "graph")])
def test_a_gateway_is_unready_while_a_server_is_down_and_recovers_by_itself(
    make_world, kind, check
):
    with running(kind) as server, running(Opa) as opa:
        world = make_world(settings={**server.settings(), **opa.settings()})
        world.land(FACT)
        token = token_for(world)
        world.close()
        with Served(world) as served:
            until(lambda: served.get("/readyz").status_code == 200)
            server.kill()
            opa.kill()
            until(lambda: served.get("/readyz").json()["checks"][check] == "fail")
            assert FACT not in served.post(token).text
            assert served.get("/healthz").status_code == 200
            server.start()
            opa.start()
            until(lambda: served.get("/readyz").status_code == 200)
            assert facts(served.post(token)) == [FACT]
            assert served.stop()[0] == 0
    events = [each["event"] for each in served.log if each.get("backend") == check]
    assert (events[0], events[-1]) == ("fault", "recovered")
    for private in (server.password, opa.password, token, "invoices"):
        assert private.encode() not in served.printed
