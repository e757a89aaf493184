"""Missed webhooks are fetched again, and old records go without the bot forgetting anything that it needs."""

import pytest
from sqlmodel import Session, select

from mergebot.engine import housekeeping
from mergebot.store import chores, retention, times
from mergebot.store.tables import BuildRow, EffectRow, EvidenceRow, LandingRow, SightingRow, TranscriptRow
from mergebot.testing.sandbox.webhooks import Attempt
from webhooks import Delivery

DAY = 24 * 60  # minutes
READS = dict.fromkeys(["actions", "administration", "issues", "metadata", "statuses"], "read")


def keep_house(world, after_minutes=0):
    world.now += 60 * after_minutes
    housekeeping.keep_house(world.bot.database, world.bot.app, world.now)


def rows(world, table):
    with Session(world.bot.database) as session:
        return session.exec(select(table)).all()


def attempt(world, deliveries, status=0, redelivery=False):
    """GitHub tries to deliver these, and notes how that went. Status 0 is a timeout."""
    log = world.sandbox.webhooks.sent
    for delivery in deliveries:
        log.append(Attempt(len(log) + 1, delivery, "", status, redelivery, world.now, 0))
    return [delivery.guid for delivery in deliveries]


def miss(world, count):
    world.sandbox.webhooks.take()
    for _ in range(count):
        world.sandbox.webhooks.emit("ping", {"installation": {"id": 1}, "repository": {"id": 1}})
    return attempt(world, world.sandbox.webhooks.take())


def asked_for(world):
    """What GitHub was asked to deliver again. It fails again."""
    return attempt(world, world.sandbox.webhooks.take(), redelivery=True)


def listings(world):
    return sum(request.path == "/app/hook/deliveries" for request in world.sandbox.requests)


def test_a_fork_s_label_that_timed_out_is_fetched_again_and_honoured(world):
    change = world.open_pull_request("From a fork", fork_of="stranger")
    keep_house(world)
    with world.while_the_bot_looks_away():
        change.label()
        missed = attempt(world, world.sandbox.webhooks.take())
    assert world.ci.running() == []

    keep_house(world, after_minutes=6)
    world.settle()

    assert set(missed) <= {delivery.guid for delivery in rows(world, Delivery)}
    assert world.ci.running() == [[change]]
    keep_house(world, after_minutes=60)
    assert asked_for(world) == []


@pytest.mark.parametrize(("status", "started_later", "noticed"), [(202, 0, True), (202, 60, False), (200, 0, False)])
def test_another_bot_that_accepts_the_apps_webhooks_is_noticed(world, caplog, status, started_later, noticed):
    keep_house(world)
    started = world.now + started_later
    world.now += 10
    world.sandbox.webhooks.emit("ping", {"installation": {"id": 1}, "repository": {"id": 1}})
    attempt(world, world.sandbox.webhooks.take(), status)
    world.now += 60

    housekeeping.keep_house(world.bot.database, world.bot.app, world.now, running_since=started)

    with world.bot.database.connect() as connection:
        assert bool(chores.marked(connection, chores.ANOTHER_BOT)) == ("another mergebot" in caplog.text) == noticed


def test_a_bot_runs_no_queue_from_when_another_gets_its_webhooks_until_they_come_here_again(world):
    change, started = world.open_pull_request("Change"), world.now - 1
    keep_house(world)

    def look(after_minutes):
        world.now += 60 * after_minutes
        housekeeping.keep_house(world.bot.database, world.bot.app, world.now, running_since=started)
        world.sandbox.webhooks.take()  # what it asks for again goes to the other too
        world.sweep()

    with world.while_the_bot_looks_away():
        change.label()
        attempt(world, world.sandbox.webhooks.take(), 202)
    for minutes in (1, 60, 60):
        look(minutes)
    assert world.ci.running() == []

    world.sandbox.webhooks.emit("ping", {"installation": {"id": 1}, "repository": {"id": 1}})
    [ours] = world.sandbox.webhooks.take()
    world.deliver(ours)
    attempt(world, [ours], 202)
    look(1)
    assert world.ci.running() == [[change]]


def test_a_clock_that_was_a_day_ahead_does_not_stop_redelivery(world):
    housekeeping.keep_house(world.bot.database, world.bot.app, world.now + 60 * DAY)
    times.set_back(world.bot.database, world.now)
    keep_house(world, after_minutes=1)
    lost = miss(world, 1)

    keep_house(world, after_minutes=6)

    assert asked_for(world) == lost


def test_only_what_is_missing_and_no_longer_on_its_way_is_asked_for(world):
    miss(world, 1)  # before this database existed
    keep_house(world, after_minutes=1)
    lost = miss(world, 1)
    world.sandbox.webhooks.emit("ping", {"installation": {"id": 1}, "repository": {"id": 1}})
    [slow] = world.sandbox.webhooks.take()
    attempt(world, [slow])

    keep_house(world, after_minutes=4)
    assert asked_for(world) == []

    world.deliver(slow)
    miss(world, 1)  # only just now
    keep_house(world, after_minutes=2)
    assert asked_for(world) == lost


