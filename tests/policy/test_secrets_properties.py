"""Promises that hold for any text, and the shortcuts that must not break them."""

import importlib
import random
import re
import subprocess
import sys

import pytest
from cases.secret_cases import HIDINGS, fill
from detect_secrets.core.plugins.util import get_mapping_from_secret_type_to_class
from detect_secrets.plugins.base import RegexBasedDetector
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

from kgguard._policy.secrets import plugins, scan, scan_value
from kgguard._policy.secrets.labels import LABEL, may_hold_label

ANY_TEXT = st.text(st.characters(exclude_categories=()))
FRAGMENTS = st.sampled_from(
    [
        *("password", "key", " is ", "=", ":", '"', "://", "@", "%", "%ff", "%ud800", "\0", "\n"),
        *("\\u", "\\ud800", "\\U99999999", "&#", "&#x110000;", "&amp;", "eyJ", "e30.", "0x", "41 "),
        *("DE89", "4111", "٤١١١", "²", "İ", "ß", "\ud800", "\U000e0041", "QUJDREVG", "basic "),
    ]
)
ASCII = st.characters(min_codepoint=32, max_codepoint=126)
ENCODINGS = ["base64", "base64url", "base32", "hex", "percent", "entities", "escapes"]


def _detector(plugin):
    module, name = plugin.path.split(".")
    return getattr(importlib.import_module(f"detect_secrets.plugins.{module}"), name)()


def _in_new_process(program):
    command = [sys.executable, "-c", program]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()


@settings(max_examples=300)
@given(ANY_TEXT | st.lists(FRAGMENTS, max_size=40).map("".join))
def test_any_string_gives_sorted_codes_and_no_error(text):
    result = scan(text)
    assert list(result.secrets) == sorted(set(result.secrets))
    assert list(result.flags) == sorted(set(result.flags))
    assert set(scan_value({text: [text]}).secrets) >= set(result.secrets)


@given(ANY_TEXT, ANY_TEXT, st.integers())
def test_no_surrounding_text_hides_a_token(before, after, seed):
    token = fill("ghp_{A36}", random.Random(seed))
    assert "github_token" in scan(f"{before} {token} {after}").secrets


@given(st.lists(st.sampled_from(ENCODINGS), min_size=1, max_size=3), st.integers())
def test_any_three_encodings_are_seen_through(encodings, seed):
    text = fill("ghp_{A36}", random.Random(seed))
    for name in encodings:
        text = HIDINGS[name](text)
    assert "github_token" in scan(f"It holds {text} now.").secrets


@given(st.lists(st.characters(categories=("Cf", "Mn", "Me")), min_size=1), st.integers())
def test_no_invisible_or_combining_character_splits_a_token(fillers, seed):
    rng = random.Random(seed)
    text = "".join(char + rng.choice(fillers) for char in fill("npm_{A36}", rng))
    assert "npm_token" in scan(text).secrets


@given(st.uuids(), st.binary(min_size=20, max_size=32))
def test_identifiers_and_digests_are_never_refused(uuid, digest):
    assert scan(f"Request {uuid} built commit {digest.hex()}.").secrets == ()


def test_every_regex_plugin_but_the_one_for_addresses_is_used():
    classes = get_mapping_from_secret_type_to_class().values()
    offered = {cls.__name__ for cls in classes if issubclass(cls, RegexBasedDetector)}
    used = {plugin.path.split(".")[1] for plugin in plugins.PLUGINS}
    assert offered - used == {"IPPublicDetector"}


@pytest.mark.parametrize("plugin", plugins.PLUGINS, ids=lambda plugin: plugin.path)
@settings(max_examples=25, suppress_health_check=list(HealthCheck))
@given(data=st.data())
def test_prefilter_never_hides_a_plugin_hit(plugin, data):
    detector = _detector(plugin)
    if plugin.code == "jwt":
        match = fill("{JWT}", random.Random(data.draw(st.integers())))
    else:
        pattern = data.draw(st.sampled_from(list(detector.denylist)))
        match = data.draw(st.from_regex(pattern, fullmatch=True, alphabet=ASCII))
    text = "word " * data.draw(st.integers(0, 300)) + match + " word"
    assume(len(match) <= 256 and any(detector.analyze_string(text)))
    long_words = "\n".join(word for word in text.split() if len(word) >= 12)
    assert plugins.could_match(text, text.lower(), long_words)
    assert any(plugins.hits(plugin, text, text.lower()))


def test_prefilter_never_hides_a_label():
    pattern = LABEL.re
    parts = set(re.findall(r"[^\W_]+(?: de passe)?", pattern.pattern))
    spellings = parts | {a + joint + b for a in parts for b in parts for joint in ("", "_", " ")}
    labels = [spelling for spelling in spellings if pattern.fullmatch(spelling)]
    assert len(labels) > 100
    assert [label for label in labels if not may_hold_label(f"a {label} b".lower())] == []


@pytest.mark.parametrize(
    "unit", ["a", "4 ", "eyJ", "sk-", "//", "://a:", "curl ", "%25", "&#0", "\\", "41:", "\ufdfa"]
)
def test_flood_of_one_fragment_does_not_hide_what_follows(unit):
    text = unit * ((1 << 17) // len(unit)) + fill(" ghp_{A36}", random.Random(1))
    assert "github_token" in scan(text).secrets


def test_ordinary_text_loads_no_heavy_library():
    loaded = _in_new_process(
        "import sys\n"
        "from kgguard._policy.secrets import scan\n"
        "scan('The API key policy of 2026-03-01 is at https://wiki.example/ops/keys-and-tokens.')\n"
        "print(*sys.modules)"
    )
    assert "kgguard._policy.secrets" in loaded
    assert not {"detect_secrets", "requests", "stdnum"} & set(loaded)


def test_threads_that_load_the_plugins_together_all_get_their_answer():
    codes = _in_new_process(
        "from concurrent.futures import ThreadPoolExecutor\n"
        "from kgguard._policy.secrets import scan\n"
        "texts = ['0a' * 16 + '-us1', 'AC' + '0a' * 16] * 4\n"
        "for result in ThreadPoolExecutor(8).map(scan, texts): print(*result.secrets)"
    )
    assert codes == ["mailchimp_key", "twilio_key"] * 4
