"""A database from any release opens whole, and its queues go on from where they were."""

import pytest
from alembic import command
from sqlalchemy import MetaData, create_engine, select

from mergebot.store.database import alembic_config

RELEASED = ["1", "6", "10"]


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
    tables = [table for table in schema_of(revision).sorted_tables if table.name != "alembic_version"]
    with database.connect() as connection:
        return {table.name: sorted(map(repr, connection.execute(select(table)))) for table in tables}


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
