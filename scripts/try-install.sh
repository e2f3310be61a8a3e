#!/usr/bin/env bash
# Installs keyfold from a file or URL into a new environment outside the checkout, and runs the
# main job there.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)

elsewhere=$(mktemp -d)
trap 'rm -rf "$elsewhere"' EXIT
cd "$elsewhere"
python -m venv env
env/bin/pip install -q --no-cache-dir "$1"
env/bin/keyfold info
env/bin/pip install -q scipy  # The demo races it.
env/bin/python "$checkout/examples/words.py" "$checkout"/docs/*.md
