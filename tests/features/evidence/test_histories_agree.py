"""In random histories, exposure and both clocks agree with a model that knows no ledger."""

import json
import os
import random
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

import pytest
from snapshot_files import restore, story, uid

from kgguard._store.append import Sources
from kgguard._workspace.workspace import Workspace
from kgguard.errors import NotFound

START = datetime(2026, 1, 1, tzinfo=UTC)
HOUR, DAY, TICK = timedelta(hours=1), timedelta(days=1), timedelta(microseconds=1)
READS = {"local": ("example", "finance"), "ada": ("example", "finance"), "scout": ("example",)}
ALL = {"limit": 1000, "max_chars": 1_000_000}


@dataclass
class Known:
    text: str
    group: str
    begins: datetime
    # When the ledger learned each relation name. A second is a re-import.
    names: dict
    own_end: datetime | None = None
    end: datetime | None = None
    end_learned: datetime | None = None
    successor: str | None = None
    key: int | None = None
    erased: bool = False
    readers: list = field(default_factory=list)

    def seen_at(self, known_at):
        """Its name, end and successor as the ledger had them, or None."""
        names = [name for learned, name in self.names.items() if learned <= known_at]
        if self.erased or not names:
            return None
        if self.end and self.end_learned <= known_at:
            return names[-1], min(self.end, self.own_end or self.end), self.successor
        return names[-1], self.own_end, None


class Play:
    def __init__(self, seed):
        self.chance, self.now, self.facts, self.count = random.Random(seed), START, {}, 0
        self.world = None

    def words(self):
        self.count += 1
        return f"Billing uses engine{self.count}x."

    def earlier(self):
        return self.chance.choice([None, self.now - self.chance.randint(1, 400) * HOUR])

    def open_facts(self):
        return [
            (uuid, f)
            for uuid, f in self.facts.items()
            if not (f.erased or f.end or (f.own_end and f.own_end <= self.now + HOUR))
        ]

    def land(self, proposed):
        self.now += HOUR
        self.world.apply(proposed)

    def propose(self, old=None):
        group = old[1].group if old else self.chance.choice(READS["ada"])
        text, valid_at, proposed_at = self.words(), self.earlier(), self.now
        revising = {"operation": "revise", "supersedes": old[0]} if old else {}
        made = self.world.local.propose(
            group, text, valid_at=valid_at, subject="Billing", predicate="uses", **revising
        )
        self.land(made)
        [uuid] = made["fact_uuids"]
        self.facts[uuid] = Known(text, group, valid_at or proposed_at, {self.now: "USES"})
        if old:
            self.ended(old[1], valid_at, uuid)

    def ended(self, fact, at, successor=None):
        fact.end, fact.end_learned, fact.successor = at or self.now, self.now, successor

    def revise(self):
        if facts := self.open_facts():
            self.propose(self.chance.choice(facts))

    def retire(self):
        if facts := self.open_facts():
            (uuid, fact), at = self.chance.choice(facts), self.earlier()
            made = self.world.local.retire(fact.group, edges=[uuid], reason="gone", valid_at=at)
            self.served("ada", lambda guard: guard.review(made["proposed"]))
            self.land(made)
            self.ended(fact, at)

    def restore(self, fact, name):
        times = {"valid_at": fact.begins, "invalid_at": fact.own_end}
        fields = {key: moment and moment.isoformat() for key, moment in times.items()}
        ends = ("Imports", f"Engine {fact.key}")
        assert restore(self.world, story(fact.key, fact.text, *ends, name=name, **fields))[
            "applied"
        ]
        fact.names[self.now] = name

    def bring_in(self):
        begins = self.earlier() or self.now
        end = self.chance.choice([None, begins + self.chance.randint(1, 500) * HOUR])
        fact = Known(self.words(), "example", begins, {}, end, key=self.count)
        self.facts[uid(fact.key)] = fact
        self.restore(fact, "FIRST")

    def bring_in_again(self):
        if facts := [fact for _, fact in self.open_facts() if fact.key]:
            fact = self.chance.choice(facts)
            self.restore(fact, f"AGAIN_{len(fact.names)}")

    def erase(self):
        if facts := [each for each in self.facts.items() if not each[1].erased]:
            uuid, fact = self.chance.choice(facts)
            self.land(self.world.local.erase(fact.group, edges=[uuid], reason="asked for"))
            fact.erased = True

    def served(self, principal, read):
        """Whoever gets a fact's words has read it, whatever the entry may say."""
        try:
            shown = json.dumps(read(self.world.guard(principal)))
        except NotFound:
            return
        for fact in self.facts.values():
            if fact.text in shown:
                assert fact.group in READS[principal] and not fact.erased
                fact.readers.append((principal, self.now))

    def read(self):
        pick = self.chance.choice
        uuid = pick([*self.facts, uid("none")])
        when = {pick(["as_of", "known_at"]): self.earlier()}
        some = {"max_chars": pick([1200, 2500, None])}
        episodes = [uid(f"{fact.key} episode") for fact in self.facts.values()]
        routes = [
            lambda g: g.ask("billing", history=pick([True, False]), **when, **some),
            lambda g: g.call("search_memory_facts", {"query": "billing", **when, **some}),
            lambda g: g.call("get_entity_edge", {"uuid": uuid}),
            lambda g: g.call("get_episodes", some),
            lambda g: g.call("get_episode_entities", {"episode_uuids": episodes, **some}),
            lambda g: g.episodes(limit=3),
            lambda g: g.edge(uuid),
            lambda g: g.who(uuid),
            lambda g: g.receipt(uuid),
            lambda g: g.timeline(uuid, **some),
            lambda g: g.timeline("Billing", "example", **some),
            lambda g: g.trace(
                "Billing", f"engine{pick(range(self.count + 1))}x", "example", **when
            ),
            lambda g: g.subgraph("Billing", "example", **when, **some),
            lambda g: g.brief(**when, **some),
        ]
        for _ in range(5):
            self.now += TICK
            self.served(pick(list(READS)), pick(routes))

    def export(self):
        path, group = self.world.folder / f"{self.now:%j}.jsonl", self.chance.choice(READS["ada"])
        self.served("ada", lambda guard: [guard.export(group, output=path), path.read_text()])

    def expected(self, as_of, known_at, history):
        shown = {}
        for uuid, fact in self.facts.items():
            seen = fact.seen_at(known_at or self.now)
            if seen and (as_of is None or fact.begins <= as_of):
                moment = as_of or min(known_at or self.now, self.now)
                if history or seen[1] is None or seen[1] > moment:
                    shown[uuid] = seen
        return shown

    def moments(self):
        """Each time at which anything changes, and the instant before it."""
        times = [
            moment
            for fact in self.facts.values()
            for moment in (fact.begins, fact.own_end, fact.end, fact.end_learned, *fact.names)
            if moment
        ]
        return [*times, *(moment - TICK for moment in times), self.now + 99 * DAY]


