"""Base64 and JSON, as Go's library reads and writes them."""

import base64
import json
import re

from kgguard._policy.builtins.values import BuiltinError, Number, Object, Set, Value, string

_BASE64 = re.compile(r"(?:[A-Za-z0-9+/]{4})*+(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?")
_UNSAFE_IN_HTML = re.compile("[<>&\u2028\u2029]")


def base64_is_valid(value: Value) -> bool:
    return isinstance(value, str) and bool(_BASE64.fullmatch(re.sub("[\r\n]", "", value)))


def base64_decode(value: Value) -> str:
    if not base64_is_valid(value):
        raise BuiltinError
    return base64.b64decode(string(value)).decode(errors="replace")


def base64url_decode(value: Value) -> str:
    text = string(value)
    padded = text if text.endswith("=") else text + "=" * (-len(text) % 4)
    return base64_decode(padded.translate(str.maketrans("-_+/", "+/-_")))


def json_marshal(value: Value) -> str:
    match value:
        case Number(text):
            return text
        case Set(members):
            return json_marshal(members)
        case list():
            return f"[{','.join(map(json_marshal, value))}]"
        case Object(pairs):
            named = {key if isinstance(key, str) else json_marshal(key): v for key, v in pairs}
            fields = (f"{json_marshal(key)}:{json_marshal(named[key])}" for key in sorted(named))
            return f"{{{','.join(fields)}}}"
    written = json.dumps(value, ensure_ascii=False)
    return _UNSAFE_IN_HTML.sub(lambda found: f"\\u{ord(found[0]):04x}", written)
