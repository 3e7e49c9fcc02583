#!/usr/bin/env bash
# Every check of the project. `make test` runs this in an environment with the dev extra.
set -euo pipefail
cd "$(dirname "$0")/.."
unset ANTHROPIC_API_KEY NOTEBOOK_AGENT_OFFLINE NOTEBOOK_AGENT_INTERACTIVE
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

python -m compileall -q notebook_agent  # Many tests start a process, which may not write its own bytecode.

echo "== lint, types and layers"
ruff check .
ruff format --check --quiet .
mypy
mypy notebooks/*.py
mypy scripts benchmarks
lint-imports | tail -n 3

echo "== the cards' JavaScript and CSS"
if command -v npx >/dev/null; then
    bash scripts/lint_front.sh
else
    echo "skipped: there is no npx on PATH"
    [ -z "${NOTHING_SKIPS:-}" ]
fi

echo "== the example project"
notebook-agent validate --strict
notebook-agent test --strict | tail -n 1
notebook-agent test --reject | tail -n 1
notebook-agent test orders --surface http | tail -n 1
notebook-agent eval
notebook-agent coverage --fail-under 100
notebook-agent mutate --fail-under 100

echo "== notebooks"
for notebook in notebooks/*.ipynb; do
    NOTEBOOK_AGENT_OFFLINE=1 papermill "$notebook" "$scratch/out.ipynb" --cwd notebooks --no-progress-bar \
        2>"$scratch/log" || { cat "$scratch/log"; exit 1; }
    echo "papermill ran $notebook"
done
NOTEBOOK_AGENT_OFFLINE=1 pytest --quiet --nbval notebooks/*.ipynb

echo "== every branch of the engine, conditions and templates"
export COVERAGE_FILE="$scratch/coverage"
coverage run -m pytest --quiet -p no:nbval tests/engine
coverage report

echo "== tests"
pytest --quiet --numprocesses 2 --dist worksteal --ignore tests/engine
