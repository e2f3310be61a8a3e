# Every target sets up what it needs: system packages, then .venv, then the build in build/.
SHELL := bash
PYTHON ?= python3
JOBS ?= $(shell nproc)
CMAKE_OPTIONS ?=
FUZZ_SECONDS ?= 600
# A development build has code for one GPU: this machine's, or else sm_80 and its PTX.
GPU ?= $(or $(shell nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2>/dev/null | \
  tr -d . | grep -x '[0-9]*' | sort -n | head -1),80)
SHIPPED_GPUS ?= 75,80,90,100,120
# What `wheel` and `gpu-bundle` are built with. Empty means the system's compilers.
SHIP_TOOLS ?= scripts/with-portable-tools.sh
HAS_GPU = $(shell nvidia-smi --list-gpus 2>/dev/null | grep -c ^GPU)

export PATH := $(CURDIR)/.venv/bin:$(PATH)
export CMAKE_BUILD_PARALLEL_LEVEL := $(JOBS)
export CMAKE_CXX_COMPILER_LAUNCHER := ccache
export CMAKE_CUDA_COMPILER_LAUNCHER := ccache
# Every build names the compiler alike, so that they share the cache.
export CXX
export CCACHE_BASEDIR := $(CURDIR)
# Packages are installed uncompiled, so that only the modules in use are compiled, once.
unexport PYTHONDONTWRITEBYTECODE

SYSTEM := scripts/system-packages.sh
CPP_FILES = $(shell find include src python tests examples \
  -name '*.h' -o -name '*.cpp' -o -name '*.cu' -o -name '*.cuh')
pip_options = $(patsubst -D%,-Ccmake.define.%,$(CMAKE_OPTIONS) $(1))
install = pip install -q --no-build-isolation --no-deps -e . -Cbuild-dir=build/dev \
  $(call pip_options,-DKEYFOLD_CUDA_GPUS=$(GPU) $(1))
ship = $(SHIP_TOOLS) $(1) $(call pip_options,-DKEYFOLD_CUDA_GPUS=$(SHIPPED_GPUS))

.PHONY: install quick-install test-build test demo bench sanitize-build sanitize races fuzz lint format \
  stress test-paddle test-mindspore record-torch-scatter wheel gpu-bundle source-installs consumer \
  aarch64 clang docs clean

install: .venv/group-build  ## The Python package and the keyfold command, in .venv
	@echo "Building keyfold; the first time takes a few minutes"
	$(call install)

test-build: .venv/group-build .venv/group-test
	@$(SYSTEM) libgtest-dev
	@echo "Building keyfold and its tests; the first time takes several minutes"
	$(call install,-DKEYFOLD_TESTS=ON -DKEYFOLD_ONNX=ON -DKEYFOLD_XLA=ON)

test: test-build  ## The C++ and Python tests
	OMP_WAIT_POLICY=passive ctest --test-dir build/dev --output-on-failure -j $(JOBS)
	OMP_WAIT_POLICY=passive pytest -q -n $(JOBS) --maxprocesses 4 --dist loadfile
	@echo "The GPU tests again, on the simulator"
	LD_PRELOAD=$(CURDIR)/build/dev/tests/cuda/libkeyfold_simulated.so OMP_WAIT_POLICY=passive \
	  pytest -q -n $(JOBS) --maxprocesses 4 -k "cuda and not benchmark"

demo: .venv/group-build .venv/group-demo  ## The main job on real text: make demo [FILES="a.txt b.txt"]
	@python -c 'import keyfold' 2>/dev/null || $(MAKE) --no-print-directory quick-install
	python examples/words.py $(FILES)

quick-install: .venv/group-build  ## As install, but sooner: for this processor, without the ONNX and JAX plug-ins
	@mkdir -p build
	@echo "Building keyfold for this machine; make install builds all of it"
	@set -o pipefail; pip install -v --no-build-isolation --no-deps -e . -Cbuild-dir=build/quick \
	  $(call pip_options,-DKEYFOLD_QUICK=ON -DKEYFOLD_ONNX=OFF -DKEYFOLD_XLA=OFF -DKEYFOLD_CUDA_GPUS=$(GPU)) \
	  $(if $(filter 0,$(HAS_GPU)),-Ccmake.define.KEYFOLD_CUDA=OFF) 2>&1 | tee build/quick.log | \
	  grep --line-buffered -oE '\[[0-9]*0/[0-9]+\]' || { tail -n 40 build/quick.log; exit 1; }

bench: install .venv/group-test .venv/group-paddle .venv/group-mindspore  ## Measures and rewrites docs/benchmarks.md, in about 40 minutes
	keyfold bench --seconds 0.3 --json build/usual.json
	keyfold bench --suite scaling --suite sweep --seconds 0.06 --json build/long.json
	keyfold bench --suite paddle --seconds 0.3 --json build/paddle.json
	keyfold bench --suite mindspore --seconds 0.3 --json build/mindspore.json
	keyfold bench $(patsubst %,--load build/%.json,paddle mindspore usual long) \
	  --json docs/benchmarks.json --page docs/benchmarks.md >/dev/null

