"""A throwaway Postgres server on loopback, for the tests and the benchmarks."""

import os
import shutil
import socket
import subprocess
import tempfile
import uuid
from contextlib import contextmanager
from pathlib import Path

import psycopg

OWNER = "nobody" if os.geteuid() == 0 else None  # the server refuses to run as root
CAREFREE = ("fsync=off", "full_page_writes=off")


def programs():
    """The folder of initdb, pg_ctl and pg_dump."""
    found = [
        *filter(None, [shutil.which("initdb")]),
        *sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True),
        *Path(__file__).parents[1].glob(".postgres/bin/initdb"),
        *Path("/opt/homebrew/opt").glob("postgresql*/bin/initdb"),
        *Path("/usr/local/opt").glob("postgresql*/bin/initdb"),
    ]
    if not found:
        raise RuntimeError("No Postgres server programs were found. `make test` installs them.")
    return Path(found[0]).resolve().parent


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Server:
    def __init__(self, home, settings):
        self.home, self.port, self.settings = Path(home), free_port(), settings

    def url(self, database="postgres", user="postgres"):
        return f"postgresql://{user}@127.0.0.1:{self.port}/{database}"

    def run(self, program, *arguments):
        command = [programs() / program, "-D", self.home / "data", *arguments]
        subprocess.run(command, user=OWNER, cwd=self.home, check=True, stdout=subprocess.DEVNULL)

    def start(self):
        options = [f"-h 127.0.0.1 -p {self.port} -k {self.home}"]
        options += [f"-c {setting}" for setting in self.settings]
        self.run("pg_ctl", "start", "-w", "-l", "log", "-o", " ".join(options))

    def crash(self):
        self.run("pg_ctl", "stop", "-m", "immediate")

    @contextmanager
    def database(self, template="template1"):
        """Yields the URL of a new database."""
        name = f"test_{uuid.uuid4().hex[:12]}"
        self.administer(f"CREATE DATABASE {name} TEMPLATE {template}")
        try:
            yield self.url(name)
        finally:
            self.administer(f"DROP DATABASE {name} WITH (FORCE)")

    def administer(self, statement):
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(statement)


@contextmanager
def scratch_postgres(*settings):
    with tempfile.TemporaryDirectory(prefix="recsys-pg-") as home:
        if OWNER:
            shutil.chown(home, OWNER)
        server = Server(home, settings)
        server.run("initdb", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-sync")
        server.start()
        try:
            yield server
        finally:
            server.crash()
