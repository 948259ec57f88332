import json
import re
import tempfile
from functools import reduce
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import SecretStr, ValidationError
from shared_data import ROOT, shared

from kgguard._limits import GROUP_PATTERN, GROUPS
from kgguard._settings.yaml_file import keys_of
from kgguard.config import Config, find_config, load_config, starter_config
from kgguard.errors import InvalidInput

SECRET = "AKIA" + "QZ7RT2LMX4PB6WVD"


def load(text, folder=None, **env):
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(folder or scratch, "kgguard.yaml")
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_config(path, env)


def refusal(text, **env):
    with pytest.raises(InvalidInput) as error:
        load(text, **env)
    return str(error.value).partition("kgguard.yaml, ")[2] or str(error.value)


def leaves(keys, prefix=""):
    for key, below in keys.items():
        if below and key not in ("tokens", "subjects", "auto_approve"):
            yield from leaves(below, f"{prefix}{key}.")
        elif prefix:
            yield prefix + key


def nested(key, value):
    return reduce(lambda inner, name: f"{{{name}: {inner}}}", reversed(key.split(".")), value)


KEYS = list(leaves(keys_of(Config)))


def test_the_file_is_found_in_the_documented_order(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    env = {"KGGUARD_CONFIG": "a", "GRAPHITI_LOCAL_CONFIG": "b", "KG_MCP_CONFIG": "c"}
    assert find_config(Path("flag"), env) == tmp_path / "flag"
    for name, file in list(env.items()):
        assert find_config(None, env) == tmp_path / file
        env[name] = ""
    assert find_config(None, env) == tmp_path / "kgguard.yaml"
    with pytest.raises(InvalidInput, match="run `kg init`"):
        load_config(None, env)


@pytest.mark.parametrize("path", ["/", "nul\0", "~no-such-user-here/f", "x" * 300])
def test_a_path_that_is_no_file_is_refused(path):
    with pytest.raises(InvalidInput):
        load_config(Path(path), {})


def test_every_graphiti_local_key_keeps_its_default_but_for_the_documented_ones(tmp_path):
    config = load("", tmp_path)
    changed = {f"{s}.{k}": "" for s in ("llm", "embedder") for k in ("model", "api_url")}
    changed["database.provider"] = "ladybug"
    rows = re.findall(r"^([\w.]+) = (.*)$", shared("compat/config-keys.txt").read_text(), re.M)
    assert len(rows) > 40
    for key, default in rows:
        value = reduce(getattr, key.split("."), config)
        expected = changed.get(key, json.loads(default))
        if isinstance(value, Path):
            expected = tmp_path / expected
        elif isinstance(value, SecretStr):
            expected = SecretStr(expected)
        elif isinstance(value, tuple):
            expected = tuple(expected)
        assert value == expected, key


@pytest.mark.parametrize(("profile", "quorum"), [("standard", 1), ("strict", 2)])
def test_the_examples_load_and_are_supported(profile, quorum):
    config = load_config(ROOT / f"config/{profile}.yaml", {})
    assert config.workspace.profile == profile
    assert config.workspace.quorum_for(config.graph.groups[-1]) == quorum
    assert config.unsupported() == []


def test_paths_start_at_the_file_and_the_graph_follows_the_workspace(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    (tmp_path / "cwd").mkdir()
    monkeypatch.chdir(tmp_path / "cwd")
    text = "graph: {workspace_dir: data}\npolicy: {dir: ~/rego}"
    config = load(text, tmp_path)
    assert config.path == tmp_path / "kgguard.yaml"
    assert config.policy.dir == tmp_path / "home/rego"
    assert config.database.ladybug.path == tmp_path / "data/graph.ladybug"
    moved = load(text, tmp_path, KG_WORKSPACE_DIR="other")
    assert moved.graph.workspace_dir == tmp_path / "cwd/other"
    assert moved.database.ladybug.directory == tmp_path / "cwd/other/groups"
    pinned = load("database: {ladybug: {path: g}}", tmp_path, KG_WORKSPACE_DIR="other")
    assert pinned.database.ladybug.path == tmp_path / "g"


def test_variables_expand_once_and_cannot_add_structure():
    config = load(
        "server:\n  port: ${PORT:1}\n  host: ${HOST:a:b}\nllm:\n  model: ${MODEL}${UNSET}",
        PORT="9",
        MODEL="${PORT}\ngraph: x",
    )
    assert (config.server.port, config.server.host) == (9, "a:b")
    assert config.llm.model == "${PORT}\ngraph: x"
    assert "variable that is not set" in refusal("graph:\n  workspace_dir: ${UNSET}")


def test_a_name_that_looks_like_another_type_stays_as_typed():
    config = load(
        "graph: {groups: [no, On, 007, 1.10, 1e3, null, 2026-01-31]}\n"
        "workspace: {quorum: {no: 2, 007: 3}, require_source: yes}"
    )
    assert config.graph.groups == ("no", "On", "007", "1.10", "1e3", "null", "2026-01-31")
    assert [config.workspace.quorum_for(group) for group in ("no", "007", "On")] == [2, 3, 1]
    assert config.workspace.require_source is True


@pytest.mark.parametrize("text", ["# only", "---\n", "graph:\nworkspace: {}\nllm: null\n---\n\x1a"])
def test_empty_sections_take_their_defaults(tmp_path, text):
    assert load(text, tmp_path) == load("", tmp_path)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
def test_a_file_saved_on_windows_loads(encoding):
    assert load("graph:\r\n  groups: [a]\r\n".encode(encoding)).graph.groups == ("a",)


def test_anchors_and_merges_work():
    config = load("llm: &m {model: a, api_key: k}\nembedder: {model: b, <<: *m}")
    assert (config.embedder.model, config.embedder.api_key.get_secret_value()) == ("b", "k")


def test_a_config_is_frozen_and_prints_no_credential():
    config = load(
        f"llm: {{api_key: {SECRET}, api_url: 'x://u:{SECRET}@h'}}\n"
        f"server: {{auth: {{tokens: [{{token: {SECRET}}}]}}}}"
    )
    assert SECRET not in repr(config)
    with pytest.raises(ValidationError):
        config.graph.groups = ("other",)


BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(28))
MISTAKES = {
    "graph:\n  gruops: [a]": "line 2: graph.gruops: unknown key; did you mean graph.groups?",
    "graph:\n  quorum: 2": "line 2: graph.quorum: unknown key; did you mean workspace.quorum?",
    "groups: [a]": "line 1: groups: unknown key; did you mean graph.groups?",
    "policy.dir: x": "did you mean policy.dir? Write dir indented under policy",
    "graph: {workspaceDir: x}": "did you mean graph.workspace_dir?",
    "policy: {zzz: 1}": "use one of engine, url, dir, timeout_seconds",
    "path: x": "line 1: path: unknown key",
    "server: {auth: {tokens: [{tokn: x}]}}": "did you mean server.auth.tokens.token?",
    "graph:\n  groups: [a]\n  groups: [b]": "line 3: graph.groups is already set on line 2",
    "graph:\n  groups:\n  - a\n  - b c": "line 4: graph.groups[1]: should be 1 to 64 of",
    "graph: {groups: []}": "from 1 to 256 groups",
    f"graph: {{groups: {list(range(GROUPS + 1))}}}": "from 1 to 256 groups",
    "graph: {groups: [a, a]}": "names a group twice",
    "graph: [a]": "line 1: graph: should be a mapping",
    'graph: {workspace_dir: "a\\0"}': "graph.workspace_dir: cannot be resolved",
    "workspace: {quorum: 0}": "workspace.quorum: should be a whole number from 1 to 16",
    "workspace: {quorum: {main: 17}}": "from 1 to 16",
    "workspace: {quorum: true}": "from 1 to 16",
    "workspace:\n  quorum:\n    mian: 2": "line 3: workspace.quorum.mian: this group is not in",
    "workspace: {reject_similarity: nan}": "should be a finite number",
    "workspace: {auto_approve: [{fact_type: belief, require: said}]}": "auto_approve[0].fact_type",
    "policy: {engine: opa}": "needs policy.url",
    "server: {auth: {token: short}}": "server.auth.token: should have at least 16 characters",
    "server: {auth: {groups: [other]}}": "server.auth.groups[0]: this group is not in",
    f"server: {{auth: {{token: {SECRET}, tokens: [token: {SECRET}]}}}}": "same token twice",
    "llm: {max_tokens: " + "9" * 5000 + "}": "line 1: llm.max_tokens",
    "graph:\n\tgroups: [a]": "line 2: not valid YAML at column 1; use spaces, not tabs",
    'llm: {model: "\\ud800"}': "line 1: not valid YAML",
    "llm: {}\n---\nllm: {}": "line 2: a second YAML document",
    "- a": "expected sections",
    "a: " + "[" * 100 + "]" * 100: "nested more than",
    "a: " + "[" * 100_000: "line 1: ",
    "graph:\n  groups: [a]\n  workspace_dir:\u00a0x\nllm:": "replace the no-break space",
    "graph:\n\u00a0\u00a0groups: [a]": "perhaps a no-break space",
    "```yaml\ngraph:\n```": "remove the Markdown fence",
    "a: &a [*a]": "an alias has no anchor",
    BOMB: "holds too much",
}


@pytest.mark.parametrize("text", MISTAKES, ids=range(len(MISTAKES)))
def test_a_mistake_is_named_with_its_place(text):
    assert MISTAKES[text] in refusal(text)


@pytest.mark.parametrize(
    "form",
    [
        "S",
        "S: 1",
        "llm: {S: 1, S: 2}",
        "llm: 'S",
        "llm: *S",
        "llm: !S x",
        "llm: S: x",
        "llm: S\x07",
        "llm: {[S]: x}",
        "%S\n",
        "server: {port: S}",
        "server:\n  transport: ${LEAK}",
        "workspace: {quorum: {S: 2}}",
        "graph: {groups: [S S]}",
        "graph: {workspace_dir: ~S/x}",
    ],
)
def test_no_refusal_echoes_a_secret(form):
    assert SECRET not in refusal(form.replace("S", SECRET), LEAK=SECRET)


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("database.provider", "neo4j"),
        ("ledger.provider", "postgresql, url: 'postgresql://kg@127.0.0.1:1/kg'"),
    ],
)
def test_a_setting_whose_extra_is_not_installed_is_reported(key, value, monkeypatch):
    assert load(nested(key, value)).unsupported() == []
    monkeypatch.setattr("kgguard.config._is_installed", lambda module: False)
    (sentence,) = load(nested(key, value)).unsupported()
    assert sentence.startswith(key)
    assert SECRET not in sentence


