#!/bin/sh
# Installs Postgres's server programs and PgBouncer, where the machine lacks them.
# The tests start both themselves.
set -eu
has() { command -v "$1" >/dev/null 2>&1; }

# Arguments: the function that finds it, its package, Homebrew's name for it.
ensure() {
    if .venv/bin/python -c "from tests.scratch_postgres import $1; $1()" 2>/dev/null; then
        return
    elif has apt-get && [ "$(id -u)" = 0 ]; then
        apt-get update -qq
        DEBIAN_FRONTEND=noninteractive apt-get install -qq -y "$2"
    elif [ "$2" = postgresql ] && { has micromamba || has conda; }; then
        "$(command -v micromamba || command -v conda)" create -y -p "$PWD/.postgres" -c conda-forge "$2"
    elif has brew; then
        brew install "$3"
    elif has apt-get && has sudo; then
        sudo apt-get update -qq
        sudo apt-get install -qq -y "$2"
    else
        echo "Install $2, put its programs on PATH, and run this again." >&2
        exit 1
    fi
}

ensure programs postgresql postgresql@17
ensure pgbouncer_program pgbouncer pgbouncer
