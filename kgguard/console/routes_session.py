"""Signing in and out, and asking for the passkeys to sign in with."""

from starlette.responses import Response

from kgguard.console._api import ApiRequest, Reply, Routes, json_response

ROUTES = Routes()


@ROUTES.get("/api/session")
def _session(request: ApiRequest) -> Reply:
    return {**request.guard.whoami(), "idle_seconds": request.console.sessions.idle_seconds}


@ROUTES.post("/api/logout")
def _logout(request: ApiRequest) -> Response:
    console, response = request.console, json_response({})
    console.sessions.end(request.credentials)
    response.delete_cookie(console.cookie, httponly=True, samesite="strict", secure=console.is_tls)
    return response


@ROUTES.post("/api/login/options", is_open=True, body_bytes=1 << 10)
def _login_options(request: ApiRequest) -> Reply:
    return request.guard.login_options(request.console.origin)


@ROUTES.post("/api/login", is_open=True, body_bytes=1 << 15)
def _login(request: ApiRequest) -> Response:
    body = request.json("login")
    guard = request.guard.with_passkey(body.get("ticket", ""), body.get("credential", {}))
    request.console.sessions.end(request.credentials)
    return request.console.sign_in(guard, lambda key: json_response({"key": key}))


@ROUTES.get("/api/passkeys")
def _passkeys(request: ApiRequest) -> Reply:
    return request.guard.passkey_list()


@ROUTES.post("/api/passkeys/options")
def _passkey_options(request: ApiRequest) -> Reply:
    return request.guard.passkey_options(request.console.origin)


@ROUTES.post("/api/passkeys/request")
def _passkey_request(request: ApiRequest) -> Reply:
    body = request.json("passkey_options")
    return request.guard.passkey_request(
        body.get("ticket", ""), body.get("credential", {}), body.get("label", "")
    )


@ROUTES.post("/api/passkeys/add")
def _passkey_add(request: ApiRequest) -> Reply:
    return request.guard.passkey_add(request.json("passkey_add").get("request", -1))


@ROUTES.post("/api/passkeys/revoke")
def _passkey_revoke(request: ApiRequest) -> Reply:
    return request.guard.passkey_revoke(request.json("passkey_revoke").get("id", ""))
