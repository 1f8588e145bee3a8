import asyncio

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import text

from controltower.protocol.events import Event
from controltower.services.history import History
from controltower.store.database import Database
from controltower.store.engines import open_engine
from controltower.store.migrate import SCRIPTS, NewerDatabase, known_schemas, run_migrations
from controltower.store.schema import METADATA, MODULES
from tests.support.postgres import BOTH, shared_postgres


@pytest.fixture(params=BOTH)
def url(request, tmp_path):
    return f"sqlite:///{tmp_path}/test.db" if request.param == "sqlite" else shared_postgres().new_database()


def say(words, project="p"):
    return lambda transaction: transaction.record(project, "t", Event(type="note", text=words))


def test_the_migrations_make_the_tables_that_the_code_expects(url):
    defining = {module.stem for module in SCRIPTS.parent.glob("*tables.py")}
    assert defining == {module.__name__.rpartition(".")[2] for module in MODULES}
    with open_engine(url, writes=True).begin() as connection:
        run_migrations(connection, "head")
        assert compare_metadata(MigrationContext.configure(connection), METADATA) == []


def test_a_new_database_is_one_that_alembic_can_carry_on_from(url):
    with Database(url).write_engine.begin() as connection:
        assert MigrationContext.configure(connection).get_current_revision() == known_schemas()[-1]
        run_migrations(connection, "head")
        if url.startswith("sqlite"):
            assert connection.scalar(text("PRAGMA journal_mode")) == "wal"


def test_a_database_from_a_newer_release_is_refused(url):
    database = Database(url)
    with database.write_engine.begin() as connection:
        connection.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    asyncio.run(database.close())
    with pytest.raises(NewerDatabase):
        Database(url)


def test_a_failing_write_spoils_none_that_share_its_commit(url):
    def fail(transaction):
        say("never")(transaction)
        raise KeyError

    async def scene():
        database = Database(url)
        results = await asyncio.gather(
            *map(database.write, [say("a"), fail, say("b")]), return_exceptions=True
        )
        await database.close()
        return results, await anext(History(Database(url)).follow(0, project_id="p"))

    results, events = asyncio.run(scene())
    assert isinstance(results[1], KeyError) and [event.text for event in events] == ["a", "b"]


def test_a_slow_viewer_catches_up_from_the_database_with_no_gap(url):
    async def scene():
        database, seen = Database(url), []
        for number in range(500):
            await asyncio.gather(database.write(say(f"{number:<20000}")), database.write(say("other", "q")))
        assert database.feed.since(0) is None
        async for events in History(database).follow(0, project_id="p"):
            seen += [int(event.text) for event in events]
            if seen[-1] == 499:
                break
        return seen

    assert asyncio.run(scene()) == list(range(500))
