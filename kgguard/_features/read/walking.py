"""Walking from entity to entity over the facts that the log accounts for, within bounds."""

from collections.abc import Iterator

from kgguard._features.read.searching import Search, matching_entities
from kgguard._features.read.serving import Held, Serving
from kgguard._graph.derive import name_key
from kgguard._records import Entity, Fact
from kgguard.errors import InvalidInput, NotFound

FACTS_PER_ENTITY = 2_000
FACTS_PER_WALK = 10_000
_NAMES_TRIED = 200
_NAMES_LISTED = 5

# For each entity reached, the entity before it and the fact between them.
_Trail = dict[str, tuple[str, Held] | None]


def entities_called(serving: Serving, name: str, gone_too: bool = False) -> list[Entity]:
    """By UUID; else by name; else by name less case and articles; else by some of its words."""
    call = serving.call

    def usable(entity: Entity | None) -> bool:
        return entity is not None and (gone_too or not serving.is_gone(entity))

    entity = serving.get(Entity, name)
    if entity and usable(entity):
        return [entity]
    filed = (
        serving.get(Entity, uuid, [group])
        for group in call.groups
        for uuid in call.records.entities_named(group, name, _NAMES_TRIED)
    )
    exact = [e for e in filed if e and e.name.casefold() == name.casefold() and usable(e)]
    if exact:
        return exact
    key = name_key(name)
    near = matching_entities(serving, Search(name, _NAMES_TRIED, keyword=True), gone_too)
    found = [each for each in near if name_key(each.name) == key] or [
        each for each in near if set(key.split()) <= set(name_key(each.name).split())
    ]
    if found:
        return found
    owner = call.records.owner(name)
    if owner and "reader" not in call.scope.roles_in(owner[0]):
        call.subjects, call.reasons = (owner[0],), ("no_role",)
    when = " at that time" if serving.clocks.are_set else ""
    raise NotFound(
        f'nothing that you may read has the name or UUID "{name}"{when}; `kg nodes` finds '
        "entities, and `kg timeline` covers those whose facts have all ended"
    )


def the_one(found: list[Entity], name: str) -> Entity:
    """A refusal's entry lists no IDs, so it must not show the candidates' names."""
    if len(found) == 1:
        return found[0]
    listed = ", ".join(f"{each.uuid} in {each.group_id}" for each in found[:_NAMES_LISTED])
    raise InvalidInput(
        f'"{name}" fits {len(found)} entities ({listed}); give a UUID, a fuller name or --group. '
        "`kg nodes` shows their names",
        code="ambiguous",
    )


def other_end(fact: Fact, entity: str) -> str:
    return fact.target_node_uuid if fact.source_node_uuid == entity else fact.source_node_uuid


class Walk:
    """`complete` turns false once a bound has kept some fact from being looked at."""

    def __init__(self, serving: Serving, group: str) -> None:
        self._serving = serving
        self._group = group
        self._links: dict[str, list[str]] = {}
        self._left = FACTS_PER_WALK
        self.complete = True

    def _linked(self, entity: str) -> list[str]:
        if entity not in self._links:
            self._links[entity] = self._serving.call.records.linked(entity, FACTS_PER_ENTITY + 1)
        return self._links[entity]

    def facts_of(self, entity: str) -> Iterator[Held]:
        """Ended ones too. The links table is a hint, so each fact must name the entity itself."""
        for number, uuid in enumerate(self._linked(entity)):
            if number == FACTS_PER_ENTITY or not self._left:
                self.complete = False
                return
            self._left -= 1
            found = self._serving.linked(entity, uuid, self._group)
            held = Held(found.record, found) if found and isinstance(found.record, Fact) else None
            if held and entity in (held.fact.source_node_uuid, held.fact.target_node_uuid):
                yield held

    def _steps(self, entities: list[str]) -> Iterator[tuple[str, Held, str]]:
        # Quiet entities first, so that a hub cannot use up the walk before they are seen.
        for entity in sorted(entities, key=lambda each: len(self._linked(each))):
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
            side = min((0, 1), key=lambda s: sum(len(self._linked(e)) for e in frontiers[s]))
            steps, frontiers[side] = self._steps(frontiers[side]), []
            for entity, held, other in steps:
                if other not in trails[side]:
                    trails[side][other] = (entity, held)
                    frontiers[side].append(other)
                    if other in trails[1 - side]:
                        return [*reversed(_back(trails[0], other)), *_back(trails[1], other)]
        self.complete &= not all(frontiers)
        return None


def _back(trail: _Trail, entity: str) -> list[Held]:
    facts = []
    while step := trail[entity]:
        entity, held = step
        facts.append(held)
    return facts
