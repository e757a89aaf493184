import re

from sqlalchemy import event
from sqlmodel import Session, select

from mergebot.planning.lifecycles import EntryState
from mergebot.planning.missed_inputs import Breakage
from mergebot.planning.scheduler import Place, Standing
from mergebot.store.tables import EntryRow, QueueRow
from mergebot.web.dashboard.boards import Change
from mergebot.web.dashboard.picture import draw
from tests.scenarios.test_lanes import manifest
from tests.scenarios.test_own_runs import CI, JOBS, WORKFLOW, OwnRun
from tests.web.visitor import SHOP, Visitor
from tests.world.gate import Runner
from tests.world.world import CONFIG

TWO_JOBS = "packages: {cart: {paths: ['cart/**']}, web: {paths: ['web/**']}}\njobs: {'{package}': {each: package}}\n"


def two_packages(world):
    world.configure(TWO_JOBS)
    world.ci.reads = {"cart": ["cart/"], "web": ["web/"]}


def test_a_queue_shows_its_lanes_and_a_pull_request_its_way_to_landing(world):
    two_packages(world)
    first, second, apart = (world.open_pull_request(path, {path: "x"}) for path in ("cart/a", "cart/b", "web/a"))
    world.enqueue(first, second, apart)
    visitor = Visitor(world).sign_in()

    assert "3 changes in 2 lanes" in visitor.open(SHOP).text
    assert "Queued 3" in visitor.open("/").text
    second.edit(title="A better title")
    waiting = visitor.open(f"{SHOP}/pull/2").text
    for words in ("A better title", "It should land in about", "It is tested on top of #1.", "cart Run Pending"):
        assert words in waiting

    world.ci.succeed([first])

    landed = visitor.open(f"{SHOP}/pull/1").text
    for words in ("cart Run Passed", f"Landed as {world.tip()}", "lacks evidence for cart"):
        assert words in landed


def test_a_job_that_had_passed_is_shown_as_reused(world):
    two_packages(world)
    pull = world.open_pull_request("Both", {"cart/a": "x", "web/a": "x"})
    pull.label()
    world.ci.succeed([pull], "cart")
    pull.unlabel()
    pull.push({"web/a": "y"})
    pull.label()
    visitor = Visitor(world).sign_in()

    assert "cart Reused Passed" in visitor.open(f"{SHOP}/pull/1").text
    world.ci.succeed([pull])
    assert "1 run, 1 reused" in visitor.open(f"{SHOP}/pull/1").text


def test_a_change_shows_who_pushed_what_its_own_run_proved_and_which_job_is_widened(world):
    world.push({f"{name}/pyproject.toml": manifest(name) for name in ("core", "web")} | {CONFIG: JOBS, CI: WORKFLOW})
    world.ci.reads = {"test core": ["core/"], "test web": ["web/"]}
    pull = world.open_pull_request("Web", {"web/a.py": "pass"})
    pull.label("merge-when-ready")
    pull.push({"web/a.py": "pass  # twice"}, by=world.user("finn"))
    run, visitor = OwnRun(world, pull), Visitor(world).sign_in()
    world.wait(seconds=15)
    text = visitor.open(f"{SHOP}/pull/1").text
    assert all(words in text for words in ("after pushes by finn", "test web Its own run Pending"))

    run.end()

    text = visitor.open(f"{SHOP}/pull/1").text
    assert all(words in text for words in ("Pushed to since by finn", "test web Its own run Passed"))

    with Session(world.bot.database) as session:
        queue, ends = session.exec(select(QueueRow)).one(), {"since": world.tip(), "commit": world.tip()}
        queue.watch_with(
            misses=(Breakage(jobs=("test core",), url="https://ci.example/1", landings=(), told=True, **ends),)
        )
        session.commit()
    world.open_pull_request("More", {"web/b.py": "pass"}).label()
    page = visitor.open(f"{SHOP}/pull/2")
    assert "test core Widened Run Pending" in page.text
    assert "https://ci.example/1" in page.links


def test_the_history_is_paged_under_its_filters_and_a_bad_one_is_named(world):
    world.sweep()
    with Session(world.bot.database) as session:
        queue = session.exec(select(QueueRow)).one()
        same = {"queue": queue.id, "repository": queue.repository, "label": "l", "actor": "a", "head": "0" * 40}
        same |= {"labelled_at": 0, "label_event": 1, "state": EntryState.LANDED, "settled": True}
        ends = {number: world.now - 50 * number for number in range(1, 201)}
        session.add_all(EntryRow(number=number, ended_at=at, **same) for number, at in ends.items())
        session.commit()
    visitor = Visitor(world).sign_in()

    first = visitor.open(f"{SHOP}/history?last=hour")
    second = visitor.open(f"{SHOP}/history{first.links[-1]}")

    assert re.findall(r"#(\d+)", first.text + second.text) == [str(number) for number in range(1, 73)]
    for name, value in (("from", "noon"), ("last", "year"), ("outcome", "x"), ("author", "%00")):
        page = visitor.open(f"{SHOP}/history?{name}={value}")
        assert (page.status, f"“{name}” is" in page.text) == (422, True)


