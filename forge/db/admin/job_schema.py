"""Installs and upgrades Procrastinate's tables. It ships the SQL, but does not track what ran."""

from pathlib import Path

from sqlalchemy import Connection, column, insert, select, table

from forge.base.errors import ForgeError
from forge.db.engine import Database

_APPLIED = table("procrastinate_applied", column("migration"))


def install_job_schema(database: Database, schema: str, migrations: Path) -> None:
    """Runs `schema` on a new database, or else the migrations that have not run yet.

    `schema` equals the result of all the migrations. Several workers may call this at once.
    """
    known = sorted(file.name for file in migrations.glob("*.sql"))
    while True:
        # One transaction for each migration: PostgreSQL cannot use a new enum value in the
        # transaction that added it.
        with database.writing() as connection:
            applied = set(connection.scalars(select(_APPLIED)))
            if applied - set(known):
                raise ForgeError(
                    f"the job queue in the database {database.name} was set up by a newer "
                    "Procrastinate; install the same release on every worker"
                )
            missing = [name for name in known if name not in applied]
            if not missing:
                return
            if applied:
                _apply(connection, (migrations / missing[0]).read_text("utf-8"), missing[:1])
            else:
                _apply(connection, schema, known)


def _apply(connection: Connection, script: str, names: list[str]) -> None:
    connection.exec_driver_sql(script, execution_options={"no_parameters": True})
    connection.execute(insert(_APPLIED), [{"migration": name} for name in names])
