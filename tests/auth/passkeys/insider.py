"""Assertions written into the log by an insider, past the gate's checks."""

import base64
from hashlib import sha256

from audit.forger import Forger
from authenticator import b64url
from cryptography.hazmat.primitives.asymmetric import utils

from kgguard.audit._encoding import b64, canonical

ORDER = 0xFFFFFFFF00000000FFFFFFFFFFFFFFFFBCE6FAADA7179E84F3B9CAC2FC632551


class Touch:
    """Stands where a key would, and spells the assertion as the specification does."""

    def __init__(self, passkey, pick_s=min, spell=canonical, **faults):
        self.passkey, self.pick_s, self.spell, self.faults = passkey, pick_s, spell, faults

    def sign(self, statement):
        options = {"rpId": "localhost", "challenge": b64url(sha256(statement).digest())}
        faults = {k: v(options) if callable(v) else v for k, v in self.faults.items()}
        response = self.passkey.get(options, **faults)["response"]
        raw = {key: base64.urlsafe_b64decode(value + "==") for key, value in response.items()}
        if self.passkey.algorithm == "ES256":
            r, s = utils.decode_dss_signature(raw["signature"])
            raw["signature"] = utils.encode_dss_signature(r, self.pick_s(s, ORDER - s))
        assertion = {
            "passkey": self.passkey.fingerprint,
            "authenticator_data": b64(raw["authenticatorData"]),
            "client_data": b64(raw["clientDataJSON"]),
            "signature": b64(raw["signature"]),
        }
        return self.spell(assertion).decode()


def forged_receipt(sample, passkey, name="ada", before=None, after=None, **faults):
    """A receipt for the sample's waiting proposal. With no faults, it is an honest one."""
    forger = Forger(sample)
    proposal = forger.find("proposed", sample.waiting["proposed"])
    if before:
        before(forger)
    approval = forger.step("approved", proposal, name, Touch(passkey, **faults))
    if after:
        after(forger)
    receipt = forger.receipt(forger.step("applied", proposal, "local", approvals=[approval]))
    receipt["approvals"][0]["passkey"] = passkey.fingerprint
    return receipt
