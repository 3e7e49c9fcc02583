#!/usr/bin/env bash
# Lints the cards' JavaScript and CSS, and checks their format and types. It needs Node's npx.
# `--write FILE...` mends those files.
set -euo pipefail
cd "$(dirname "$0")/.."
npx --yes @biomejs/biome@2.6.9 check --error-on-warnings "$@"
npx --yes -p typescript@5.9.3 tsc --project tsconfig.json