def as_shown(facts):
    return {
        each["uuid"]: (
            each["name"],
            each["invalid_at"] and datetime.fromisoformat(each["invalid_at"]),
            each.get("superseded_by"),
        )
        for each in facts
    }


@pytest.fixture(params=range(4))
def play(request, make_world, monkeypatch):
    play = Play(request.param)
    monkeypatch.setattr(
        Workspace.__init__, "__defaults__", (Sources(lambda: play.now, os.urandom),)
    )
    play.world = make_world()
    play.world.enrol("scout", "reader")
    steps = [play.propose, play.revise, play.bring_in, play.bring_in_again] * 3
    steps += [play.retire, play.erase, play.export] * 2 + [play.read] * 14
    play.chance.shuffle(steps)
    for step in [play.propose, play.bring_in, *steps]:
        play.now += DAY
        step()
    return play


def test_exposure_and_both_clocks_agree_with_the_model(play):
    ada, pick = play.world.ada, play.chance.choice
    assert sum(len(fact.readers) for fact in play.facts.values()) > 20
    for uuid, fact in play.facts.items():
        reads = ada.exposure(uuid)["reads"]
        found = [(each["principal"], datetime.fromisoformat(each["time"])) for each in reads]
        assert found == fact.readers, reads
    for _ in range(60):
        clocks = {name: pick([None, *[pick(play.moments())] * 2]) for name in ("as_of", "known_at")}
        history = pick([True, False])
        found = ada.ask("billing", keyword=True, history=history, **clocks, **ALL)["facts"]
        assert as_shown(found) == play.expected(**clocks, history=history), clocks
        current = play.expected(**clocks, history=False)
        asked = {"query": "billing", "max_facts": 99, "max_chars": 99_999, **clocks}
        assert as_shown(ada.call("search_memory_facts", asked)["facts"]) == current
        brief = ada.brief(**clocks, **ALL)
        assert as_shown(brief["facts"]) == current
        assert sum(each["current"] for each in brief["groups"]) == len(current)
    assert ada.audit_verify()["verdict"] == "valid"
