"""Ed25519 verification that refuses keys which would accept a signature from anyone."""

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

_P = 2**255 - 19
_ORDER_8_Y = 0x7A03AC9277FDC74EC6CC392CFA53202A0F67100D760B3CBA4FD84D3D706A17C7
# The y coordinates of the eight points of order 1, 2, 4 and 8.
_SMALL_ORDER_Y = frozenset({1, _P - 1, 0, _ORDER_8_Y, _P - _ORDER_8_Y})


def check_key(public: bytes) -> None:
    """Raises ValueError for a key of the wrong length or form, or of small order."""
    if len(public) != 32:
        raise ValueError("an Ed25519 public key has 32 bytes")
    y = int.from_bytes(public, "little") & (2**255 - 1)
    if y >= _P or y in _SMALL_ORDER_Y:
        raise ValueError("the key has small order or a non-canonical form")


def check_signature(public: bytes, signature: bytes, message: bytes) -> None:
    """Raises ValueError unless the key is sound and signed this message."""
    check_key(public)
    try:
        Ed25519PublicKey.from_public_bytes(public).verify(signature, message)
    except InvalidSignature:
        raise ValueError("the signature does not verify") from None
