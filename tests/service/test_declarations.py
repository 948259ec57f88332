"""Each operation's declaration is matched by a check on the client."""

from kgguard._client.consent import _RosterChange
from kgguard._features.catalog import operations, remote_of


def declaring(holds):
    return {name for name in operations() if holds(remote_of(name))}


def test_each_operation_that_changes_the_roster_has_its_own_check_on_the_client():
    """Without one a client refuses to sign, so the operation cannot be used through a service."""
    checked = {name.removeprefix("_of_") for name in dir(_RosterChange) if name.startswith("_of_")}
    assert checked == declaring(lambda remote: remote.signs == "administered")


def test_the_client_knows_whose_key_each_operation_makes():
    """`RemoteCall._make_key` would take any other for a rotation of the caller's own key."""
    known = {"principal_add", "key_recover", "key_rotate", "key_passphrase"}
    assert declaring(lambda remote: remote.makes_key) == known
