#!/usr/bin/env bash
# Sets up .venv, and then:
#   ./run_local.sh              builds the embedded example, and trains a small model on it
#   ./run_local.sh test [ARGS]  runs the tests
#   ./run_local.sh FLAGS        runs the build with these flags
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
python=$root/.venv/bin/python

# The copy of pyproject.toml marks a finished install, and shows when it is out of date.
if ! cmp -s "$root/pyproject.toml" "$root/.venv/installed.toml"; then
    echo "Installing into $root/.venv, which takes a few minutes." >&2
    "${PYTHON:-python3}" -m venv "$root/.venv"
    "$python" -m pip install --quiet --disable-pip-version-check --compile --editable "$root[dev]"
    "$python" -m compileall -q "$root/beam_jobs" "$root/readers" "$root/tfrecord_io"
    cp "$root/pyproject.toml" "$root/.venv/installed.toml"
fi

if [[ $# -eq 0 ]]; then
    "$python" -m beam_jobs.build --runner=DirectRunner
    exec "$python" "$root/examples/classify_table.py" evenshard-example/dataset
elif [[ $1 == test ]]; then
    cd "$root"
    # Where Python may write no bytecode, each process that a test starts would compile the source.
    "$python" -m compileall -q beam_jobs readers tfrecord_io
    exec "$python" -m pytest --numprocesses=auto --maxprocesses=4 --dist=worksteal "${@:2}"
else
    exec "$python" -m beam_jobs.build "$@"
fi
