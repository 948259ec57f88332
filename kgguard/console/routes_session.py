"""Signing in and out, and asking for the passkeys to sign in with."""

from starlette.responses import Response

from kgguard.console._api import Reply, Routes, Visit, json_response

ROUTES = Routes()


@ROUTES.get("/api/session")
def _session(visit: Visit) -> Reply:
    return {**visit.guard.whoami(), "idle_seconds": visit.console.sessions.idle_seconds}


@ROUTES.post("/api/logout")
def _logout(visit: Visit) -> Response:
    console, response = visit.console, json_response({})
    console.sessions.end(visit.credentials)
    response.delete_cookie(console.cookie, httponly=True, samesite="strict", secure=console.is_tls)
    return response


@ROUTES.post("/api/login/options", is_open=True, body_bytes=1 << 10)
def _login_options(visit: Visit) -> Reply:
    return visit.guard.login_options(visit.console.origin)


@ROUTES.post("/api/login", is_open=True, body_bytes=1 << 15)
def _login(visit: Visit) -> Response:
    body = visit.json("login")
    guard = visit.guard.with_passkey(body.get("ticket", ""), body.get("credential", {}))
    visit.console.sessions.end(visit.credentials)
    return visit.console.sign_in(guard, lambda key: json_response({"key": key}))


@ROUTES.get("/api/passkeys")
def _passkeys(visit: Visit) -> Reply:
    return visit.guard.passkey_list()


@ROUTES.post("/api/passkeys/options")
def _passkey_options(visit: Visit) -> Reply:
    return visit.guard.passkey_options(visit.console.origin)


@ROUTES.post("/api/passkeys/request")
def _passkey_request(visit: Visit) -> Reply:
    body = visit.json("passkey_options")
    return visit.guard.passkey_request(
        body.get("ticket", ""), body.get("credential", {}), body.get("label", "")
    )


@ROUTES.post("/api/passkeys/add")
def _passkey_add(visit: Visit) -> Reply:
    return visit.guard.passkey_add(visit.json("passkey_add").get("request", -1))


@ROUTES.post("/api/passkeys/revoke")
def _passkey_revoke(visit: Visit) -> Reply:
    return visit.guard.passkey_revoke(visit.json("passkey_revoke").get("id", ""))
