"""A throwaway Apache Superset on loopback, from the environment that check.sh installs."""

import os
import re
import secrets
import shutil
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import requests

from tests.scratch_postgres import free_port

PROGRAMS = Path(__file__).parents[2] / ".checks/superset/bin"
BLANK = PROGRAMS.with_name("blank")  # a home that is set up once, since that takes a minute


class Superset:
    def __init__(self, home):
        self.home, self.port = Path(home), free_port()
        self.url, self.config = f"http://127.0.0.1:{self.port}", self.home / "superset_config.py"
        places = {"SUPERSET_HOME": home, "SUPERSET_CONFIG_PATH": str(self.config)}
        self.environment = os.environ | places

    @property
    def password(self):
        return (self.home / "password").read_text()

    def run(self, *arguments):
        command = [PROGRAMS / "superset", *arguments]
        done = subprocess.run(command, env=self.environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr[-3000:]

    def set_up(self):
        self.config.write_text(
            f"SECRET_KEY = {secrets.token_hex(32)!r}\n"
            "PREVENT_UNSAFE_DB_CONNECTIONS = False  # allows SQLite\n"
        )
        (self.home / "password").write_text(secrets.token_hex(8))
        self.run("db", "upgrade")
        names = "--username=admin", "--firstname=A", "--lastname=B", "--email=admin@example.com"
        self.run("fab", "create-admin", *names, f"--password={self.password}")
        self.run("init")

    @contextmanager
    def serving(self):
        command = [PROGRAMS / "gunicorn", f"--bind=127.0.0.1:{self.port}", "--threads=4"]
        with (self.home / "log").open("w") as log:
            server = subprocess.Popen(
                [*command, "superset.app:create_app()"],
                env=self.environment,
                stdout=log,
                stderr=log,
            )
        try:
            self._wait_for(server)
            yield
        finally:
            server.terminate()
            server.wait()

    def _wait_for(self, server):
        deadline = time.monotonic() + 120
        while server.poll() is None and time.monotonic() < deadline:
            log = (self.home / "log").read_text()
            with suppress(requests.RequestException):
                if "Listening at" in log and requests.get(f"{self.url}/health", timeout=30).ok:
                    return
            time.sleep(0.5)
        raise RuntimeError(f"Superset did not start:\n{(self.home / 'log').read_text()[-3000:]}")

    def log_in(self, page):
        form = page.request.get(f"{self.url}/login/").text()
        token = re.search(r'name="csrf_token".*?value="(.*?)"', form, re.DOTALL)[1]
        fields = {"username": "admin", "password": self.password, "csrf_token": token}
        assert page.request.post(f"{self.url}/login/", form=fields).url.endswith("/welcome/")

    def empty(self, page):
        """With its own records in SQLite, Superset allows no two datasets of one name."""
        api = f"{self.url}/api/v1"
        token = {"X-CSRFToken": page.request.get(f"{api}/security/csrf_token/").json()["result"]}
        for kind in ("dashboard", "chart", "dataset"):
            if ids := page.request.get(f"{api}/{kind}/?q=(page_size:100)").json()["ids"]:
                listed = ",".join(map(str, ids))
                assert page.request.delete(f"{api}/{kind}/?q=!({listed})", headers=token).ok


@contextmanager
def scratch_superset():
    with tempfile.TemporaryDirectory(prefix="recsys-superset-") as home:
        superset = Superset(home)
        if BLANK.exists():
            shutil.copytree(BLANK, home, dirs_exist_ok=True)
        else:
            superset.set_up()
            shutil.copytree(home, BLANK)
        with superset.serving():
            yield superset
