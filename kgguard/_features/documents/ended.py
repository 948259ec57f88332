"""What people have retired or erased, which no ingest brings back."""

from collections import defaultdict
from itertools import count

from kgguard._citation import innermost
from kgguard._document_part import DocumentName
from kgguard._features.documents.passages import Passage
from kgguard._features.shared.content_ids import ContentIds
from kgguard._features.shared.targets import retired_wordings, wording
from kgguard._kernel import Call
from kgguard._records import Fact


class Ended:
    """For one group, within one reading of the ledger."""

    def __init__(self, call: Call, group: str, ids: ContentIds) -> None:
        self._records, self._group, self._ids = call.records, group, ids
        self.retired = retired_wordings(call, group)
        self._erased = call.records.erased_words(group)
        self._any_erased = bool(call.queue.applied_erasures())
        self._by_quote: dict[tuple[DocumentName, str], list[Fact]] = defaultdict(list)
        for fact in self.retired.values():
            if (source := fact.source) and source.quote:
                name = (source.collection or "", source.document or "")
                self._by_quote[name, wording(source.quote)].append(fact)

    def was_erased(self, passage: Passage, valid_at: object = None) -> bool:
        """Whether its own words were, under whatever heading."""
        if not self._any_erased:
            return False
        # A record's fact has a UUID that is derived from its words, as every fact once had.
        texts = {passage.quote, passage.fact, innermost(passage.fact)}
        uuids = (self._ids.of("entity_edge", text, valid_at) for text in texts)
        return (
            self._ids.of_words(passage.quote) in self._erased
            or any(map(self._records.was_erased, uuids))
            or self._records.was_erased(self.uuid_for(passage.fact))
        )

    def retired_twin(self, text: str) -> Fact | None:
        """A retired fact with these words, or with all of them but the headings."""
        return self.retired.get(wording(text)) or self.retired.get(wording(innermost(text)))

    def retired_from(self, name: DocumentName, quote: str, stated: set[str]) -> Fact | None:
        """One that was retired from this sentence of the document, whose context has changed.

        `stated` is every fact of the document, which may repeat a sentence under two headings.
        """
        twins = self._by_quote.get((name, wording(quote)), ())
        return next((fact for fact in twins if fact.fact not in stated), None)

    def uuid_for(self, text: str) -> str:
        """The UUID that a document's fact has, or is to have.

        Two documents that state it share it. Once it has ended, the same words get another.
        """
        for generation in count():
            uuid = self._ids.of("entity_edge", "document", text, generation)
            held = self._records.owner(uuid) and self._records.get(uuid, [self._group])
            if not (held and isinstance(held.record, Fact) and held.record.ends_at):
                break
        return uuid
