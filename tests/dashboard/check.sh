#!/bin/sh
# The checks that need other programs, which this installs under .checks/ at first use:
#
#   sh tests/dashboard/check.sh browser|superset|pgvector [pytest's arguments]
set -eu
cd "$(dirname "$0")/../.."
has() { command -v "$1" >/dev/null 2>&1; }
fail() { echo "$1" >&2; exit 1; }

need_chromium() {
    .venv/bin/python -c 'from tests.dashboard.browser import chromium; chromium()' 2>/dev/null && return
    has apt-get && [ "$(id -u)" = 0 ] || fail "Install Chromium or Chrome, and put it on PATH."
    apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -qq -y chromium
}

need_superset() {
    cmp -s tests/dashboard/superset-requirements.txt .checks/superset/installed && return
    .venv/bin/python -m venv --clear .checks/superset
    .checks/superset/bin/pip install --quiet --no-compile -r tests/dashboard/superset-requirements.txt
    cp tests/dashboard/superset-requirements.txt .checks/superset/installed
}

need_pgvector() {
    test -x .checks/pgvector/bin/initdb && return
    has micromamba || has conda || fail "Install micromamba or conda, which will fetch pgvector."
    "$(command -v micromamba || command -v conda)" create -q -y -p "$PWD/.checks/pgvector" \
        -c conda-forge postgresql 'pgvector>=0.8'
}

check=${1:-}
mkdir -p .checks && echo "*" > .checks/.gitignore
test -x .venv/bin/pytest || make .venv/installed-dev
case $check in
    browser) need_chromium; sh tests/install_postgres.sh ;;
    superset) need_chromium; need_superset; sh tests/install_postgres.sh ;;
    pgvector) need_pgvector; PATH=$PWD/.checks/pgvector/bin:$PATH ;;
    *) fail "Name a check: browser, superset or pgvector." ;;
esac
shift
exec .venv/bin/pytest -q "tests/dashboard/check_$check.py" "$@"
