"""A throwaway Postgres server on loopback, for the tests and the benchmarks."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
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


def pgbouncer_program():
    found = shutil.which("pgbouncer") or shutil.which("/usr/sbin/pgbouncer")
    if not found:
        raise RuntimeError("PgBouncer was not found. `make test` installs it.")
    return found


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Server:
    def __init__(self, home, settings):
        self.home, self.port, self.settings = Path(home), free_port(), settings

    def url(self, database="postgres", user="postgres"):
        return f"postgresql://{user}@127.0.0.1:{self.port}/{database}"

    def run(self, program, *arguments, data=None):
        command = [programs() / program, "-D", data or self.home / "data", *arguments]
        subprocess.run(command, user=OWNER, cwd=self.home, check=True, stdout=subprocess.DEVNULL)

    def start(self):
        options = [f"-h 127.0.0.1 -p {self.port} -k {self.home}"]
        options += [f"-c {setting}" for setting in self.settings]
        self.run("pg_ctl", "start", "-w", "-l", "log", "-o", " ".join(options))

    def crash(self):
        self.run("pg_ctl", "stop", "-m", "immediate")

    def copy_data(self, folder):
        """As it is now. A server can start from the copy."""
        self.run("pg_basebackup", "-d", self.url(), "--checkpoint=fast", "--no-sync", data=folder)

    @contextmanager
    def database(self, template="template1"):
        """Yields the URL of a new database."""
        name = f"test_{uuid.uuid4().hex[:12]}"
        logs_pages = int((self.home / "data/PG_VERSION").read_text()) >= 15  # which is slower
        strategy = "STRATEGY file_copy" * logs_pages
        self.administer(f"CREATE DATABASE {name} TEMPLATE {template} {strategy}")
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
            if (server.home / "data/postmaster.pid").exists():
                server.crash()


@contextmanager
def scratch_pgbouncer(server, user="postgres"):
    """In transaction mode, before `server`. Yields its port."""
    port = free_port()
    settings = server.home / f"pgbouncer-{port}.ini"
    users, log = settings.with_suffix(".users"), settings.with_suffix(".log")
    users.write_text(f'"{user}" ""\n')
    settings.write_text(
        f"[databases]\n* = host=127.0.0.1 port={server.port}\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
        f"auth_type = trust\nauth_file = {users}\n"
        "pool_mode = transaction\ndefault_pool_size = 3\nserver_round_robin = 1\n"
    )
    with log.open("w") as output:
        process = subprocess.Popen([pgbouncer_program(), settings], user=OWNER, stderr=output)
    try:
        while "process up" not in log.read_text():  # its own word: the port may be another's
            if process.poll() is not None:
                raise RuntimeError(f"PgBouncer did not start: {log.read_text()}")
            time.sleep(0.02)
        yield port
    finally:
        process.kill()
        process.wait()
