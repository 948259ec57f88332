"""Each operation's declaration is matched by a check on the client."""

from kgguard._client.consent import _RosterChange
from kgguard._features.catalog import operations, remote_of


def declaring(holds):
    return {name for name in operations() if holds(remote_of(name))}


def test_each_operation_that_changes_the_roster_has_its_own_check_on_the_client():
    """Without one a client refuses to sign, so the operation cannot be used through a service."""
    checked = {name.removeprefix("_of_") for name in dir(_RosterChange) if name.startswith("_of_")}
    assert checked == declaring(lambda remote: remote.signs == "administered")
