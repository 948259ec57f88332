import pytest
from authenticator import Authenticator

from kgguard import Guard


@pytest.fixture
def console(world):
    """A console that ada started."""
    with Guard(principal="ada", env=world.env, via="console") as guard:
        yield guard


@pytest.fixture
def passkey(world):
    """The enrolled passkey of bo, who approves in `example`."""
    bo = world.enrol("bo", "reader", "proposer", "approver")
    return Authenticator().enrol(bo, world.ada, "Laptop")


@pytest.fixture
def bo(console, passkey):
    """bo, logged in to ada's console."""
    return passkey.login(console)


@pytest.fixture
def waiting(world):
    return world.ada.propose("example", "Billing stores invoices in PostgreSQL 16.")["proposed"]
