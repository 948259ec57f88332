"""Corrections to OPA's WebAssembly runtime, where it gives other results than `opa eval`.

They are made to the signed module as it is loaded, and leave the policy's own code alone.

Order. `opa eval` goes through a set or an object in sorted order, and the runtime in the order of
its hash table. So `concat(",", {"a", "b"})` or `[x | some x in set]` would differ from what
`opa test` saw, and a denial could be lost. A table has 2^n buckets, each a sorted list. With every
hash multiplied by 128, a table of up to 128 buckets uses only its first, and so is in order. That
covers `SORTED_MEMBERS` members. A constant hash would cover any number, but make a long list of
names quadratic.

Built-ins. Those in `REDIRECTED` differ for some operands, so the host's version is called instead.

Just enough of the binary format (https://webassembly.github.io/spec/core/binary/) is read to give
a named function another body. wasmtime validates the result.
"""

from collections.abc import Iterator
from io import BytesIO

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

_HEADER_BYTES = 8
_CUSTOM, _IMPORTS, _FUNCTIONS, _CODE = 0, 2, 3, 10
_FUNCTION_NAMES = 1


def corrected(wasm: bytes) -> bytes:
    """Raises LookupError if this is not a module of OPA's."""
    binary = _Binary(wasm)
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
    return _LOCAL_GET + _leb128(index)


def _call(function: int) -> bytes:
    return _CALL + _leb128(function)


def _constant(number: int) -> bytes:
    """From -64 to 63, which signed LEB128 writes in one byte."""
    return _I32_CONST + bytes([number & 0x7F])


class _Binary:
    """Raises LookupError for a module that is cut short, or has no names."""

    def __init__(self, wasm: bytes) -> None:
        self._header = wasm[:_HEADER_BYTES]
        self._sections = list(_sections(wasm[_HEADER_BYTES:]))
        streams = {section: BytesIO(data) for section, data in self._sections}
        self._imported = _imported_functions(streams[_IMPORTS])
        self._types = [
            _read_number(streams[_FUNCTIONS]) for _ in range(_read_number(streams[_FUNCTIONS]))
        ]
        self._bodies = [_bytes(streams[_CODE]) for _ in range(_read_number(streams[_CODE]))]
        custom = (BytesIO(data) for section, data in self._sections if section == _CUSTOM)
        named = {_bytes(stream): stream.read() for stream in custom}
        names = BytesIO(dict(_sections(named[b"name"]))[_FUNCTION_NAMES])
        pairs = [(_read_number(names), _bytes(names)) for _ in range(_read_number(names))]
        self.functions = {name.decode(errors="replace"): index for index, name in pairs}

    def copy(self, name: str) -> int:
        """Adds a function with this one's type and body, and returns its index."""
        own = self.functions[name] - self._imported
        self._types.append(self._types[own])
        self._bodies.append(self._bodies[own])
        return self._imported + len(self._bodies) - 1

    def replace(self, name: str, instructions: bytes) -> None:
        no_locals, end = b"\x00", b"\x0b"
        self._bodies[self.functions[name] - self._imported] = no_locals + instructions + end

    def encode(self) -> bytes:
        changed = {
            _FUNCTIONS: _leb128(len(self._types)) + b"".join(map(_leb128, self._types)),
            _CODE: _leb128(len(self._bodies)) + b"".join(map(_sized, self._bodies)),
        }
        sections = (
            bytes([each]) + _sized(changed.get(each, data)) for each, data in self._sections
        )
        return self._header + b"".join(sections)


def _leb128(number: int) -> bytes:
    """The unsigned form."""
    if number < 0x80:
        return bytes([number])
    return bytes([number & 0x7F | 0x80]) + _leb128(number >> 7)


def _sized(data: bytes) -> bytes:
    return _leb128(len(data)) + data


def _sections(data: bytes) -> Iterator[tuple[int, bytes]]:
    stream = BytesIO(data)
    while stream.tell() < len(data):
        yield _read_number(stream), _bytes(stream)


def _imported_functions(stream: BytesIO) -> int:
    """They are numbered before the module's own. OPA imports only functions and a memory."""
    functions = 0
    for _ in range(_read_number(stream)):
        _module, _name, kind = _bytes(stream), _bytes(stream), _read_number(stream)
        type_or_flags = _read_number(stream)
        if kind == 0:
            functions += 1
        else:
            _limits = [_read_number(stream) for _ in range(1 + (type_or_flags & 1))]
    return functions


def _read_number(stream: BytesIO) -> int:
    value = shift = 0
    while (byte := stream.read(1)[0]) & 0x80:
        value |= (byte & 0x7F) << shift
        shift += 7
    return value | byte << shift


def _bytes(stream: BytesIO) -> bytes:
    return stream.read(_read_number(stream))