@given(
    st.lists(st.from_regex(GROUP_PATTERN, fullmatch=True), min_size=1, max_size=4, unique=True),
    st.sampled_from(["standard", "strict"]),
)
def test_the_starter_file_loads_as_it_was_asked_for(groups, profile):
    config = load(starter_config(groups, profile))
    assert (config.graph.groups, config.workspace.profile) == (tuple(groups), profile)


@pytest.mark.parametrize(("groups", "profile"), [(['a"]'], "strict"), ([], "strict"), (["a"], "x")])
def test_no_starter_file_is_made_that_would_not_load(groups, profile):
    with pytest.raises(InvalidInput):
        starter_config(groups, profile)


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(), inner, max_size=2),
    max_leaves=4,
)
PIECES = [*"[]{}:,-?&*!|>'\"%#~\t\n ", "graph:", "\n  ", "groups: ", "<<: ", "&a ", "*a", "${A}"]


@given(
    st.binary()
    | st.lists(st.sampled_from(PIECES)).map("".join)
    | st.builds(nested, st.sampled_from(KEYS), VALUES.map(json.dumps))
)
def test_any_file_gives_a_config_or_a_refusal(text):
    try:
        config = load(text)
    except InvalidInput as error:
        assert str(error).isprintable()
    else:
        assert config.graph.groups
        assert config.graph.workspace_dir.is_absolute()
