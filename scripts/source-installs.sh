#!/usr/bin/env bash
# Tries pip's two ways to build keyfold from source: the sdist, and the git URL of the last commit.
set -euo pipefail
cd "$(dirname "$0")/.."

folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
python -m build --sdist --no-isolation -o "$folder" . >/dev/null
for source in "$folder"/*.tar.gz "git+file://$PWD"; do
  echo "Building and installing $source; this takes several minutes"
  scripts/try-install.sh "$source"
done