def test_a_try_is_told_apart_from_the_builds_that_would_land_a_change(world):
    _, change = world.queue("Ahead", "Tried")
    change.label("merge-squash")
    change.say("/mergebot try")
    change.say("/mergebot frobnicate")
    visitor = Visitor(world).sign_in()

    text = visitor.open(f"{SHOP}/pull/2").text
    for words in (f"A try of commit {change.head[:10]} is under way", "#2 Try 1 pending", "Lands by squash"):
        assert words in text
    assert "was refused" not in text

    world.ci.succeed([change])

    text = visitor.open(f"{SHOP}/pull/2").text
    for words in ("tried The try passed, for commit", "unit passed.", "#2 Try 1 passed", "unit Run Pending"):
        assert words in text


def test_a_paused_queue_gives_no_estimates(world):
    world.queue("Fix the footer")
    visitor = Visitor(world).sign_in()
    page = visitor.open(SHOP)
    assert "~10 min" in page.text

    visitor.send(page.form("pause"), reason="Deploying")

    assert "10 min" not in visitor.open(SHOP).text


def test_minutes_saved_are_those_of_the_jobs_that_did_not_run(world):
    two_packages(world)
    for path, minutes in (("cart/a", 20), ("web/a", 10)):
        pull = world.open_pull_request(path, {path: "x"})
        pull.label()
        world.ci.post(world.ci.build_of([pull]), path[:-2], "pending")
        world.wait(minutes=minutes)
        world.ci.succeed([pull])

    text = Visitor(world).sign_in().open(f"{SHOP}/charts").text

    assert "Landed 2 Median wait 15 min 95th percentile 20 min CI minutes spent 30 CI minutes saved 20" in text


def test_the_picture_draws_direct_overlaps_and_batches():
    places = [
        Place(1, Standing.BUILDING, batch=(2,)),
        Place(2, Standing.BUILDING, behind=(1,), batch=(1,)),
        Place(3, Standing.BUILDING, behind=(1, 2)),
        Place(4, Standing.BUILDING),
        Place(5, Standing.FAR_BACK),
    ]
    picture = draw([Change(place.number, "", "", "", 0, place, True) for place in places])

    assert [[card.change.number for card in lane.cards] for lane in picture.lanes] == [[1, 2, 3], [4]]
    assert (len(picture.lanes[0].overlaps), len(picture.lanes[0].batches), picture.hidden) == (2, 1, 1)


def test_a_thousand_changes_cost_few_queries_a_small_page_and_nothing_of_the_apps_quota(world):
    world.sweep()
    with Session(world.bot.database) as session:
        queue, numbers = session.exec(select(QueueRow)).one(), range(1, 1001)
        same = {"queue": queue.id, "repository": queue.repository, "label": "l", "actor": "a", "head": "0" * 40}
        same |= {"labelled_at": world.now, "label_event": 1, "state": EntryState.QUEUED}
        session.add_all(EntryRow(number=number, title=f"Change {number}.", **same) for number in numbers)
        planned = [Place(number, Standing.BUILDING, world.now, tuple(range(1, number))) for number in numbers[:200]]
        queue.set_line(planned + [Place(number, Standing.FAR_BACK) for number in numbers[200:]])
        session.commit()
    visitor, queries = Visitor(world).sign_in(), []
    event.listen(world.bot.database, "before_cursor_execute", lambda *call: queries.append(call[2]))
    asked = len(world.sandbox.requests)

    response = visitor.http.get(SHOP)

    assert len(response.content) < 60_000
    assert [query.split()[0] for query in queries] == ["SELECT"] * len(queries)
    assert len(queries) < 10
    assert {request.actor for request in world.sandbox.requests[asked:]} == {"acme-admin"}
    assert "Change 1000." in visitor.open(f"{SHOP}?page=20").text


def test_a_run_shows_while_it_is_under_way_and_its_report_is_marked_after_a_push(world):
    pull, runner = world.open_pull_request("Pack <b>faster</b>"), Runner(world)
    pull.label("run-twice")
    visitor, pages = Visitor(world).sign_in(), ("/reports", "/pull/1", "/pull/1/reports/1")

    def shown(*words):
        return [all(one in visitor.open(SHOP + page).text for one in words) for page in pages]

    assert all(shown("Under way", "run 1 of 2", "Pack <b>faster</b>", pull.head[:10]))
    for _ in range(2):
        runner.run(artifacts={"dist": {"app": b"same"}})
    assert all(shown("Verified", "the contents of 1 file"))
    assert not any(shown("Older commit") + shown("--fresh"))

    pull.push({"build.sh": "date"})

    assert all(shown("Older commit"))
    assert not any(shown("Verified"))
