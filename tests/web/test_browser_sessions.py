"""Sessions that end, change or meet an outage, in a real browser."""

from contextlib import contextmanager
from unittest.mock import patch

from mergebot.github import Unavailable
from mergebot.github.users import Users
from mergebot.store import sessions
from tests.web.visitor import SHOP


def sign_in(page, login="acme-admin"):
    page.get_by_role("link", name="Sign in with GitHub").click()
    page.get_by_role("button", name=f"Continue as {login}").click()
    page.get_by_role("banner").get_by_text(login, exact=True).wait_for()


def pause(page, reason):
    page.get_by_label("Reason for pausing").fill(reason)
    page.get_by_role("button", name="Pause", exact=True).click()


@contextmanager
def outage(world):
    world.now += 30  # for which GitHub's last answers stand
    with patch.object(Users, "_get", side_effect=Unavailable("GitHub answered 502")):
        yield


def test_an_order_that_is_lost_says_so_and_error_pages_recover(tabs, world, address):
    world.sweep()
    page, queue = tabs.new_page(), f"{address}{SHOP}?base=main"
    page.goto(queue)
    sign_in(page)
    page.get_by_role("button", name="Live").click()
    sessions.end_all(world.bot.database)

    pause(page, "Database upgrade")

    told = " ".join(page.get_by_role("alert").inner_text().split())
    assert "pause the queue did not go through" in told
    assert "Database upgrade" in told
    sign_in(page)
    assert page.url == queue

    with outage(world):
        pause(page, "Database upgrade")
        page.get_by_text("did not go through").wait_for()
        other = tabs.new_page()
        other.goto(queue)
        other.get_by_role("heading", name="GitHub is not answering").wait_for()
        assert other.get_by_role("banner").inner_text().split()[-3:] == ["acme-admin", "Sign", "out"]
    other.get_by_label("Reason for pausing").wait_for()
    page.get_by_role("button", name="Send it again").click()
    page.wait_for_url(queue)
    world.settle()
    page.get_by_text("Paused by acme-admin").first.wait_for()

    page.goto(f"{address}/nothing")
    page.get_by_role("heading", name="Not found").wait_for()
    page.get_by_role("button", name="Sign out").click()
    page.get_by_role("link", name="Sign in with GitHub").wait_for()


def test_tabs_sign_in_side_by_side_and_follow_the_account(tabs, world, address):
    world.user("ada", "read")
    world.sweep()
    first, second = tabs.new_page(), tabs.new_page()
    wanted = {first: f"{address}{SHOP}/charts?days=7", second: f"{address}{SHOP}/flaky"}
    for page, its_address in wanted.items():
        page.goto(its_address)
        page.get_by_role("link", name="Sign in with GitHub").click()

    for page, its_address in wanted.items():
        page.get_by_role("button", name="Continue as acme-admin").click()
        page.wait_for_url(its_address)

    second.get_by_role("button", name="Sign out").click()
    first.get_by_role("link", name="Sign in with GitHub").wait_for()
    sign_in(second, "ada")
    first.get_by_role("banner").get_by_text("ada", exact=True).wait_for()
    assert first.url == wanted[first]
