import pytest
from features.documents.library import Library


@pytest.fixture
def docs(world):
    return Library(world)


@pytest.fixture
def cron(world):
    """An operator who cannot approve, so that what they ingest waits."""
    world.enrol("cron", "operator", kind="agent")
    return "cron"
