"""A real `kg service` process, and clients of it that have a home and a folder of their own."""

import json
import os
import shutil
import subprocess
import tempfile
import threading
from datetime import UTC, datetime, timedelta
from pathlib import Path

import yaml
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from kernel.samples import set_config
from world import World

from kgguard import Guard


def certificate(folder, name="localhost"):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
    made = x509.CertificateBuilder(
        subject, subject, key.public_key(), 1, now - timedelta(hours=1), now + timedelta(days=1)
    ).add_extension(x509.SubjectAlternativeName([x509.DNSName(name)]), critical=False)
    pem, cert, secret = serialization.Encoding.PEM, folder / f"{name}.crt", folder / f"{name}.key"
    cert.write_bytes(made.sign(key, hashes.SHA256()).public_bytes(pem))
    plain = serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    secret.write_bytes(key.private_bytes(pem, *plain))
    return {"certificate": str(cert), "key": str(secret)}


class Desk(World):
    """A client's machine. It drives the service as `World` drives a workspace."""

    def __init__(self, world, folder, keys=True, **service):
        self.folder, self.config, self.home = folder, folder / "client.yaml", folder / "home"
        self.entries = world.entries
        self.env = {"KGGUARD_HOME": str(self.home), "KGGUARD_CONFIG": str(self.config)}
        self._guards, self._others = {}, []
        self.home.mkdir(parents=True)
        self.config.write_text(yaml.safe_dump({"service": service}))
        if keys:
            shutil.copytree(world.home / "keys", self.home / "keys")

    def fresh(self, principal=None, **options):
        return Guard(principal=principal, env=self.env, **options)


class Served:
    def __init__(self, world, tls=False, **settings):
        self.world, self.desks, self.log = world, [], []
        # A socket's path is short, and pytest's folders are not.
        self.sockets = Path(tempfile.mkdtemp())
        self.url = f"unix:{self.sockets}/kg.sock"
        listen = [self.url, *(["https://localhost:0"] if tls else [])]
        self.tls = certificate(world.folder) if tls else {}
        self.scratch = world.folder / "scratch"
        self.scratch.mkdir()
        settings |= {"listen": listen, "tls": self.tls, "upload_dir": str(self.scratch)}
        set_config(world, "service", **settings)
        self.start()

    def start(self):
        env = {**os.environ, **self.world.env, "TMPDIR": str(self.scratch)}
        self.process = self.world.spawn("service", stderr=subprocess.PIPE, env=env)
        ready = json.loads(self.process.stderr.readline())
        assert "listening" in ready, ready
        self.https = ready["listening"][-1]
        self._reader = threading.Thread(
            target=lambda: self.log.extend(self.process.stderr), daemon=True
        )
        self._reader.start()

    def stop(self, kill=False):
        (self.process.kill if kill else self.process.terminate)()
        code = self.process.wait(60)
        self._reader.join()
        self.process.stderr.close()
        return code

    def desk(self, keys=True, **service):
        folder = self.world.folder.parent / f"desk-{len(self.desks)}"
        self.desks.append(Desk(self.world, folder, keys, **{"url": self.url, **service}))
        return self.desks[-1]

    def close(self):
        self.stop(kill=True)
        for desk in self.desks:
            desk.close()
        shutil.rmtree(self.sockets)
