"""Check built wheels and sdists for secrets and stray files.

Usage: python scripts/release_check.py dist/*

It exits 1 on a finding, and 2 if it cannot read an archive. A finding never shows the value.
"""

import ast
import hashlib
import io
import re
import sys
import tarfile
import tokenize
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from kgguard._policy.secrets import scan, scan_value

_PACKAGE = (
    r"kgguard/(\w+/)*(\w+\.(py|rego)|[\w-]+\.(html|css|js)"
    r"|py\.typed|(catalog|tools)\.json|default(_test)?\.wasm)"
)
_METADATA = r"kgguard-[^/]+\.dist-info/(METADATA|WHEEL|RECORD|entry_points\.txt|licenses/LICENSE)"
_SOURCE = r"PKG-INFO|pyproject\.toml|README\.md|LICENSE|\.gitignore|policies/\w+\.rego"
_IN_WHEEL = re.compile(f"{_PACKAGE}|{_METADATA}")
_IN_SDIST = re.compile(f"kgguard-[^/]+/({_PACKAGE}|{_SOURCE})")
# RECORD's digests are as random as any key.
_DIGEST = re.compile(r",sha256=[\w-]{43},")
# The scanner's own patterns, by digest, so that any other text in these files is still caught.
_REVIEWED = {
    "_policy/secrets/plugins.py": {"49512c60717014ad", "0136ce5d039dfab7"},
    "_policy/secrets/syntax.py": {"5cd851522e06ec18", "7782d019c66ab82a", "cc87bb6670d3a503"},
    "_policy/secrets/vendors.py": {"3ed55eff4d76d43c", "4b1e186e7f3bfafd"},
}


def members(archive: Path) -> Iterator[tuple[str, bytes | None]]:
    """Each name, and its bytes. A device, or a link that leaves the archive, has none."""
    if archive.suffix == ".whl":
        with zipfile.ZipFile(archive) as wheel:
            for info in wheel.infolist():
                if not info.is_dir():
                    yield info.filename, wheel.read(info)
        return
    with tarfile.open(archive) as sdist:
        for member in sdist:
            if not member.isdir():
                try:
                    file = sdist.extractfile(member)
                except (KeyError, RecursionError):
                    file = None
                yield member.name, file.read() if file else None


def findings(archive: Path) -> Iterator[str]:
    expected, packaged = _IN_WHEEL if archive.suffix == ".whl" else _IN_SDIST, False
    for name, data in members(archive):
        shown = "a file whose name holds a secret" if scan(name).secrets else ascii(name)
        packaged |= name.endswith("kgguard/__init__.py")
        if data is None or not expected.fullmatch(name) or shown != ascii(name):
            yield f"{shown} does not belong in a release"
        text = (data or b"").decode(errors="replace")
        text = _DIGEST.sub(",", text) if name.endswith(".dist-info/RECORD") else text
        for line, value in _python(text) if name.endswith(".py") else _lines(text):
            if (kinds := scan_value(value).secrets) and not _is_reviewed(name, value):
                yield f"{shown}, line {line}, holds a secret ({', '.join(kinds)})"
    if not packaged:
        yield "it does not hold the package"


def _lines(text: str) -> Iterator[tuple[int, object]]:
    yield from enumerate(text.split("\n"), 1)


def _python(source: str) -> Iterator[tuple[int, object]]:
    """Comments, names and literals, each apart: to a scanner of prose, `token = f(x)` is a leak."""
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):
        yield from _lines(source)
        return
    for token in tokenize.generate_tokens(io.StringIO(source).readline):
        if token.type in (tokenize.COMMENT, tokenize.NAME):
            yield token.start[0], token.string
    for node in ast.walk(tree):
        if text := _literal(node):
            yield getattr(node, "lineno", 0), text
        for name, value in _bindings(node):
            if value and (text := _literal(value)):
                yield value.lineno, {name: text}


def _literal(node: ast.AST | None) -> str:
    value = node.value if isinstance(node, ast.Constant) else None
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return value if isinstance(value, str) else ""


def _bindings(node: ast.AST) -> Iterable[tuple[str, ast.expr | None]]:
    """Each name that the node gives a value to, with that value."""
    match node:
        case ast.Assign(targets, value):
            return [(ast.unparse(target), value) for target in targets]
        case ast.AnnAssign(target, _, value):
            return [(ast.unparse(target), value)]
        case ast.keyword(str(name), value):
            return [(name, value)]
        case ast.Dict(keys, values):
            return zip(map(_literal, keys), values, strict=True)
        case ast.arguments():
            names = [each.arg for each in (*node.posonlyargs, *node.args)]
            names = names[len(names) - len(node.defaults) :] + [a.arg for a in node.kwonlyargs]
            return zip(names, [*node.defaults, *node.kw_defaults], strict=True)
    return ()


def _is_reviewed(name: str, value: object) -> bool:
    digest = hashlib.sha256(ascii(value).encode()).hexdigest()[:16]
    return any(name.endswith(f"kgguard/{file}") and digest in _REVIEWED[file] for file in _REVIEWED)


def main(paths: Sequence[str]) -> int:
    if not paths:
        print(__doc__, file=sys.stderr)
        return 2
    status = 0
    for path in map(Path, paths):
        try:
            found = list(findings(path))
        except (OSError, EOFError, tarfile.TarError, zipfile.BadZipFile):
            print(f"{path} is no readable wheel or sdist; build it again", file=sys.stderr)
            return 2
        print("\n".join(f"{path.name}: {each}" for each in found or ["clean"]))
        status |= bool(found)
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
