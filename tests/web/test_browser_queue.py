"""The queue's pages in a real browser, as an author, a release manager and whoever is on call use them."""

import shlex
from contextlib import contextmanager
from datetime import UTC, datetime

import pytest
from sqlmodel import Session, select

from mergebot.store.tables import EffectRow, EffectState, QueueRow
from tests.scenarios.test_batches import crowd
from tests.web.test_pages import TWO_JOBS, two_packages
from tests.web.visitor import SHOP, Visitor
from tests.world.crowds import label_at_once, open_many
from tests.world.world import CONFIG

pytestmark = pytest.mark.timeout(400)

PHONE, DESKTOP = {"width": 375, "height": 667}, {"width": 1280, "height": 800}


class Tab:
    def __init__(self, world, page):
        self.world, self.page = world, page

    def open(self, path=SHOP):
        self.page.goto(path)
        return self

    def text(self, selector="main"):
        return " ".join(" ".join(self.page.locator(selector).all_inner_texts()).split())

    def follow(self, name):
        with self.page.expect_navigation():
            self.page.get_by_role("link", name=name).first.click()
        return self

    def press(self, name, **fields):
        """Then the bot does its work, and the same spot of the new page is clicked, as an impatient hand would."""
        button = self.page.get_by_role("button", name=name, exact=True)
        for field, value in fields.items():
            button.locator("xpath=..").locator(f"[name={field}]").fill(value)
        box = button.bounding_box()
        with self.page.expect_navigation():
            button.click()
        self.world.settle()
        self.page.reload()
        spot = [box["x"] + box["width"] / 2, box["y"] + box["height"] / 2]
        assert not self.page.evaluate("spot => !!document.elementFromPoint(...spot).closest('button:enabled')", spot)
        return self

    def link(self, name):
        return self.page.get_by_role("link", name=name).first.get_attribute("href")

    def is_on_the_first_screen(self, text):
        box = self.page.get_by_text(text).first.bounding_box()
        fits = self.page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        return fits and box["y"] + box["height"] <= self.page.viewport_size["height"]


@pytest.fixture
def tab_of(world, browser, address):
    """A tab runs no script, so its page stays as it was loaded."""

    @contextmanager
    def tab_of(login="acme-admin", size=DESKTOP):
        cookies = Visitor(world).sign_in(login).http.cookies
        with browser.new_context(base_url=address, viewport=size, java_script_enabled=False) as context:
            context.add_cookies([{"name": name, "value": value, "url": address} for name, value in cookies.items()])
            yield Tab(world, context.new_page())

    return tab_of


def test_on_a_phone_the_first_screen_says_what_holds_up_sixty_changes(world, tab_of):
    world.configure(f"runners: 2\nbatches: {{size: 1}}\n{TWO_JOBS}")
    world.ci.reads = {"cart": ["cart/"], "web": ["web/"]}
    for number, package in enumerate(world.ci.reads):
        early = world.open_pull_request(f"Early <b>{number}</b>", {f"{package}/early": "x"})
        early.label()
        world.wait(minutes=4)
        world.ci.succeed([early])
        world.wait(hours=1 - number)
    pulls = open_many(world, 60, folders=[["cart"], ["web"]] * 30)
    label_at_once(world, pulls)
    world.wait(minutes=1)
    hung = world.ci.build_of(pulls[:1])
    for commit in world.ci.builds():
        world.ci.post(commit, world.ci.plan(commit)[0], "pending")

    with tab_of(size=PHONE) as tab:
        assert tab.open().is_on_the_first_screen("First in line is #3")
        world.wait(minutes=20)

        assert tab.open().is_on_the_first_screen("for cart, against a usual 4 min. That holds up #3, #5, #7 and")
        assert tab.link("See the build").endswith(f"/commit/{hung}")
        assert (tab.text("#row-3 .badge"), tab.text("#row-5 .badge")) == ("Overdue", "Behind #3")
        assert not any(words in tab.text() for words in ("under 1 min", "~"))
        assert "should land" not in world.command("status").output
        assert tab.is_on_the_first_screen("1 landed in the last hour")
        assert tab.follow("1 landed in the last hour").is_on_the_first_screen("Early <b>1</b>")
        assert "Early <b>0</b>" not in tab.text()
        assert "The build of #3 is overdue." in tab.open(f"{SHOP}/pull/5").text("#notices")
        assert "Overdue" in tab.open("/").text("#active .badge")

        for _ in range(4):
            for commit in world.ci.builds():
                for job in world.ci.unfinished(commit):
                    world.ci.post(commit, job, "failure")
            world.settle()

        assert tab.open().is_on_the_first_screen("The base fails cart, web.")
        assert "60 changes in 2 lanes" in tab.text()
        runs = [f"https://ci.example/{one[:8]}" for one in world.ci.started() if world.ci.is_of_the_base(one)]
        assert "Base fails" in tab.open("/").text("#active .badge")
        assert tab.link("See the run") in runs


