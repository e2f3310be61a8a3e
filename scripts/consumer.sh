#!/usr/bin/env bash
# Installs the C++ library into a new prefix, then builds and runs an example against it.
set -euo pipefail
cd "$(dirname "$0")/.."

elsewhere=$(mktemp -d)
trap 'rm -rf "$elsewhere"' EXIT
cmake --preset release --log-level=WARNING "$@"
cmake --build --preset release >"$elsewhere/build.log" || { cat "$elsewhere/build.log"; exit 1; }
cmake --install build/release --prefix "$elsewhere/prefix" >/dev/null
cp -r examples/cpp "$elsewhere/example"
cd "$elsewhere"
cmake -S example -B build -G Ninja --log-level=WARNING -DCMAKE_PREFIX_PATH="$PWD/prefix"
cmake --build build
build/mean_by_key
