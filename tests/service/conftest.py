import pytest
from service.remote import Served


@pytest.fixture
def serve(world):
    started = []

    def start(**options):
        started.append(Served(world, **options))
        return started[-1]

    yield start
    for each in started:
        each.close()
