#!/bin/sh
# Installs what the tests need into .venv and runs them. Arguments go to pytest.
set -eu
cd "$(dirname "$0")"
./setup.sh test >/dev/null
exec .venv/bin/pytest -q -n 2 --dist worksteal "$@"
