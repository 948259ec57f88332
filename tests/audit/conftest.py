import pytest
from audit.sample import Sample


@pytest.fixture(scope="session")
def first_sample(tmp_path_factory):
    return Sample(tmp_path_factory.mktemp("proofs") / "world")


@pytest.fixture
def sample(first_sample):
    first_sample.reset()
    yield first_sample
    first_sample.close()
