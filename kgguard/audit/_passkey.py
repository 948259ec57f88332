"""Passkeys' public keys and assertions, checked offline (SPEC section 4, WebAuthn section 7.2).

Faults raise ValueError, with a message that quotes nothing from the assertion.
"""

import re
from base64 import urlsafe_b64encode
from collections.abc import Sequence
from hashlib import sha256
from typing import Any

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from pydantic import ValidationError

from kgguard.audit import _ed25519, _merkle
from kgguard.audit._base import Count, Exact, Hash
from kgguard.audit._changes import HOST_PATTERN, Passkey, PasskeyId
from kgguard.audit._documents import strict_json
from kgguard.audit._encoding import canonical, unb64

_P256_ORDER = 0xFFFFFFFF00000000FFFFFFFFFFFFFFFFBCE6FAADA7179E84F3B9CAC2FC632551
_PRESENT_AND_VERIFIED = 0x05
_ORIGIN = re.compile(rf"(https?)://({HOST_PATTERN})(?::[1-9][0-9]{{0,4}})?")


class Place(Exact):
    """Where a statement lies in a batch that one assertion signs."""

    index: Count
    size: Count
    path: tuple[Hash, ...]


class Assertion(Exact):
    """Its canonical JSON is an entry's `signature`. The three byte strings are base64."""

    passkey: PasskeyId
    authenticator_data: str
    client_data: str
    signature: str
    batch: Place | None = None

    @classmethod
    def parse(cls, text: str) -> "Assertion":
        """Read an entry's `signature`, which must be canonical JSON."""
        try:
            assertion = cls.model_validate_json(text)
        except ValidationError:
            raise ValueError("the signature is not a well-formed passkey assertion") from None
        if assertion.encode().decode() != text:
            raise ValueError("the passkey assertion is not canonical JSON")
        return assertion


def is_assertion(signature: str | None) -> bool:
    """Whether a passkey, and not an SSH key, made this signature."""
    return signature is not None and signature.startswith("{")


def named_by(signature: str | None) -> str | None:
    """The ID of the passkey that made a signature, if one did."""
    return Assertion.parse(signature or "").passkey if is_assertion(signature) else None


def b64url(data: bytes) -> str:
    """Base64 as WebAuthn writes it: safe in URLs, with no padding."""
    return urlsafe_b64encode(data).decode().rstrip("=")


def host_of(origin: str) -> str:
    """The host of an origin at which a browser offers passkeys."""
    match = _ORIGIN.fullmatch(origin)
    if not match or (match[1] == "http" and not f".{match[2]}".endswith(".localhost")):
        raise ValueError("the origin is neither https nor http://localhost")
    return match[2]


def consent(log: str, principal: str, key: Passkey) -> bytes:
    """What a person signs with their own key to say that a passkey is theirs."""
    return canonical(
        {"type": "kgguard/passkey/v1", "log": log, "principal": principal, "key": key.plain()}
    )


def challenge(statements: Sequence[bytes]) -> tuple[bytes, list[Place | None]]:
    """What one touch signs for these statements, and each one's place under it."""
    digests = [sha256(each).digest() for each in statements]
    if (size := len(digests)) == 1:
        return digests[0], [None]
    root, stored = _merkle.build(map(_merkle.leaf_hash, digests))
    paths = (_merkle.inclusion_path(_merkle.reader(stored), i, size) for i in range(size))
    return root, [
        Place(index=index, size=size, path=tuple(each.hex() for each in path))
        for index, path in enumerate(paths)
    ]