def test_a_day_of_orders_is_told_truly_and_kept_in_the_history(world, tab_of):
    batch = crowd(world)
    build = world.ci.build_of(batch)
    world.ci.succeed(batch)
    fault = world.open_pull_request("Drop <i>tax</i>", by=world.user("finn"))
    fault.label()

    with tab_of(world.user("ada")) as ada, tab_of(size=PHONE) as admin:
        tells_of_a_batch_member(ada, batch[0], build)
        keeps_a_newer_pause(ada, admin)
        dequeues_and_retries(ada, admin, fault)
        finds_it_in_the_history(ada)
        settles_an_uncertain_write(ada, fault)
        remembers_the_base(ada)
        names_what_stops_an_empty_queue(ada)


def tells_of_a_batch_member(tab, member, build):
    tab.open(f"{SHOP}/pull/{member.number}")
    own = member.read()["merge_commit_sha"]
    assert own != tab.world.tip()
    assert f"Landed as {own}" in tab.text("#certificate")
    assert f"{build[:10]} #2 + #3 + #4 Proved it" in tab.text("#builds")
    routine = {"intended", "sent", "done"}
    assert routine.isdisjoint(tab.text("#transcript b").split())
    assert routine < set(tab.follow("Show routine writes").text("#transcript b").split())


def keeps_a_newer_pause(ada, admin):
    admin.open()
    ada.open().press("Pause", reason="Deploying")
    admin.press("Pause", reason="From an old page")
    assert "Paused by ada. Deploying" in admin.text("#notices")

    admin.open().press("Resume").press("Pause", reason="An *outage*")
    ada.page.get_by_role("button", name="Resume").click()
    assert "Paused by acme-admin." in ada.open().text("#notices")  # even before the order is read
    ada.world.settle()
    assert all(words in ada.open().text("#notices") for words in ("Paused by acme-admin.", "was refused"))

    ada.world.command("resume", "acme/shop")
    ada.world.settle()
    assert not any(words in ada.open().text("#notices") for words in ("Paused", "was refused"))


def dequeues_and_retries(ada, admin, pull):
    page = f"{SHOP}/pull/{pull.number}"
    admin.open(page)
    ada.open(page).press("Dequeue", reason="Wait for <legal>")
    assert "ada took it out: Wait for <legal>" in ada.text("#state")
    ada.press("Retry")

    admin.page.get_by_role("button", name="Dequeue").click()
    admin.world.settle()
    assert (pull.status, "was refused" in admin.open(page).text("#notices")) == ("Queued", True)

    admin.world.ci.fail([pull])
    assert admin.open(page).text("#notices") == ""


def finds_it_in_the_history(tab):
    def outcomes(**filters):
        tab.open(f"{SHOP}/history").page.get_by_text("Filter by").click()
        for label, value in filters.items():
            field = tab.page.locator(f"#filters [name={label.lower()}]")
            field.select_option(value) if label == "Outcome" else field.fill(value)
        with tab.page.expect_navigation():
            tab.page.get_by_role("button", name="Show").click()
        return tab.text("#events .badge").split()

    pauses, minute = ["Resumed", "Paused"] * 2, f"{datetime.fromtimestamp(tab.world.now + 60, UTC):%Y-%m-%dT%H:%M}"
    assert outcomes() == ["Ejected", "Withdrawn", *pauses, *["Landed"] * 4]
    assert "acme-admin An *outage*" in tab.text("#events")
    assert outcomes(Author="Finn") == ["Ejected", "Withdrawn"]
    assert outcomes(Outcome="pauses", To=minute) == pauses
    assert outcomes(From=minute) == []


