"""A database from any release opens whole, and its queues go on from where they were."""

import pytest
from alembic import command
from sqlalchemy import MetaData, create_engine, select

from mergebot.store.database import alembic_config
from mergebot.store.tables import EntryRow
from tests.scenarios.test_faults import Fault, spoil
from tests.world.released import released_bot

RELEASED = ["1", "6", "10", "16"]
LAST_RELEASE = "79b4e3d469733de0761ee12546650bf8e46a3aef"
RENAMED = {"paused": "alarm", "held_by": "paused_by", "held_for": "paused_for", "clash": "blocking_branch"}
RENAMED["hollow"] = "base_only"


def schema_of(revision):
    released = MetaData()
    with create_engine("sqlite://").connect() as connection:
        command.upgrade(alembic_config(connection), revision)
        released.reflect(connection)
    return released


def take_back(database, revision):
    """Leave only what that release would have stored."""
    released, present = schema_of(revision), MetaData()
    with database.begin() as connection:
        if "alarm" not in released.tables["queue"].columns:
            for old, new in RENAMED.items():
                table = "build" if old == "hollow" else "queue"
                connection.exec_driver_sql(f"ALTER TABLE {table} RENAME COLUMN {new} TO {old}")
            connection.exec_driver_sql("ALTER TABLE queue_order ADD COLUMN alarm VARCHAR NOT NULL DEFAULT ''")
        present.reflect(connection)
        for name, table in present.tables.items():
            if name not in released.tables:
                table.drop(connection)
                continue
            for index in table.indexes:
                if index.name not in {one.name for one in released.tables[name].indexes} and not index.unique:
                    index.drop(connection)
            for column in set(table.columns.keys()) - set(released.tables[name].columns.keys()):
                connection.exec_driver_sql(f'ALTER TABLE "{name}" DROP COLUMN "{column}"')
        connection.exec_driver_sql(f"UPDATE alembic_version SET version_num = '{revision}'")


def contents(database, revision):
    """What that release stored, under its own names for the columns."""
    present, stored = MetaData(), {}
    with database.connect() as connection:
        present.reflect(connection)
        for name, table in schema_of(revision).tables.items():
            has = present.tables[name].columns
            columns = [has[one] if one in has else has.get(RENAMED.get(one, "")) for one in map(str, table.c.keys())]
            stored[name] = sorted(map(repr, connection.execute(select(*(one for one in columns if one is not None)))))
    return stored | {"alembic_version": None}


@pytest.mark.parametrize("revision", RELEASED)
def test_an_upgrade_in_mid_queue_loses_and_repeats_nothing(world, revision):
    landed, ejected = world.queue("Landed", "Ejected")
    world.ci.succeed([landed])
    world.ci.fail([landed, ejected])
    world.ci.fail([ejected])
    first, second = world.queue("First", "Second")
    builds = world.ci.started()
    take_back(world.bot.database, revision)
    before = contents(world.bot.database, revision)

    world.start_bot()
    assert contents(world.bot.database, revision) == before
    assert all(before[table] for table in ("entry", "build", "evidence", "landing", "effect", "transcript"))
    world.sweep()
    world.ci.succeed([first])
    world.ci.succeed([first, second])

    assert world.landed_on() == [landed, first, second]
    assert (world.ci.started(), len(ejected.comments)) == (builds, 1)


@pytest.mark.slow
def test_a_queue_that_the_last_release_left_in_mid_flight_goes_on(world):
    def labelled(title, *args, by=None, **how):
        pull = world.open_pull_request(title, *args, by=by, **how)
        if "Red" not in title:
            world.api("POST", f"/statuses/{pull.head}", {"context": "lint", "state": "success"})
        if "Unreviewed" not in title:
            pull.review(by="ada")
        pull.label(by=by)
        return pull

    bot, _ = world.app("dependabot"), world.user("ada")
    with released_bot(world, LAST_RELEASE):
        jobs = "jobs: {unit: {}, lint: {only: pull_request}}"
        world.configure(f'{{method: squash, bots: {{allow: ["dependabot[bot]"]}}, {jobs}}}')
        world.protect(reviews={"required_approving_review_count": 1})
        bump = labelled("Bump", {"lock": "2"}, by=bot)
        world.wait(seconds=15)
        world.push({"lock": "1"})
        draft, unreviewed, red = labelled("Draft", draft=True), labelled("Unreviewed"), labelled("Red")
        gated = labelled("Unreviewed pipeline", {".github/actions/a/action.yml": "runs: {}"})
        child = labelled("Child", base=unreviewed.branch)
        merging, behind = labelled("Merging"), labelled("Behind")
        spoil(world, "merge API", Fault.LATE, seconds=90)
        world.ci.succeed([merging])
        world.api("POST", f"/issues/{behind.number}/comments", {"body": "/mergebot pause Lunch"})
        world.settle()
    waiting = [bump, draft, unreviewed, gated, child]
    before = [pull.status for pull in waiting], world.ci.started()

    world.start_bot()
    with world.bot.database.connect() as connection:
        causes = connection.scalars(select(EntryRow.cause).filter_by(state="waiting").order_by(EntryRow.id)).all()
    assert causes == ["unread", "draft", "too_few_approvals", "checks_pending", "too_few_approvals", "unread"]
    assert "LandByMerge" in world.command("uncertain").output
    world.sweep()
    assert ([pull.status for pull in waiting], world.ci.started()) == before
    assert red.status == "Waiting"
    world.wait(seconds=100)
    world.ci.succeed([merging, behind])
    assert (merging.status, behind.status) == ("Landed", "Paused")

    behind.say("/mergebot resume")
    world.ci.post(red.head, "lint", "success")
    bump.push({"lock": "1 2"}, by=bot, onto=world.tip())
    world.ci.post(bump.head, "lint", "success")
    for pull in (unreviewed, gated, bump):
        pull.review(by="ada")
    for _ in range(8):
        world.wait(seconds=15)
        for pulls in world.ci.running()[:1]:
            world.ci.succeed(pulls)

    assert set(world.landed_on()) == {merging, behind, bump, unreviewed, red, gated, child}
    assert (len(world.landings()), draft.status) == (7, "Waiting")