def test_a_long_outage_is_made_up_oldest_first_at_a_bounded_rate(world):
    keep_house(world)
    missed = miss(world, 120)

    keep_house(world, after_minutes=6)
    keep_house(world)  # another worker, whose turn it is not
    assert asked_for(world) == missed[:50]

    world.start_bot()
    keep_house(world, after_minutes=1)
    keep_house(world, after_minutes=1)
    assert asked_for(world) == missed[50:]


def test_a_delivery_that_keeps_failing_is_given_up_on(world):
    keep_house(world)
    [hopeless] = miss(world, 1)

    asked = []
    for minutes in (6, 1, 60, 60, 600, 600):
        keep_house(world, after_minutes=minutes)
        asked.append(asked_for(world))

    assert asked == [[hopeless], [], [hopeless], [hopeless], [], []]


def test_an_app_without_a_webhook_is_asked_once_an_hour(world):
    for _ in range(24):
        keep_house(world, after_minutes=5)

    assert listings(world) == 2


def test_a_delivery_loses_its_body_after_a_day_but_stays_a_duplicate_for_a_month(world, monkeypatch):
    monkeypatch.setattr(retention, "BATCH", 2)
    for _ in range(6):
        world.sandbox.webhooks.emit("ping", {})
    *routed, unrouted = world.sandbox.webhooks.take()
    for delivery in routed:
        world.deliver(delivery)
    world.settle()
    world.deliver(unrouted)

    keep_house(world, after_minutes=29 * DAY)
    assert [delivery.guid for delivery in rows(world, Delivery) if delivery.body] == [unrouted.guid]
    assert world.deliver(routed[0]) == 200

    keep_house(world, after_minutes=2 * DAY)
    assert [delivery.guid for delivery in rows(world, Delivery)] == [unrouted.guid]


def come_to_rest(world):
    world.wait(minutes=10)
    world.sweep()


@pytest.mark.parametrize(("expires", "kept"), [("24h", False), ("365d", True)])
def test_history_goes_after_ninety_days_but_certificates_and_living_evidence_stay(world, expires, kept):
    world.configure(f"ready_label: merge-queue\njobs: {{unit: {{expires: {expires}}}}}")
    [change] = world.queue("Long ago")
    world.ci.succeed([change])
    come_to_rest(world)
    history = (TranscriptRow, SightingRow, EffectRow, EvidenceRow)
    before = [len(rows(world, table)) for table in history]

    keep_house(world, after_minutes=89 * DAY)
    assert [len(rows(world, table)) for table in history] == before
    assert all(before)

    keep_house(world, after_minutes=3 * DAY)
    assert rows(world, TranscriptRow) == rows(world, SightingRow) == []
    assert {effect.kind for effect in rows(world, EffectRow)} == ({"PushBuild", "DeleteBuildRef"} if kept else set())
    assert bool(rows(world, EvidenceRow)) == kept
    assert [landing.certificate["commit"] for landing in rows(world, LandingRow)] == [world.tip()]


def test_a_pruned_build_s_old_checks_are_never_read_as_new(world):
    [change] = world.queue("Tested long ago")
    with world.while_the_bot_looks_away():
        world.ci.succeed([change])
        change.unlabel()
    come_to_rest(world)
    keep_house(world, after_minutes=100 * DAY)
    assert [build.plan for build in rows(world, BuildRow)] == [{}]

    change.label()
    world.sweep()

    assert not change.merged
    assert len(set(world.ci.started())) == 2


def test_a_label_left_on_long_ago_is_still_no_request(world):
    [change] = world.queue("Ejected by a bot that may not remove labels")
    world.sandbox.set_app_permissions({"contents": "write", "checks": "write", "pull_requests": "read", **READS})
    world.ci.fail([change])
    come_to_rest(world)
    keep_house(world, after_minutes=100 * DAY)
    assert change.labelled
    assert rows(world, EffectRow) == []
    writes = world.writes()

    world.sweep()

    assert world.writes() == writes


def test_a_change_that_has_waited_for_months_keeps_its_records(world):
    world.configure("ready_label: merge-queue\njobs: {unit: {}}")  # the record of another label's creation would go
    world.protect(reviews={"required_approving_review_count": 1})
    world.queue("Awaiting a review")
    come_to_rest(world)
    history = (TranscriptRow, SightingRow, EffectRow)
    before = [len(rows(world, table)) for table in history]

    keep_house(world, after_minutes=100 * DAY)

    assert [len(rows(world, table)) for table in history] == before
