"""Brings a database to this release's schema."""

from pathlib import Path

from sqlalchemy import Connection, Engine, inspect, text

from controltower.store.schema import METADATA

SCRIPTS = Path(__file__).parent / "migrations"


class NewerDatabase(Exception):
    pass


def known_schemas() -> list[str]:
    # Files are named REVISION_what.py, so the usual start needs no Alembic import.
    return sorted(path.name.partition("_")[0] for path in (SCRIPTS / "versions").glob("[0-9]*.py"))


def schema_of(connection: Connection) -> str | None:
    versioned = inspect(connection).has_table("alembic_version")
    return connection.scalar(text("SELECT version_num FROM alembic_version")) if versioned else None


def migrate(engine: Engine, to: str | None = None) -> None:
    """To the newest schema, unless another is named."""
    known = known_schemas()
    with engine.begin() as connection:
        current, to = schema_of(connection), to or known[-1]
        for schema in (current, to):
            if schema is not None and schema not in known:
                raise NewerDatabase(
                    f"The database (schema {schema}) is from a newer Control Tower. Upgrade this one."
                )
        if current == to:
            return

        if current is None and to == known[-1]:
            _create(connection, to)
        else:
            run_migrations(connection, to)


def _create(connection: Connection, schema: str) -> None:
    """Gives what the migrations would, and spares a first start the time and memory of loading Alembic."""
    METADATA.create_all(connection, checkfirst=False)
    connection.execute(text("CREATE TABLE alembic_version (version_num VARCHAR(32) PRIMARY KEY)"))
    connection.execute(text("INSERT INTO alembic_version VALUES (:schema)"), {"schema": schema})


def run_migrations(connection: Connection, to: str) -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(SCRIPTS).replace("%", "%%"))
    command.upgrade(config, to)
