"""The words that label a credential, and where a text has them."""

import re
from collections.abc import Iterator

from kgguard._policy.secrets._base import Lazy, Needles, holds_any, words
from kgguard._policy.secrets._judge import Label
from kgguard._policy.secrets._unicode import fold

FOREIGN_PASSWORDS = fold(
    "passwort|kennwort|mot de passe|contraseña|senha|wachtwoord|lösenord|passord|adgangskode"
    "|salasana|hasło|heslo|şifre|parola|пароль|パスワード|暗証番号|密码|密碼|口令|비밀번호"
)
FOREIGN_KEYS = fold(
    "schlüssel|geheimnis|jeton|clé api|clé secrète|clave|chave|sleutel|chiave"
    "|токен|ключ|apiキー|トークン|密钥|令牌"
)
# Two sieves, each far cheaper than the next: a piece of every label, then its last word.
_NEEDLES = Needles(
    words(
        "pass pw psk pin secret token key cred auth bearer cookie sess sig code login seed "
        "community lock combination kennwort contrasena senha woord losenord kode salasana haslo "
        "heslo sifre parola schlussel geheimnis jeton clave chave sleutel chiave _pat"
    )
    | {"cle api"}
)
_LAST_WORD = Lazy(
    r"pass(?:e|[_ -]?(?:word|phrase|code)|wd)?(?![a-z])|pwd?(?![a-z])|pin(?:code|number|(?![a-z]))"
    r"|(?:psk|secret|token|key|creds|credentials?|auth|authorization|bearer|cookie|sig|login|_pat"
    r"|community.string|sess(?:ion[_-]?)?id|seed|screen lock|combination"
    r"|code(?<=(?:ry|up|ss|or|rm|te|fe|ck|ad|ty|ox|il|er|et|de)[_ -]code)s?)(?![a-z])"
    rf"|{FOREIGN_PASSWORDS}|{FOREIGN_KEYS}"
)
# A short label must be a word, or a part of a snake_case or camelCase name.
_EDGE = r"(?:(?<![a-z])|(?-i:(?<=[a-z])(?=[A-Z])))"
LABEL = Lazy(
    rf"(?:(?P<password>pass[_ -]?(?:word|phrase|code)|passwd|(?:require|store|key)pass"
    r"|community[_ -]string|(?:wi-?fi|wpa2?|pre-?shared)[_ -]key|secret[_ -](?:phrase|code)"
    rf"|{FOREIGN_PASSWORDS})"
    rf"|(?P<login>{_EDGE}(?:pass|pwd|pw|psk|credentials?|creds|login(?: details)?)"
    r"|(?<!by)(?<!com)(?<!low)(?<!high)(?<!band)(?:pass|pwd?)(?==))"
    rf"|{_EDGE}(?P<pin>pin(?:[_ -]?(?:code|number))?|screen lock|combination"
    r"|(?:door|alarm|gate|entry|safe|lock|unlock|keypad|security|lockbox|voicemail|master"
    r"|supervisor|override)[_ -]code)"
    r"|(?P<token>secret(?:[_ -]?(?:access[_ -]?)?key(?:_base)?)?|token|bearer"
    r"|(?:api|access|private|signing|encryption|master|account|auth|app|license|subscription"
    r"|shared|client|admin|service|hmac"
    r"|licence|activation|product|integration|unseal|recovery)[_ -]?key"
    r"|session[_-]?id|sessid|cookie|(?<=_)pat"
    rf"|(?:recovery|backup|access)[_ -]codes?|(?:totp|otp|mfa|2fa)[_ -]seed|{FOREIGN_KEYS})"
    rf"|{_EDGE}(?P<key>key|auth|authorization|sig))"
    r"(?:[_-]?\d{1,2}|[_-](?:value|prod|production|live|dev|staging|test|old|new|b64|base64))?"
    r"(?![a-z0-9])",
    re.IGNORECASE,
)
_QUALIFIER = Lazy(r"([A-Z]?[a-z]+|[A-Z]+)[\s_.-]?$")
# "The fingerprint of the key is …" gives the fingerprint.
_DESCRIBED = Lazy(
    r"\b(?:id|identifier|name|fingerprint|thumbprint|hash|digest|checksum|version|number)"
    r" (?:of|for) (?:[\w'-]{1,20} ){0,3}$",
    re.IGNORECASE,
)
_LABEL_REACH = 24

# Kinds of key and token that open nothing.
PUBLIC = words(
    "public pub publishable primary foreign partition sort cache idempotency object row shard "
    "site bucket hash lookup dedup record issue project translation host page next continuation "
    "pagination cursor sync cancellation lock fencing max min storage blob message"
)


def may_hold_label(lowered: str) -> bool:
    if lowered.isascii() and not _NEEDLES.are_in(lowered):
        return False
    return _LAST_WORD.re.search(lowered) is not None


def labels_in(text: str, lowered: str) -> Iterator[re.Match[str]]:
    """Run the slow pattern only around what the sieve lets through."""
    position = 0
    for sign in _LAST_WORD.re.finditer(lowered):
        start = max(position, sign.start() - _LABEL_REACH)
        if start < sign.end() and (word := LABEL.re.search(text, start, sign.end() + _LABEL_REACH)):
            position = word.end()
            yield word


def label_of(word: re.Match[str], before: str) -> Label | None:
    label, spelling = Label(word.lastgroup), word[0].lower()
    # In DB_PASS or Uid=sa;Pwd=, the short word has no other sense.
    if label is Label.LOGIN and before.endswith(("_", ";")) and spelling.startswith("p"):
        return Label.PASSWORD
    described = holds_any(before[-70:], (" of ", " for ")) and _DESCRIBED.re.search(before[-80:])
    if described and label is not Label.PASSWORD:
        return None
    if label in (Label.KEY, Label.TOKEN) and not spelling.startswith("secret"):
        qualifier = _QUALIFIER.re.search(before[-16:])
        if qualifier and qualifier[1].lower() in PUBLIC:
            return None
    return label
