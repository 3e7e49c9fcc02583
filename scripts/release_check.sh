#!/usr/bin/env bash
# Installs the committed HEAD as users would, in clean environments outside the checkout.
# OLDEST and NEWEST name the Pythons to use. With the argument `colab`, only the check on Colab's versions runs.
set -euo pipefail
source=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
git clone --quiet "$source" clone

environment() {
    "$2" -m venv "$1"
    "$1/bin/pip" install --quiet --disable-pip-version-check "${@:3}"
}

first_project() (
    export PATH="$scratch/$1/bin:$PATH"
    notebook-agent init "project-$1" >/dev/null
    cd "project-$1"
    notebook-agent test --strict | tail -n 1
    papermill tickets.ipynb out.ipynb --no-progress-bar --log-level ERROR
    pytest --quiet --nbval tickets.ipynb | tail -n 1
)

on_colab_pins() (
    echo "== the notebooks, on the versions that Colab pins"
    environment colab "${OLDEST:-python3.11}" "./clone[ci,eval,learn,pdf]" ipython==7.34.0 ipykernel==6.17.1 ipywidgets==7.7.1
    first_project colab
    (cd project-colab && PATH="$scratch/colab/bin:$PATH" python "$source/scripts/open_widgets.py")
    git clone --quiet "$source" clone-colab  # The notebooks write files.
    cd clone-colab
    export PATH="$scratch/colab/bin:$PATH" NOTEBOOK_AGENT_OFFLINE=1
    for notebook in notebooks/*.ipynb; do
        papermill "$notebook" "$scratch/out.ipynb" --cwd notebooks --no-progress-bar --log-level ERROR
        echo "papermill ran $notebook"
    done
)

on_colab_pins
[ "${1:-}" != colab ] || exit 0

echo "== make demo as the first command"
make -C clone demo PYTHON="${OLDEST:-python3.11}" | tail -n 3

echo "== the wheel, with the lowest declared versions"
clone/.venv/bin/pip wheel --quiet --disable-pip-version-check --no-deps --wheel-dir dist ./clone
lowest=$(sed -nE '/^dependencies/,/^]/s/^ +"([^>]+)>=([0-9.]+).*/\1==\2/p' clone/pyproject.toml)
# shellcheck disable=SC2086
environment lowest "${OLDEST:-python3.11}" "$(echo dist/*.whl)[dev]" $lowest
first_project lowest

for extra in "" ci dask embedding eval google http lab learn mistral notices openai parquet pdf postgres; do
    echo "== the wheel with ${extra:-no extra} alone"
    environment alone "${OLDEST:-python3.11}" "$(echo dist/*.whl)${extra:+[$extra]}"
    PATH="$scratch/alone/bin:$PATH" python clone/scripts/try_extras.py $extra
    rm -rf alone
done

echo "== from git, on the newest Python"
environment newest "${NEWEST:-python3.13}" "notebook_agent[dev] @ git+file://$scratch/clone"
first_project newest

for name in lowest newest; do
    echo "== the tests against the $name install"
    (cd clone && "$scratch/$name/bin/pytest" --quiet --numprocesses 2 --dist worksteal | tail -n 20)
done

echo "== without anthropic"
newest/bin/pip uninstall --quiet --yes anthropic
(cd project-newest && ../newest/bin/notebook-agent test | tail -n 1)
