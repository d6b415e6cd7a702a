#!/bin/sh
# Runs the jobs on SQLite 3.33, and reads every view with 3.25: the oldest that the docs allow.
# It needs Linux, a C compiler, micromamba or conda, and a Python that links SQLite dynamically.
set -eu
cd "$(dirname "$0")/../.."
mkdir -p .checks && echo "*" > .checks/.gitignore
# Python's module refers to these two, which old builds lack and recsys never calls.
echo 'void sqlite3_serialize(void) {} void sqlite3_deserialize(void) {}' |
    cc -shared -x c - -o .checks/lacking.so

with_sqlite() (
    version=$1 home=$PWD/.checks/sqlite-$1
    shift
    test -d "$home" || "$(command -v micromamba || command -v conda)" create -q -y -p "$home" \
        -c conda-forge --no-deps "sqlite=$version"
    export LD_PRELOAD="$PWD/.checks/lacking.so" LD_LIBRARY_PATH="$home/lib"
    .venv/bin/python -c "import sqlite3; assert sqlite3.sqlite_version == '$version'"
    "$@"
)

# The weekly mail's RETURNING needs 3.35, as its page says.
test $# -gt 0 || set -- tests/db tests/upgrade tests/pipelines tests/mirroring tests/dashboard
with_sqlite 3.33.0 .venv/bin/pytest -q -k "sqlite and not released_manual" "$@"

folder=$(mktemp -d) && trap 'rm -r "$folder"' EXIT
recsys=$PWD/.venv/bin/recsys
(cd "$folder" && "$recsys" demo --quiet)
with_sqlite 3.25.3 .venv/bin/python - "$folder/recsys-demo.db" <<'PYTHON'
import sqlite3, sys

file = sqlite3.connect(sys.argv[1])
views = [name for (name,) in file.execute("SELECT name FROM sqlite_master WHERE type = 'view'")]
for view in views:
    file.execute(f"SELECT * FROM {view} LIMIT 100").fetchall()
assert len(file.execute("SELECT * FROM recommendations WHERE user_id = 42").fetchall()) == 50
file.execute("INSERT INTO ratings VALUES (42, 999999, 5, '2024-03-01T18:30:00Z')")
file.execute("INSERT INTO hidden_items VALUES (42, 999999, '2999-01-01')")
print(f"SQLite {sqlite3.sqlite_version} read {len(views)} views, and wrote.")
PYTHON
