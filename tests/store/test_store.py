import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlmodel import Session, SQLModel, select

import webhooks  # noqa: F401 (its table is part of the schema)
from mergebot.store import LeaseLost, StoreError, lease, open_database
from mergebot.store.tables import QueueRow, TranscriptRow


@pytest.fixture
def database(tmp_path):
    database = open_database(f"sqlite:///{tmp_path}/test.db")
    with Session(database) as session:
        session.add(QueueRow(id=1, repository=1, base="main"))
        session.commit()
    yield database
    database.dispose()


def test_the_migrations_make_the_schema_that_the_tables_describe(database):
    with database.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), SQLModel.metadata) == []


def test_a_database_from_a_newer_release_is_refused(database):
    with database.begin() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = 'future'")

    with pytest.raises(StoreError, match="newer mergebot"):
        open_database(str(database.url))


def test_a_queue_has_one_writer_and_a_superseded_one_records_nothing(database):
    with lease(database, 1, "frozen", clock=lambda: 0) as frozen:
        with lease(database, 1, "impatient", clock=lambda: 5) as impatient:
            assert impatient is None
        with lease(database, 1, "successor", clock=lambda: 60) as successor:
            with pytest.raises(LeaseLost):
                frozen.save(frozen.line("note", "too late"))
            successor.save(successor.line("note", "in time"))

            assert successor.all(select(TranscriptRow.text)) == ["in time"]
