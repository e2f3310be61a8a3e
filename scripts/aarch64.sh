#!/usr/bin/env bash
# Cross-compiles keyfold for 64-bit Arm, and runs the C++ tests and `keyfold check` under qemu.
set -euo pipefail
cd "$(dirname "$0")/.."
work=$PWD/build/aarch64
root=$work/root site=$work/site

if [[ ! -x $work/python ]]; then
  echo "Unpacking Debian's Python, GoogleTest and Highway for arm64 into build/aarch64"
  mkdir -p "$work"/apt/{lists,archives}/partial "$root"
  # With a state of its own, apt changes nothing on this system.
  apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Debug::NoLocking=1
    -o Dir::State="$work/apt" -o Dir::State::status=/dev/null -o Dir::Cache="$work/apt"
    -o APT::Sandbox::User="$(id -un)")
  "${apt[@]}" update
  "${apt[@]}" install --download-only --no-install-recommends \
    python3-dev libgomp1 libstdc++6 libgtest-dev libhwy-dev
  # The cross compiler has its own C headers, and the two sets do not mix.
  rm "$work"/apt/archives/{libc6-dev,linux-libc-dev}_*
  for package in "$work"/apt/archives/*.deb; do dpkg-deb --extract "$package" "$root"; done
  pip install -q --no-compile --target "$site" --only-binary :all: --platform manylinux_2_28_aarch64 \
    --python-version "$(readlink "$root/usr/bin/python3" | tr -d a-z)" --group build
  printf '#!/bin/sh\nexec qemu-aarch64 %q "$@"\n' "$root/usr/bin/python3" >"$work/python"
  chmod +x "$work/python"
fi

export QEMU_LD_PREFIX=$root PYTHONPATH=$site PYTHONHOME=$root/usr OMP_WAIT_POLICY=passive
cmake -B "$work/build" -G Ninja --log-level=WARNING -DCMAKE_SYSTEM_NAME=Linux \
  -DCMAKE_SYSTEM_PROCESSOR=aarch64 -DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++ \
  -DCMAKE_FIND_ROOT_PATH="$root" -DCMAKE_CXX_FLAGS="-isystem $root/usr/include" \
  -DCMAKE_CROSSCOMPILING_EMULATOR=qemu-aarch64 -DPython_EXECUTABLE="$work/python" -DSKBUILD=ON \
  -DCMAKE_SKIP_BUILD_RPATH=ON \
  -DKEYFOLD_{PYTHON,TESTS,WERROR}=ON -DKEYFOLD_{CUDA,ONNX,XLA}=OFF
cmake --build "$work/build" --target _core keyfold_tests
cmake --install "$work/build" --prefix "$site" >/dev/null
cp -r python/keyfold "$site"
ctest --test-dir "$work/build" -R '^keyfold_tests_' --output-on-failure -j "$(nproc)"
"$work/python" -m keyfold check
