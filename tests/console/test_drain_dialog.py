"""The drain dialog applies what it showed, and says when an erasure is not complete."""

from kernel.samples import FACT
from playwright.sync_api import expect


def test_a_drain_that_names_nothing_is_refused(world, serve):
    world.ada.approve(world.local.propose("example", FACT)["proposed"])
    client = serve().launcher()
    for body in ({}, {"ids": None}):
        assert client.post("/api/drain", json=body).json()["code"] == "malformed"
    assert client.post("/api/drain", json={"ids": []}).json()["ingested"] == 0


def test_an_erasure_approved_after_the_plan_was_shown_waits_for_its_own(world, serve, page):
    fact, backup = world.land(FACT), world.workspace / "backup.db"
    world.ada.backup(backup)
    world.ada.approve(world.local.propose("example", "Mail is slow.")["proposed"])
    page.goto(serve().url)
    dialog = page.get_by_role("dialog")

    def open_dialog():
        page.get_by_role("button", name="Apply approved").click()

    open_dialog()
    expect(dialog).to_contain_text("Mail is slow.")
    world.ada.approve(world.local.erase("example", edges=[fact], reason="Request 7.")["proposed"])
    page.get_by_role("button", name="Apply 1 proposal").click()
    expect(dialog).to_contain_text("1 proposal applied.")
    assert FACT in world.facts("invoices")

    page.reload()
    open_dialog()
    expect(dialog).to_contain_text("This erases text for good.")
    page.get_by_role("button", name="Apply 1 proposal").click()
    expect(dialog).to_contain_text("an erasure is not complete")
    page.reload()
    open_dialog()
    expect(dialog).to_contain_text(str(backup))
    backup.unlink()
    page.reload()
    open_dialog()
    expect(dialog).to_contain_text("Nothing is approved")
    expect(dialog).not_to_contain_text("not complete")
