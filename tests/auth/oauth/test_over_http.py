"""OAuth as an MCP client meets it."""

import anyio
import httpx2
from auth.oauth.issuer import RESOURCE, SUBJECT
from kernel.samples import set_config
from mcp import Client
from mcp.client.oauth import ClientCredentialsAuth
from mcp.client.streamable_http import streamable_http_client
from mcp_server.http.served import FACT, Served, facts, refusals, token_for
from mcp_wire import PATIENCE
from servers.base import Server, free_port
from world import program

WELL_KNOWN = "/.well-known/oauth-protected-resource"
WHERE = f'resource_metadata="https://kg.example.test{WELL_KNOWN}/mcp"'


class OidcProvider(Server):
    name = "oidc-provider"
    is_installed = install = settings = None

    def command(self):
        return [program("oidc-provider-server"), str(self.port), "reporting", self.password]


def test_the_official_client_reads_with_a_token_from_a_real_provider(world, tmp_path):
    world.land(FACT)
    world.enrol("scout", "reader", kind="agent")
    provider, port = OidcProvider(tmp_path), free_port()
    issuer, url = f"http://127.0.0.1:{provider.port}", f"http://127.0.0.1:{port}/mcp"
    oauth = {"issuer": issuer, "resource": url, "jwks_url": f"{issuer}/jwks", "scopes": "kg.read"}
    oauth["subjects"] = [{"subject": "reporting", "principal": "scout"}]
    set_config(world, "server", oauth=oauth)
    world.ada.policy_activate()
    secret = {"client_id": "reporting", "client_secret": provider.password}
    auth = ClientCredentialsAuth(url, issuer=issuer, scopes=["kg.read"], **secret)

    async def talk():
        async with (
            httpx2.AsyncClient(auth=auth, trust_env=False, timeout=PATIENCE) as http,
            Client(streamable_http_client(url, http_client=http)) as client,
        ):
            return await client.call_tool("search_memory_facts", {"query": "invoices"})

    try:
        provider.start()
        with Served(world, ("serve", "--http", "--port", port)):
            assert [each["fact"] for each in anyio.run(talk).structured_content["facts"]] == [FACT]
    finally:
        provider.kill()
    entry = world.entries()[-1]
    assert (entry["principal"], entry["data"]["issuer"]) == ("scout", issuer)


def test_a_client_is_told_where_to_get_a_token_and_what_it_lacks(world, issuer):
    set_config(world, "server", oauth=issuer.settings(scopes=["kg.read"]))
    world.ada.policy_activate()
    with Served(world) as served:
        for path in (WELL_KNOWN, f"{WELL_KNOWN}/mcp"):
            assert served.get(path).json() == {
                "resource": RESOURCE,
                "authorization_servers": [issuer.url],
                "bearer_methods_supported": ["header"],
                "scopes_supported": ["kg.read"],
            }
        replies = map(served.post, (None, issuer.token(exp=1), issuer.token(scope="kg.reader")))
        assert [(each.status_code, each.headers["www-authenticate"]) for each in replies] == [
            (401, f'Bearer {WHERE}, scope="kg.read"'),
            (401, f'Bearer error="invalid_token", {WHERE}, scope="kg.read"'),
            (403, f'Bearer error="insufficient_scope", {WHERE}, scope="kg.read"'),
        ]
        for granted in ({"scope": "openid kg.read"}, {"scp": ["kg.read"]}):
            assert facts(served.post(issuer.token(**granted))) == []


def test_a_provider_that_no_admin_activated_is_not_advertised(world, issuer):
    token_for(world, "rover")
    set_config(world, "server", oauth=issuer.settings(issuer="https://id.example.test"))
    with Served(world) as served:
        assert "kg policy activate" in served.ready["warnings"][0]
        assert served.get(WELL_KNOWN).status_code == 404
        assert served.post(None).headers["www-authenticate"] == "Bearer"


def test_the_entry_has_who_and_which_issuer_and_nothing_holds_the_token(world, issuer):
    world.land(FACT)
    first, renewed = issuer.token(), issuer.token(jti="renewed")
    other = issuer.token(sub=issuer.settings()["subjects"][1]["subject"])
    stranger = issuer.token(sub="a-stranger")
    with Served(world) as served:
        session = served.session(first)
        assert facts(served.post(renewed, mcp_session_id=session)) == [FACT]
        entry = world.entries()[-1]
        assert served.post(other, mcp_session_id=session).status_code == 404
        assert served.post(stranger).status_code == 401
        world.ada.principal_revoke("scout")
        assert served.post(renewed).status_code == 401
        served.stop()
    assert (entry["principal"], entry["auth"], entry["data"]["issuer"]) == (
        "scout",
        "token",
        issuer.url,
    )
    assert refusals(world) == [
        ("ada", "wrong_session"),
        ("<invalid>", "oauth_unmapped"),
        ("scout", "token_revoked"),
    ]
    assert SUBJECT not in str(world.entries())
    assert world.ada.audit_verify()["verdict"] == "valid"
    kept = world.stored_bytes() + served.printed
    for part in ("a-stranger", *first.split(".")[1:], *renewed.split(".")[1:]):
        assert part.encode() not in kept


def test_without_the_providers_keys_a_token_is_neither_accepted_nor_called_bad(world, issuer):
    issuer.status, own = 500, token_for(world, "rover")
    with Served(world) as served:
        assert [served.post(t).status_code for t in (issuer.token(), own)] == [503, 200]
        assert b"status 500" in served.stop()[1]
    assert refusals(world) == [("<invalid>", "oauth_keys_unavailable")]
