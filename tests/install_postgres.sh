#!/bin/sh
# Installs Postgres's server programs if the machine has none. The tests start them themselves.
set -eu
has() { command -v "$1" >/dev/null 2>&1; }

if .venv/bin/python -c 'from tests.scratch_postgres import programs; programs()' 2>/dev/null; then
    exit 0
elif has apt-get && [ "$(id -u)" = 0 ]; then
    apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -qq -y postgresql
elif has micromamba || has conda; then
    "$(command -v micromamba || command -v conda)" create -y -p "$PWD/.postgres" -c conda-forge postgresql
elif has brew; then
    brew install postgresql@17
elif has apt-get && has sudo; then
    sudo apt-get update -qq && sudo apt-get install -qq -y postgresql
else
    echo "Install Postgres 14 or later, put its initdb on PATH, and run this again." >&2
    exit 1
fi
