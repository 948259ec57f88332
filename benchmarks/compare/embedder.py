"""An instant embedder for graphiti-local, on loopback, in OpenAI's protocol."""

import base64
import json
import math
import threading
import zlib
from array import array
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

# The width of kgguard's built-in embedder.
DIMENSIONS = 256


def _embed(text: str) -> "array[float]":
    """Hashed words, so that texts which share words are near."""
    counts = [0.0] * DIMENSIONS
    for word in text.lower().split():
        counts[zlib.crc32(word.encode()) % DIMENSIONS] = 1.0
    length = math.hypot(*counts) or 1.0
    return array("f", (each / length for each in counts))


class _Handler(BaseHTTPRequestHandler):
    # A new connection, or a delayed packet, would be counted against the peer.
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        texts = [asked["input"]] if isinstance(asked["input"], str) else asked["input"]
        packed = asked.get("encoding_format") == "base64"
        data = [
            {"index": n, "embedding": base64.b64encode(each).decode() if packed else list(each)}
            for n, each in enumerate(map(_embed, texts))
        ]
        body = json.dumps({"data": data}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        pass


@contextmanager
def embedder() -> Iterator[str]:
    """Yields its URL."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()