def settles_an_uncertain_write(tab, pull):
    with Session(tab.world.bot.database) as session:
        intent = {"key": "a key's", "number": pull.number, "text": "It was <b>ejected</b>."}
        doubt = {"state": EffectState.UNKNOWN, "sends": 1, "sent_at": tab.world.now, "watch_until": 9e9}
        queue = session.exec(select(QueueRow.id)).one()
        session.add(EffectRow(key="a key's", queue=queue, number=pull.number, kind="Comment", intent=intent, **doubt))
        session.commit()
    assert "A comment of the bot's that begins It was <b>ejected</b>." in tab.open(f"{SHOP}/uncertain").text()
    assert tab.link("Look on GitHub").endswith(f"/acme/shop/pull/{pull.number}")
    done, not_done = map(shlex.split, tab.page.locator(".command").all_inner_texts())
    assert done == ["mergebot", "resolve", "a key's", "--done", "--result", "ID"]
    assert tab.world.command(*not_done[1:]).exit_code == 0
    assert "Nothing is in doubt." in tab.open(f"{SHOP}/uncertain").text()


def remembers_the_base(tab):
    tab.world.push_commit("release/1", tab.world.tip(), {"version": "1"}, "Branch off")
    pull = tab.world.open_pull_request("Backport", base="release/1")
    pull.label()
    tab.open(f"{SHOP}/pull/{pull.number}")
    for name in ("History", "Charts", "7 days", "Queue"):
        tab.follow(name)
    assert tab.text("h1") == "Queue for release/1"


def names_what_stops_an_empty_queue(tab):
    world = tab.world
    start, end = (f"{datetime.fromtimestamp(world.now + hours * 3600, UTC):%Y-%m-%d %H:%M}" for hours in (1, 3))
    world.configure(f"jobs: {{unit: {{}}}}\nfreeze: [{{start: '{start}', end: '{end}', reason: The sale}}]")
    assert "Frozen" not in tab.open("/").text()
    world.wait(hours=1)
    assert all(words in tab.open("/").text("#active") for words in ("main Frozen", "The sale"))

    world.push({CONFIG: "jobz: <b>"})
    world.sweep()
    assert "main Broken config" in tab.open("/").text("#active")
    assert tab.link("See the config").endswith(f"/blob/main/{CONFIG}")


def test_the_charts_match_a_case_worked_by_hand(world, tab_of):
    """`cart` takes 20 minutes and `web` 10, so one run of every job is 30 once both have been timed.

    Day     What happens                                         Waits   Spent          Full     Saved
    May 18  #1 (cart) and #2 (web) land; #3 is stopped after 10  20, 10  20 + 10 + 10   20 + 30   10
    Jun 06  #3 (cart) is labelled again, and lands               20      20             30        10
    Jun 07  #4 (cart) flakes; the base is tried beside a retry   40      20 + 20 + 20   30       -30
    """

    def run(minutes, ending):
        running = [(commit, job) for commit in world.ci.builds() for job in world.ci.unfinished(commit)]
        for state, after in (("pending", minutes), (ending, 0)):
            for commit, job in running:
                world.ci.post(commit, job, state)
            world.wait(minutes=after)

    two_packages(world)
    one, two, three, four = (
        world.open_pull_request(path, {path: "x"}) for path in ("cart/1", "web/2", "cart/3", "cart/4")
    )
    for pull, minutes, ending in ((one, 20, "success"), (two, 10, "success"), (three, 10, "pending")):
        pull.label()
        run(minutes, ending)
    three.unlabel()
    world.wait(hours=19 * 24)
    three.label()
    run(20, "success")
    world.wait(hours=24)
    four.label()
    run(20, "failure")
    run(20, "success")

    with tab_of() as tab:

        def figures(days):
            tab.open(f"{SHOP}/charts?days={days}")
            for summary in tab.page.get_by_text("The figures").all():
                summary.click()
            return [
                tab.text(".figures dd"),
                *(" ".join(one.split()) for one in tab.page.locator("tbody").all_inner_texts()),
            ]

        assert figures(7) == ["2 30 min 40 min 80 20", "Jun 07 40 40 Jun 06 20 20", "Jun 07 60 -30 Jun 06 20 10"]
        assert figures(30) == [
            "4 20 min 40 min 120 10",
            "Jun 07 40 40 Jun 06 20 20 May 18 15 20",
            "Jun 07 60 -30 Jun 06 20 10 May 18 40 10",
        ]
        assert "CI minutes lost" in tab.text(".figures")
        spent, lost = (tab.page.locator(f"rect.{name}").last.bounding_box() for name in ("spent", "lost"))
        assert (lost["y"], lost["height"]) == pytest.approx((spent["y"] + spent["height"], spent["height"] / 2), abs=1)
        assert "cart 1 40" in tab.open(f"{SHOP}/flaky").text("#jobs")
