import pytest
from anchors.servers import Authority, LiteWitness, configure, serving


@pytest.fixture(scope="session")
def litewitness():
    with LiteWitness("witness.example/one") as witness:
        yield witness


@pytest.fixture
def witnessed(world, litewitness):
    """A world whose log the witness follows."""
    litewitness.follow(world)
    configure(world, witnesses=[litewitness.setting])
    return world


@pytest.fixture(scope="session")
def authority(tmp_path_factory):
    made = Authority(tmp_path_factory.mktemp("tsa"))
    with serving(made.answer) as url:
        made.setting = {"url": url, "certificate": str(made.root)}
        yield made
