import pytest
from gate.samples import set_config
from oauth.issuer import Issuer


@pytest.fixture
def issuer(world):
    """An activated provider, with one subject who is the agent scout and one who is ada."""
    world.enrol("scout", "reader", kind="agent")
    with Issuer() as made:
        set_config(world, "server", oauth=made.settings())
        assert world.ada.policy_activate()["warnings"] == []
        yield made
