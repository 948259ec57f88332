"""An issuer on loopback that will sign anything, as a real one would not."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import jwt
from cryptography.hazmat.primitives.asymmetric import ec

RESOURCE = "https://kg.example.test/mcp"
SUBJECT = "00u1a2b3c4d5e6f7g8h9"


class Issuer:
    def __init__(self, tls=None):
        self.keys, self.fetches, self.status = {}, 0, 200
        self.add_key("first")
        issuer = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                issuer.fetches += 1
                self.send_response(issuer.status)
                self.end_headers()
                self.wfile.write(issuer.jwks().encode())

            def log_message(self, *_):
                pass

        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        if tls:
            self.server.socket = tls.wrap_socket(self.server.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server.server_port}"

    def add_key(self, kid, key=None, algorithm="ES256"):
        self.keys[kid] = (key or ec.generate_private_key(ec.SECP256R1()), algorithm)

    def jwks(self):
        keys = [
            {**jwt.get_algorithm_by_name(algorithm).to_jwk(key.public_key(), True), "kid": kid}
            for kid, (key, algorithm) in self.keys.items()
        ]
        return json.dumps({"keys": keys})

    def token(self, kid="first", **changes):
        claims = {"iss": self.url, "aud": RESOURCE, "sub": SUBJECT, "exp": int(time.time()) + 600}
        claims = {key: each for key, each in {**claims, **changes}.items() if each is not None}
        key, algorithm = self.keys[kid]
        return jwt.PyJWS().encode(json.dumps(claims).encode(), key, algorithm, {"kid": kid})

    def settings(self, **changes):
        return {
            "issuer": self.url,
            "resource": RESOURCE,
            "jwks_url": f"{self.url}/jwks",
            "subjects": [
                {"subject": SUBJECT, "principal": "scout"},
                {"subject": "auth0|5f7c8ec7c33c6c004bbafe82", "principal": "ada"},
            ],
            **changes,
        }

    def __enter__(self):
        threading.Thread(target=self.server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.server.shutdown()
        self.server.server_close()
