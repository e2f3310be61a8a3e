#!/usr/bin/env bash
# Runs a command with conda-forge's CUDA 12.9 as its compiler. What that builds runs on drivers from
# 525 on, where CUDA 13 needs 580.
set -euo pipefail
toolkit=$(cd "$(dirname "$0")/.." && pwd)/build/cuda-12

if [[ ! -x $toolkit/bin/nvcc ]]; then
  if ! command -v micromamba >/dev/null; then
    echo "micromamba is not installed, so CUDA 12.9 cannot be; using the nvcc on the PATH, if any"
    exec "$@"
  fi
  echo "Installing CUDA 12.9 from conda-forge into build/cuda-12"
  micromamba create -q -y -p "$toolkit" --override-channels -c conda-forge \
    cuda-version=12.9 cuda-nvcc-impl cuda-cudart-static
fi
CUDACXX=$toolkit/bin/nvcc exec "$@"
