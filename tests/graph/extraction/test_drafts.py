import asyncio
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from kgguard._graph.extraction import TransientModelError
from kgguard._records import Entity, Episode, Fact, Mention
from kgguard.errors import InvalidInput


def only(kind, records):
    return [record for record in records if isinstance(record, kind)]


def ids(records):
    return {entity.name: entity.uuid for entity in only(Entity, records)}


def test_a_document_gives_records_that_name_only_each_other(extractor, document):
    body = "Billing uses Postgres since 2020-01-02 until 2021-03-04. Ada runs Billing. Zed sleeps."
    given = document(body, group="team.a")
    records = extractor.extract(given)
    (episode,), (uses, runs), names = only(Episode, records), only(Fact, records), ids(records)
    assert (episode.uuid, episode.content, episode.name) == (given.uuid, body, "note")
    assert (episode.source_description, episode.valid_at) == ("wiki", given.valid_at)
    assert episode.entity_edges == (uses.uuid, runs.uuid)
    assert set(names) == {"Billing", "Postgres", "Ada"}
    assert (runs.fact, runs.name, runs.episodes) == ("Ada runs Billing.", "RUNS", (given.uuid,))
    assert (runs.source_node_uuid, runs.target_node_uuid) == (names["Ada"], names["Billing"])
    assert uses.valid_at == datetime(2020, 1, 2, tzinfo=UTC)
    assert uses.invalid_at == datetime(2021, 3, 4, tzinfo=UTC)
    links = {(each.source_node_uuid, each.target_node_uuid) for each in only(Mention, records)}
    assert links == {(given.uuid, uuid) for uuid in names.values()}
    assert {record.group_id for record in records} == {"team.a"}


def test_a_document_with_no_fact_gives_only_its_episode(extractor, document):
    for body in ("nothing to see.", "Zed sleeps.", ""):
        assert [record.kind for record in extractor.extract(document(body))] == ["episodic_node"]


def test_entities_resolve_within_a_group_and_never_across_groups(extractor, document, model):
    first = extractor.extract(document("Billing uses Postgres."))
    model.requests.clear()
    other = extractor.extract(document("Billing needs Kafka.", group="finance"))
    assert not any("Postgres" in request.prompt for request in model.requests)
    second = extractor.extract(document("Ada runs Billing."))
    assert only(Entity, first)[0] == only(Entity, second)[1]
    assert ids(first)["Billing"] != ids(other)["Billing"]


def test_a_contradiction_is_reported_and_ends_no_fact(extractor, document):
    (old,) = only(Fact, extractor.extract(document("Billing uses Postgres since 2020-01-01.")))
    records = extractor.extract(document("Billing uses Redis since 2023-01-01."))
    (new,) = only(Fact, records)
    assert extractor.contradicted == [(new.uuid, old.uuid)]
    assert "Postgres" not in repr(records)
    (older,) = only(Fact, extractor.extract(document("Billing uses Oracle since 2010-01-01.")))
    assert older.ends_at is None
    assert set(extractor.contradicted) == {(older.uuid, old.uuid), (older.uuid, new.uuid)}
    extractor.extract(document("Ada runs Payroll."))
    assert extractor.contradicted == []


def test_a_repeated_fact_does_not_depend_on_the_earlier_one_being_approved(extractor, document):
    (old,) = only(Fact, extractor.extract(document()))
    again = document()
    (new,) = only(Fact, extractor.extract(again))
    assert new.uuid != old.uuid
    assert (new.fact, new.episodes) == (old.fact, (again.uuid,))
    assert extractor.repeated == [(new.uuid, old.uuid)]


def test_a_document_read_twice_does_not_repeat_itself(extractor, document):
    given = document()
    extractor.extract(given)
    assert len(only(Fact, extractor.extract(given))) == 1
    assert extractor.repeated == []


def test_facts_are_drafted_with_no_other_document_in_the_prompt(extractor, document, model):
    extractor.extract(document("Billing hides a wombat in Postgres."))
    model.requests.clear()
    extractor.extract(document("Ada runs Billing."))
    drafting = [r.prompt for r in model.requests if r.task.startswith("Extracted")]
    assert len(drafting) == 2
    assert not any("wombat" in prompt for prompt in drafting)


@pytest.mark.parametrize("task", ["ExtractedEdges", "EdgeTimestamps", "EdgeDuplicate"])
def test_a_failed_attempt_leaves_nothing_in_the_staging_graph(extractor, document, model, task):
    first = extractor.extract(document("Billing uses Postgres."))
    model.fail("server_error", task=task)
    with pytest.raises(TransientModelError):
        extractor.extract(document("Billing uses Wombat."))
    model.requests.clear()
    last = extractor.extract(document("Billing uses Redis."))
    assert not any("Wombat" in request.prompt for request in model.requests)
    assert extractor.contradicted == [(only(Fact, last)[0].uuid, only(Fact, first)[0].uuid)]


def test_a_model_that_invents_ends_and_indexes_still_gives_whole_records(
    extractor, document, model
):
    extractor.extract(document())
    edge = {"source_entity_name": "Billing", "relation_type": "X", "episode_indices": [7]}
    fact = "Billing ') DETACH DELETE $n; 東京"
    model.answers["ExtractedEdges"] = {
        "edges": [{**edge, "target_entity_name": "Nowhere", "fact": fact, "valid_at": "soon"}]
    }
    model.answers["EdgeDuplicate"] = {"duplicate_facts": [9], "contradicted_facts": [-1, 99]}
    records = extractor.extract(document())
    assert [each.fact for each in only(Fact, records)] == [fact]
    assert set(ids(records)) == {"Billing", "Nowhere"}
    assert extractor.contradicted == extractor.repeated == []


def test_extraction_works_inside_an_event_loop_and_from_threads(extractor, document):
    async def inside():
        return extractor.extract(document())

    with ThreadPoolExecutor(2) as pool:
        results = [asyncio.run(inside()), *pool.map(extractor.extract, [document(), document()])]
    assert len({ids(records)["Billing"] for records in results}) == 1


def test_text_that_cannot_be_stored_is_refused_before_a_model_is_paid(extractor, document, model):
    with pytest.raises(InvalidInput, match="lone surrogate"):
        extractor.extract(document("Ada \ud800 runs Billing."))
    assert model.requests == []
