"""What ended stays ended when a PostgreSQL ledger goes back to a backup."""

import pytest

KEPT, RETIRED = "Billing stores invoices in PostgreSQL.", "Billing prints invoices on Fridays."


@pytest.mark.parametrize("source", ["ledger", "record"])
def test_endings_erasures_and_revocations_are_made_again(shared_world, dba, settings, source):
    world = shared_world
    world.land(KEPT)
    retired, erased = world.land(RETIRED), world.land("Quillon Vexmarsh signs the invoices.")
    world.enrol("bo", "reader")
    world.ada.backup(backup := world.folder / "backup.db")
    world.apply(world.local.retire("example", edges=[retired], reason="No longer true."))
    world.apply(world.local.erase("example", edges=[erased], reason="Asked to."))
    world.ada.principal_revoke("bo")
    if source == "record":
        world.close()
        dba(f"DROP SCHEMA {settings['ledger']['schema_name']} CASCADE")
    done = world.ada.go_back(backup, reason="A bad import.", apply=True)
    assert (done["record"]["source"], done["revoked_again"]) == (source, ["bo"])
    assert world.facts("invoices") == [KEPT]
    assert world.ada.audit_verify()["verdict"] == "valid"
    assert not any(b"Vexmarsh" in bytes(body) for (body,) in world.sql("SELECT body FROM content"))
