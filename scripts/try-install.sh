#!/usr/bin/env bash
# Installs keyfold from a file or URL into a new environment outside the checkout, and runs its check,
# the main job and a C++ program there.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)

elsewhere=$(mktemp -d)
trap 'rm -rf "$elsewhere"' EXIT
cd "$elsewhere"
"${PYTHON:-python}" -m venv env
env/bin/pip install -q --no-cache-dir "$1"
env/bin/keyfold info
env/bin/keyfold check
env/bin/pip install -q scipy  # The demo races it.
env/bin/python "$checkout/examples/words.py" "$checkout"/docs/*.md

unset CXX LDFLAGS  # A user's program has the system's compiler.
cmake -S "$checkout/examples/cpp" -B build -G Ninja --log-level=WARNING \
  -Dkeyfold_DIR="$(env/bin/keyfold info --cmake-dir)"
cmake --build build >/dev/null
build/mean_by_key
