import pytest
from auth.oauth.issuer import Issuer
from kernel.samples import set_config


@pytest.fixture
def issuer(world):
    """An activated provider, with one subject who is the agent scout and one who is ada."""
    world.enrol("scout", "reader", kind="agent")
    with Issuer() as made:
        set_config(world, "server", oauth=made.settings())
        assert world.ada.policy_activate()["warnings"] == []
        yield made