sanitize-build: .venv/created
	@$(SYSTEM) clang libclang-rt-dev libomp-dev libgtest-dev
	cmake --preset sanitize --log-level=WARNING
	cmake --build --preset sanitize -- --quiet

sanitize: sanitize-build  ## The C++ tests and a short fuzzing run, under AddressSanitizer and UBSan
	ctest --preset sanitize -j $(JOBS)

# ThreadSanitizer's memory layout does not allow for the address randomisation of newer kernels.
races: .venv/created  ## The C++ tests under ThreadSanitizer
	@$(SYSTEM) clang libclang-rt-dev libomp-dev libgtest-dev
	cmake --preset races --log-level=WARNING
	cmake --build --preset races -- --quiet
	setarch -R ctest --preset races -j $(JOBS)

fuzz: sanitize-build  ## A long fuzzing run
	mkdir -p build/corpus
	cd build && sanitize/tests/fuzz/keyfold_fuzz -max_len=256 -max_total_time=$(FUZZ_SECONDS) corpus

lint: .venv/group-build .venv/group-lint  ## clang-format, ruff, mypy, import-linter and clang-tidy
	@$(SYSTEM) clang clang-format clang-tidy libclang-rt-dev libomp-dev libgtest-dev
	@clang-format --dry-run -Werror $(CPP_FILES)
	ruff format --check
	ruff check
	mypy
	PYTHONPATH=python lint-imports --no-cache --no-logo
	cmake --preset lint --log-level=WARNING
	run-clang-tidy -quiet -j $(JOBS) -p build/lint '^$(CURDIR)/(src|python|tests|examples)/' \
	  >build/lint/tidy.log 2>&1 || { grep -v -e '^clang-tidy' -e ' generated.$$' build/lint/tidy.log; exit 1; }

format: .venv/group-lint
	@$(SYSTEM) clang-format
	@clang-format -i $(CPP_FILES)
	ruff format

stress: test-build  ## Sizes past 2^32 elements, and growth at ten times the usual size; needs 22 GB
	pytest -q -m stress
	python bench/growth.py

# MindSpore cannot be imported after Paddle, so each has a process of its own.
test-paddle test-mindspore: test-%: test-build .venv/group-%  ## The tests that need that framework
	OMP_WAIT_POLICY=passive pytest -q -m $* $(addprefix tests/python/,eager \
	  arrays/test_printing_paddle.py promise/test_attention.py project/test_docs.py project/test_bench.py)

record-torch-scatter: .venv/group-test  ## Compiles torch_scatter and stores its answers for the tests
	FORCE_ONLY_CPU=1 pip install -q --no-build-isolation --no-deps --target build/peers torch_scatter==2.1.2
	PYTHONPATH=build/peers python tests/python/support/torch_scatter_answers.py

wheel: .venv/group-build .venv/group-ship  ## An sdist and wheels in dist/, each tried in a new environment
	$(call ship,scripts/wheel.sh)

gpu-bundle: .venv/created  ## A folder that tests and measures keyfold on a GPU host: [BUNDLE_PYTHON=python3.12]
	@$(SYSTEM) libgtest-dev
	$(call ship,scripts/gpu-bundle.sh)

source-installs: .venv/group-build .venv/group-ship  ## pip install from the sdist and from a git URL
	scripts/source-installs.sh

consumer: .venv/group-build  ## A C++ program against the installed CMake package
	scripts/consumer.sh -DKEYFOLD_CUDA_GPUS=$(GPU) $(CMAKE_OPTIONS)

aarch64: .venv/created  ## The C++ tests and the digests on NEON, cross-compiled and under qemu
	@$(SYSTEM) g++-aarch64-linux-gnu qemu-user
	scripts/aarch64.sh

clang: .venv/group-build  ## The C++ tests and the digests of an optimised build by Clang, without warnings
	@$(SYSTEM) clang libomp-dev libgtest-dev
	CXX=clang++ pip wheel -q --no-build-isolation --no-deps -w build/clang -Cbuild-dir=build/clang . \
	  $(call pip_options,-DKEYFOLD_TESTS=ON -DKEYFOLD_WERROR=ON -DKEYFOLD_CUDA=OFF)
	OMP_WAIT_POLICY=passive ctest --test-dir build/clang -E fuzz --output-on-failure -j $(JOBS)
	scripts/try-install.sh $(CURDIR)/build/clang/*.whl

docs: .venv/group-docs  ## The manual as a site, in build/site. A broken link is an error
	@rm -rf build/pages && mkdir -p build/pages && cp -r *.md docs examples build/pages
	mkdocs build --strict

clean:
	rm -rf build dist

.venv/created:
	@$(SYSTEM) g++ cmake ninja-build ccache libhwy-dev python3-dev python3-venv
	$(PYTHON) -m venv .venv
	.venv/bin/pip install -q 'pip>=25.1'
	@touch $@

.venv/group-%: pyproject.toml | .venv/created
	@echo "Installing the $* group of pyproject.toml into .venv"
	.venv/bin/pip install -q --no-compile --group $*
	@touch $@
