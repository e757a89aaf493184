import pytest
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import MetaData, Table, create_engine
from sqlmodel import Session, SQLModel, select

import webhooks  # noqa: F401 (its table is part of the schema)
from mergebot.store import LeaseLost, StoreError, chores, lease, open_database, verifications
from mergebot.store.database import alembic_config
from mergebot.store.tables import EffectRow, QueueRow, TranscriptRow, VerificationRow
from tests import services


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=services.needed)])
def url(request, tmp_path):
    if request.param == "sqlite":
        yield f"sqlite:///{tmp_path}/test.db"
    else:
        with services.shared_postgres().database() as url:
            yield url


@pytest.fixture
def database(url):
    database = open_database(url)
    with Session(database) as session:
        session.add(QueueRow(id=1, repository=1, base="main"))
        session.commit()
    yield database
    database.dispose()


def test_the_migrations_make_the_schema_that_the_tables_describe(database):
    with database.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), SQLModel.metadata) == []


def test_an_upgrade_types_the_answers_that_were_told_by_their_words():
    answers = [("refused", "The ref had moved."), ("refused", "declined"), ("unknown", "accepted as 7-a")]
    with create_engine("sqlite://").begin() as connection:
        command.upgrade(alembic_config(connection), "10")
        effects = Table("effect", MetaData(), autoload_with=connection)
        for key, (state, detail) in enumerate(answers):
            row = EffectRow(key=str(key), queue=1, kind="LandByMerge", state=state, detail=detail)
            connection.execute(effects.insert().values(row.model_dump(include=set(effects.c.keys()), warnings=False)))
        command.upgrade(alembic_config(connection), "head")
        typed = connection.execute(select(EffectRow.moved, EffectRow.ticket).order_by(EffectRow.key)).all()

    assert typed == [(True, ""), (False, ""), (False, "7-a")]


def test_an_upgrade_keeps_each_report_and_marks_those_for_older_commits():
    database = create_engine("sqlite://")
    with database.begin() as connection:
        command.upgrade(alembic_config(connection), "10")
        table = Table("verification", MetaData(), autoload_with=connection)
        for head in ("old", "new"):
            known = {"queue": 1, "repository": 1, "number": 7, "request": 1, "subject": "", "at": 0}
            row = VerificationRow(head=head, state="verified", report=f"of {head}", **known)
            connection.execute(table.insert().values(row.model_dump(include=set(table.c.keys()), warnings=False)))
        command.upgrade(alembic_config(connection), "head")

    kept = [verifications.report(database, 1, 7, one.id) for one in verifications.reports(database, 1)]

    assert [(one.outdated, report) for one, report in kept] == [(False, "of new"), (True, "of old")]


def test_a_database_from_a_newer_release_is_refused(database, url):
    with database.begin() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = 'future'")

    with pytest.raises(StoreError, match="newer mergebot"):
        open_database(url)


def test_a_queue_has_one_writer_and_a_superseded_one_records_nothing(database):
    with lease(database, 1, "frozen", clock=lambda: 0) as frozen:
        with lease(database, 1, "impatient", clock=lambda: 5) as impatient:
            assert impatient is None
        with lease(database, 1, "successor", clock=lambda: 60) as successor:
            with pytest.raises(LeaseLost):
                frozen.save(frozen.line("note", "too late"))
            successor.save(successor.line("note", "in time"))

            assert successor.all(select(TranscriptRow.text)) == ["in time"]


def test_text_with_a_nul_can_be_stored_and_looked_up(database):
    with lease(database, 1, "bot", clock=lambda: 0) as journal:
        journal.save(*(TranscriptRow(queue=1, at=0, kind="note", text=text) for text in ("a\0b", "ab")))

        assert len(journal.all(select(TranscriptRow).where(TranscriptRow.text == "a\0b"))) == 1


def test_each_turn_at_a_chore_goes_to_one_asker(database):
    turns = [chores.claim(database, "sweep", every=30, now=now) for now in (100, 100, 129, 130, 131)]

    assert turns == [True, False, False, True, False]