def load(key: Passkey) -> Any:
    """The public key, if it is strong and fits its algorithm."""
    # These take long to import, and most logs have no passkey.
    from cryptography.hazmat.primitives import serialization as der
    from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

    data = unb64(key.public)
    try:
        public = der.load_der_public_key(data)
    except (ValueError, UnsupportedAlgorithm):
        raise ValueError("the passkey's public key cannot be read") from None
    if isinstance(public, ec.EllipticCurvePublicKey):
        fits = (key.algorithm, public.curve.name) == ("ES256", "secp256r1")
    elif isinstance(public, rsa.RSAPublicKey):
        strong = 2048 <= public.key_size <= 8192 and public.public_numbers().e == 65537
        fits = key.algorithm == "RS256" and strong
    elif isinstance(public, ed25519.Ed25519PublicKey):
        _ed25519.check_key(public.public_bytes_raw())
        fits = key.algorithm == "EdDSA"
    else:
        fits = False
    # With one spelling, one key cannot be enrolled as two.
    if not fits or data != public.public_bytes(
        der.Encoding.DER, der.PublicFormat.SubjectPublicKeyInfo
    ):
        raise ValueError("the passkey's public key is weak, or does not fit its algorithm")
    return public


def identities(key: Passkey) -> tuple[bytes, bytes]:
    """The credential and the public key, as the roster remembers having used them."""
    public = load(key)
    raw = public.public_bytes_raw() if key.algorithm == "EdDSA" else unb64(key.public)
    return b"credential\n" + unb64(key.credential), raw


def normalised(key: Passkey, signature: bytes) -> bytes:
    """Anyone can turn an ECDSA signature (r, s) into (r, -s), so only the lower is accepted."""
    if key.algorithm != "ES256":
        return signature
    from cryptography.hazmat.primitives.asymmetric import utils

    r, s = utils.decode_dss_signature(signature)
    return utils.encode_dss_signature(r, min(s, -s % _P256_ORDER))


def check(statement: bytes, key: Passkey, assertion: Assertion) -> None:
    """The assertion is over this statement, alone or in a batch."""
    digest = sha256(statement).digest()
    if place := assertion.batch:
        if place.size < 2:
            raise ValueError("a batch holds at least two statements")
        if place.index >= place.size:
            raise ValueError("the statement is outside its batch")
        path = [bytes.fromhex(each) for each in place.path]
        digest = _merkle.root_from_path(_merkle.leaf_hash(digest), place.index, place.size, path)
    check_response(digest, key, assertion)


def check_response(expected: bytes, key: Passkey, assertion: Assertion) -> None:
    """The passkey signed the challenge `expected` at its own site, for a verified user."""
    client_data, data = unb64(assertion.client_data), unb64(assertion.authenticator_data)
    client = parse_client_data(client_data)
    # 1. The browser was asked to sign this challenge.
    if (client.get("type"), client.get("challenge")) != ("webauthn.get", b64url(expected)):
        raise ValueError("the passkey signed something else")
    # 2. The page was the relying party's own, and not framed by another's.
    origin = client.get("origin")
    if not isinstance(origin, str) or not f".{host_of(origin)}".endswith(f".{key.rp_id}"):
        raise ValueError("the passkey signed at another site")
    if client.get("crossOrigin", False) is not False or "topOrigin" in client:
        raise ValueError("the passkey signed inside another site's page")
    # 3. The authenticator agrees, and it saw and verified a person.
    if len(data) < 37 or data[:32] != sha256(key.rp_id.encode()).digest():
        raise ValueError("the passkey signed for another site")
    if data[32] & _PRESENT_AND_VERIFIED != _PRESENT_AND_VERIFIED:
        raise ValueError("the passkey did not verify its user")
    # 4. The enrolled key signed both.
    _verify(key, unb64(assertion.signature), data + sha256(client_data).digest())


def parse_client_data(client_data: bytes) -> dict[str, Any]:
    """The browser's account of what was signed, read strictly."""
    try:
        return strict_json(client_data)
    except ValueError:
        raise ValueError("the client data is not one JSON object with each key once") from None


def _verify(key: Passkey, signature: bytes, message: bytes) -> None:
    from cryptography.hazmat.primitives.asymmetric import ec, padding
    from cryptography.hazmat.primitives.hashes import SHA256

    how = {"ES256": [ec.ECDSA(SHA256())], "RS256": [padding.PKCS1v15(), SHA256()], "EdDSA": []}
    try:
        load(key).verify(signature, message, *how[key.algorithm])  # type: ignore[misc]
    except InvalidSignature:
        raise ValueError("the signature does not verify") from None
    if normalised(key, signature) != signature:
        raise ValueError("the signature is not in its canonical form")
