"""A folder of documents beside a real workspace, and what the workspace then serves."""

import json

from kgguard._features.documents.inputs import read_input


def facts_in(folder, text, name="a.md"):
    """What the file would state, with no workspace."""
    (folder / name).write_text(text)
    (document,) = read_input(folder / name).documents
    return [each.fact for each in document.reading.passages if each.states]


def counts(result):
    return tuple(result[key] for key in ("added", "changed", "removed", "unchanged"))


class Library:
    def __init__(self, world, folder="docs"):
        self.world, self.folder = world, world.folder / folder
        self.folder.mkdir(parents=True, exist_ok=True)

    def write(self, **files):
        """`a="text"` writes a.md, and None deletes it."""
        for name, text in files.items():
            path = self.folder / (name if "." in name else f"{name}.md")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.unlink() if text is None else path.write_text(text)
        return self

    def ingest(self, by="ada", within="", **options):
        return self.world.guard(by).ingest(self.folder / within, **{"apply": True, **options})

    def records(self, kind="entity_edge"):
        self.world.ada.export("example", output=(file := self.world.folder / "all.jsonl"))
        return [r for r in map(json.loads, file.read_text().splitlines()) if r["kind"] == kind]

    def current(self):
        """The current facts by their text, which no two share."""
        facts = [each for each in self.records() if not each["invalid_at"]]
        assert len({each["fact"] for each in facts}) == len(facts)
        return {each["fact"]: each for each in facts}

    def served(self, query):
        """All that the six tools give for a query."""
        call = self.world.local.call
        episodes = call("get_episodes", {"max_episodes": 100})
        uuids = [each["uuid"] for each in episodes["episodes"]]
        answers = [
            episodes,
            call("search_memory_facts", {"query": query}),
            call("search_nodes", {"query": query}),
            uuids and call("get_episode_entities", {"episode_uuids": uuids}),
        ]
        return json.dumps(answers, ensure_ascii=False)

    def is_sound(self):
        ada = self.world.ada
        return ada.audit_verify()["verdict"] == "valid" and ada.drift()["drift"] == []
