"""The console shows what a revision that ends nothing is near, and asks before it is signed."""

from console.test_browser import enrol, open_queue
from playwright.sync_api import expect

OLD = "The billing service runs in Frankfurt."


def test_a_revision_that_ends_nothing_needs_its_box_ticked(world, serve, page):
    world.land(OLD)
    world.local.propose("example", "It is in Dublin.", operation="revise", supersedes="billing")
    enrol(page, serve())
    open_queue(page)
    page.get_by_role("button", name="Approve", exact=True).click()
    dialog = page.get_by_role("dialog")
    expect(dialog).to_contain_text(OLD)
    sign = page.get_by_role("button", name="Approve with passkey")
    sign.click()
    expect(dialog).to_contain_text("or cancel and reject the revision")
    dialog.get_by_role("checkbox").check()
    sign.click()
    page.get_by_role("heading", name="Nothing is waiting").wait_for()
    assert world.ada.drain(apply=True)["ingested"] == 1
