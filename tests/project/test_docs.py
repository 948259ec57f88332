"""The docs and the schemas say what the code does."""

import json
import re
import shlex

import generate
import jsonschema
import pytest
import yaml
from shared_data import ROOT

from kgguard import Guard
from kgguard._features.catalog import CATALOG_FILE, operations, remote_of
from kgguard.cli._app import build

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("audit/*.md")])
REFERENCE = (ROOT / "docs" / "commands.md").read_text()


def commands(command=None, path="kg"):
    command = command or build()
    if not hasattr(command, "commands"):
        return {path: command}
    found = (commands(each, f"{path} {name}") for name, each in command.commands.items())
    return {name: each for some in found for name, each in some.items()}


def schema(name):
    return json.loads((ROOT / "schemas" / f"{name}.json").read_text())


def test_the_reference_has_a_row_for_each_command_and_for_no_other():
    assert set(re.findall(r"^\| `(kg [a-z -]+)` \|", REFERENCE, re.M)) == set(commands())


def test_each_method_that_the_reference_names_exists():
    cells = re.findall(r"^\| `kg .*\|([^|]*)\|$", REFERENCE, re.M)
    methods = {name for cell in cells for name in re.findall(r"`(\w+)`", cell)}
    assert len(methods) > 30
    assert [name for name in methods if not callable(getattr(Guard, name, None))] == []


@pytest.mark.parametrize("name", commands())
def test_each_commands_help_has_an_example_that_parses(name):
    command = commands()[name]
    example = re.search(r"Example: (.*)", command.help, re.S)[1]
    assert example.startswith(name)
    command.make_context(name, shlex.split(example.removeprefix(name)))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_relative_link_leads_to_a_file(page):
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_link_to_a_section_leads_to_a_heading(page):
    def sections(file):
        headings = re.findall(r"^#+ (.*)", file.read_text(), re.M)
        return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}

    links = re.findall(r"\]\((?!https?:)([^)#]*)#([^)]+)", page.read_text())
    assert [
        each for each in links if each[1] not in sections(page.parent / (each[0] or page))
    ] == []


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [p.name for p in ROOT.glob("docs/*.md") if f"(docs/{p.name})" not in readme] == []


def test_the_schemas_are_those_of_the_models():
    made = generate.schemas()
    stored = {path.name: path.read_text() for path in (ROOT / "schemas").glob("*.json")}
    assert stored == made, "run python scripts/generate.py"


def test_the_catalog_is_that_of_the_declarations():
    assert CATALOG_FILE.read_text() == generate.catalog(), "run python scripts/generate.py"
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
