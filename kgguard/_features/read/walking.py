"""Walking from entity to entity over the facts that the log accounts for, within bounds."""

from collections.abc import Collection, Iterable, Iterator, Mapping

from kgguard._features.read.serving import Held, Serving
from kgguard._graph import deadline
from kgguard._records import Fact

FACTS_PER_ENTITY = 2_000
FACTS_PER_WALK = 10_000

# For each entity reached, the entity before it and the fact between them.
_Trail = dict[str, tuple[str, Held] | None]


def ends_of(fact: Fact) -> set[str]:
    """The UUIDs of its entities: one, if the fact joins an entity to itself."""
    return {fact.source_node_uuid, fact.target_node_uuid}


def other_end(fact: Fact, entity: str) -> str:
    """The UUID of the fact's entity that is not this one, whichever way the fact points."""
    return fact.target_node_uuid if fact.source_node_uuid == entity else fact.source_node_uuid


class Walk:
    """`complete` turns false once a bound has kept some fact from being looked at."""

    def __init__(self, serving: Serving, group: str) -> None:
        self._serving = serving
        self._group = group
        self._links: dict[str, list[str]] = {}
        self._most_links = FACTS_PER_ENTITY
        self._left = FACTS_PER_WALK
        self.complete = True

    def _linked(self, entity: str) -> list[str]:
        if entity not in self._links:
            self._links[entity] = self._serving.call.records.linked(entity, self._most_links + 1)
        return self._links[entity]

    def facts_of(self, entity: str, among: Collection[str] | None = None) -> Iterator[Held]:
        """Ended ones too. The links table is a hint, so each fact must name the entity itself."""
        uuids = [uuid for uuid in self._linked(entity) if among is None or uuid in among]
        for number, uuid in enumerate(uuids):
            if number == FACTS_PER_ENTITY or not self._left:
                self.complete = False
                return
            self._left -= 1
            found = self._serving.linked(entity, uuid, self._group)
            if found and isinstance(found.record, Fact) and entity in ends_of(found.record):
                yield Held(found.record, found)

    def _cost(self, entities: Iterable[str]) -> int:
        """How many facts must be verified to take a step from each of these."""
        return sum(len(self._linked(entity)) for entity in entities)

    def _quiet_first(self, entities: list[str]) -> list[str]:
        """So that a hub cannot use up the walk before the others are seen."""
        return sorted(entities, key=lambda each: len(self._linked(each)))

    def _steps(self, entities: list[str]) -> Iterator[tuple[str, Held, str]]:
        for entity in self._quiet_first(entities):
            for held in self.facts_of(entity):
                if self._serving.clocks.holds(held.fact):
                    yield entity, held, other_end(held.fact, entity)

    def around(self, center: str, depth: int) -> Iterator[tuple[int, Held]]:
        """Each fact within `depth` hops, nearest first, with its hop."""
        reached, seen, frontier = {center}, set[str](), [center]
        for hop in range(1, depth + 1):
            steps, frontier = self._steps(frontier), []
            for _, held, other in steps:
                if held.fact.uuid not in seen:
                    seen.add(held.fact.uuid)
                    yield hop, held
                if other not in reached:
                    reached.add(other)
                    frontier.append(other)

    def path(self, start: str, end: str, most: int) -> list[Held] | None:
        """Grown from whichever end has fewer facts, so a hub in the middle is never opened."""
        trails: list[_Trail] = [{start: None}, {end: None}]
        frontiers = [[start], [end]]
        for _ in range(most):
            if not all(frontiers):
                return None
            side = min((0, 1), key=lambda s: self._cost(frontiers[s]))
            steps, frontiers[side] = self._steps(frontiers[side]), []
            for entity, held, other in steps:
                if other not in trails[side]:
                    trails[side][other] = (entity, held)
                    frontiers[side].append(other)
                    if other in trails[1 - side]:
                        return [*reversed(_back(trails[0], other)), *_back(trails[1], other)]
        self.complete &= not all(frontiers)
        return None

    def distances(self, center: str, targets: Mapping[str, set[str]], most: int) -> dict[str, int]:
        """Hops to the nearest entity of each target that is within `most`, over ended facts too.

        The centre's side or the targets' grows, whichever has fewer facts. The two meet where
        their lists of links share an ID, so for the last hop only that one fact is verified.
        """
        # Listing a hub's links is cheap, unlike verifying its facts.
        self._links, self._most_links = {}, FACTS_PER_WALK
        hops = {name: 0 for name, ends in targets.items() if center in ends}
        near, far = {center}, {name: ends for name, ends in targets.items() if name not in hops}
        for hop in range(1, most + 1):
            if not (near and far):
                break
            outer = set().union(*far.values())
            if hop > 1 and self._cost(near) <= self._cost(outer):
                near = set().union(*self._neighbours(near).values()) - near
            elif hop > 1:
                beyond = self._neighbours(outer)
                far = {n: set().union(*(beyond[e] for e in its)) - its for n, its in far.items()}
                outer = set().union(*far.values())
            shared = {uuid for entity in near for uuid in self._linked(entity)}
            met = {
                entity
                for entity in sorted(outer)
                if any(near & ends_of(held.fact) for held in self.facts_of(entity, shared))
            }
            hops |= {name: hop for name, its in far.items() if not met.isdisjoint(its)}
            far = {name: its for name, its in far.items() if name not in hops}
        return hops

    def _neighbours(self, entities: set[str]) -> dict[str, set[str]]:
        found = {}
        for entity in self._quiet_first(sorted(entities)):
            deadline.check("the walk from center_node_uuid")
            self._serving.call.records.look_up(self._linked(entity)[:FACTS_PER_ENTITY])
            found[entity] = {other_end(held.fact, entity) for held in self.facts_of(entity)}
        return found


def _back(trail: _Trail, entity: str) -> list[Held]:
    facts = []
    while step := trail[entity]:
        entity, held = step
        facts.append(held)
    return facts
