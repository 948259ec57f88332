"""The docs and the schemas say what the code does."""

import json
import re
import shlex

import generate
import jsonschema
import pytest
import reference
import yaml
from manual.blocks import name_of
from shared_data import ROOT

from kgguard._features.catalog import CATALOG_FILE, operations, remote_of

MANUAL = sorted(ROOT.glob("docs/**/*.md"))
PAGES = [*sorted(ROOT.glob("*.md")), *MANUAL, ROOT / "audit" / "SPEC.md"]
SETTINGS = (ROOT / "docs" / "reference" / "settings.md").read_text()
COMMANDS = reference.commands()


def schema(name):
    return json.loads((ROOT / "schemas" / f"{name}.json").read_text())


def settings(node, definitions, path=()):
    """Each key that a configuration may hold, with its schema. Sections are not keys."""
    for form in node.get("anyOf", [node]):
        form = definitions[form["$ref"].split("/")[-1]] if "$ref" in form else form
        if "properties" in form:
            for name, each in form["properties"].items():
                yield from settings(each, definitions, (*path, name))
        elif "$ref" in (each := form.get("additionalProperties") or {}):
            yield from settings(each, definitions, (*path, "GROUP"))
        elif form.get("type") != "null":
            yield ".".join(path), node
            if "$ref" in form.get("items", {}):
                yield from settings(form["items"], definitions, path)


def documented_settings():
    """Each key in the page's tables, with its default as written. A row may hold several."""
    for keys, defaults in re.findall(r"^\| (`[a-z][^|]*)\|([^|]*)\|", SETTINGS, re.M):
        yield from ((key, defaults) for key in re.findall("`(.*?)`", keys))


def test_the_generated_reference_is_up_to_date():
    for name, text in reference.pages().items():
        assert (reference.FOLDER / name).read_text() == text, "run python scripts/reference.py"


def test_each_command_has_a_method_but_for_servers_and_helpers():
    without = {name for name, each in COMMANDS.items() if not reference.method_of(name, each)}
    assert without == {"kg console", "kg demo", "kg serve", "kg service", "kg setup"}


def test_the_settings_page_has_each_key_once_with_its_default_and_no_other():
    whole = schema("configuration")
    keys, documented = dict(settings(whole, whole["$defs"])), list(documented_settings())
    assert sorted(key for key, _ in documented) == sorted(keys)
    for key, written in documented:
        default = keys[key].get("default")
        if default not in (None, "", []):
            assert default in map(yaml.safe_load, re.findall("`(.*?)`", written)), key


def test_the_settings_page_has_each_environment_variable():
    source = "".join(path.read_text() for path in (ROOT / "kgguard").rglob("*.py"))
    named = set(re.findall(r'env(?:iron)?\.get\("((?:KGGUARD|KG|SSH)_\w+)"', source))
    assert len(named) > 8
    assert {name for name in named if f"`{name}`" not in SETTINGS} == set()


@pytest.mark.parametrize("name", COMMANDS)
def test_each_commands_help_has_an_example_that_parses(name):
    command = COMMANDS[name]
    example = re.search(r"Example: (.*)", command.help, re.S)[1]
    assert example.startswith(name)
    command.make_context(name, shlex.split(example.removeprefix(name)))


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_each_relative_link_leads_to_a_file(page):
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_each_link_to_a_section_leads_to_a_heading(page):
    def sections(file):
        headings = re.findall(r"^#+ (.*)", file.read_text(), re.M)
        return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}

    links = re.findall(r"\]\((?!https?:)([^)#]*)#([^)]+)", page.read_text())
    assert [
        each for each in links if each[1] not in sections(page.parent / (each[0] or page))
    ] == []


def test_the_index_lists_every_page():
    index = ROOT / "docs" / "README.md"
    paths = [page.relative_to(index.parent) for page in MANUAL if page != index]
    assert [path for path in paths if f"({path})" not in index.read_text()] == []


def test_the_schemas_are_those_of_the_models():
    made = generate.schemas()
    stored = {path.name: path.read_text() for path in (ROOT / "schemas").glob("*.json")}
    assert stored == made, "run python scripts/generate.py"


def test_the_catalog_and_the_mcp_tools_are_those_of_the_declarations():
    assert CATALOG_FILE.read_text() == generate.catalog(), "run python scripts/generate.py"
    assert generate.TOOLS_FILE.read_text() == generate.mcp_tools(), "run python scripts/generate.py"
    assert all(remote_of(name) == each.remote for name, each in operations().items())


def test_real_files_fit_their_schemas(world):
    fact = world.land("Billing stores invoices in PostgreSQL 16.")
    snapshot = world.folder / "snapshot.jsonl"
    world.ada.export(output=snapshot)
    samples = {
        "receipt": [world.ada.receipt(fact)],
        "trust-root": [world.ada.trust_root()],
        "entry": world.entries(),
        "snapshot-record": [json.loads(line) for line in snapshot.read_text().splitlines()[1:]],
        "snapshot-proof": [json.loads(snapshot.with_suffix(".jsonl.proof").read_text())],
        "configuration": [yaml.safe_load(p.read_text()) for p in ROOT.glob("config/*.yaml")],
    }
    for name, values in samples.items():
        validator = jsonschema.Draft202012Validator(schema(name))
        assert values
        for value in values:
            validator.validate(value)
            assert not validator.is_valid({**value, "kind": 1, "unknown": 1})
