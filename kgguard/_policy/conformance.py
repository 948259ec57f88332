"""Corrections to OPA's WebAssembly runtime, where it gives other results than `opa eval`.

They are made to the signed module as it is loaded, and leave the policy's own code alone.

Order. `opa eval` goes through a set or an object in sorted order, and the runtime in the order of
its hash table. So `concat(",", {"a", "b"})` or `[x | some x in set]` would differ from what
`opa test` saw, and a denial could be lost. A table has 2^n buckets, each a sorted list. With every
hash multiplied by 128, a table of up to 128 buckets uses only its first, and so is in order. That
covers `SORTED_MEMBERS` members. A constant hash would cover any number, but make a long list of
names quadratic.

Built-ins. Those in `REDIRECTED` differ for some operands, so the host's version is called instead.
"""

from kgguard._policy.wasm_binary import Binary, leb128

SORTED_MEMBERS = 89

# Each built-in's function in the runtime, and its number of operands.
_RUNTIME = {
    "base64.decode": ("opa_base64_decode", 1),
    "base64.is_valid": ("opa_base64_is_valid", 1),
    "base64url.decode": ("opa_base64_url_decode", 1),
    "indexof": ("opa_strings_indexof", 2),
    "internal.template_string": ("opa_template_string", 1),
    "json.marshal": ("opa_json_marshal", 1),
    "replace": ("opa_strings_replace", 3),
    "strings.replace_n": ("opa_strings_replace_n", 2),
}
# By numbers below zero, which OPA gives to no built-in.
REDIRECTED = {-place: name for place, name in enumerate(_RUNTIME, 1)}

_CALL, _LOCAL_GET, _I32_CONST, _I32_SHL = b"\x10", b"\x20", b"\x41", b"\x74"
_HASH, _HASH_SHIFT = "opa_value_hash", 7


def corrected(wasm: bytes) -> bytes:
    """Raises LookupError if this is not a module of OPA's."""
    binary = Binary(wasm)
    hashed = _argument(0) + _call(binary.copy(_HASH))
    binary.replace(_HASH, hashed + _constant(_HASH_SHIFT) + _I32_SHL)
    for number, name in REDIRECTED.items():
        function, operands = _RUNTIME[name]
        # OPA leaves out the functions that the policy does not use.
        if function in binary.functions:
            arguments = _constant(number) + _constant(0) + b"".join(map(_argument, range(operands)))
            binary.replace(function, arguments + _call(binary.functions[f"opa_builtin{operands}"]))
    return binary.encode()


def _argument(index: int) -> bytes:
    return _LOCAL_GET + leb128(index)


def _call(function: int) -> bytes:
    return _CALL + leb128(function)


def _constant(number: int) -> bytes:
    """From -64 to 63, which signed LEB128 writes in one byte."""
    return _I32_CONST + bytes([number & 0x7F])
