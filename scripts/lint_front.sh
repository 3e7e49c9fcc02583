#!/usr/bin/env bash
# Lints the cards' JavaScript and CSS, and checks their format. `--write FILE...` mends those files. It needs Node's npx.
set -euo pipefail
cd "$(dirname "$0")/.."
exec npx --yes @biomejs/biome@2.6.9 check --error-on-warnings "$@"
