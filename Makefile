# Each target installs what it needs: Debian packages, and a virtual environment in .venv.
PYTHON ?= python3
MANIFEST ?= examples/sentences.csv
JOBS ?= $(shell nproc)
# How far clang's analyzer explores each function. Its own default, 225000, takes several minutes more.
ANALYZER_NODES ?= 20000

# Without bytecode each start of torch or a framework takes several times as long.
unexport PYTHONDONTWRITEBYTECODE

BIN := $(CURDIR)/.venv/bin
PIP := $(BIN)/python -m pip install -q
WORKERS = 3
# Idle threads of NumPy and torch spin, and take the cores from other tests.
PYTEST := env OMP_NUM_THREADS=1 $(BIN)/pytest -q -n $(WORKERS) --dist loadfile --no-loadscope-reorder
CASES = not long
LANE = $(MAKE) --no-print-directory -o tools -o release WORKERS=2 CASES='not long and not further'
OFFLINE := tests/support/offline
BUILD_PACKAGES := build-essential cmake ninja-build pkg-config python3-dev python3-venv ca-certificates \
	libuv1-dev liblmdb-dev libmsgpack-dev libxxhash-dev libjansson-dev libutf8proc-dev zlib1g-dev libzstd-dev libespeak-ng-dev
TEST_PACKAGES := libcmocka-dev espeak-ng systemd clang libclang-rt-dev zsh fish bindfs fuse3 squashfs-tools squashfuse erofs-utils iproute2 locales
C_FILES = $(shell find proto daemon client tests examples -name '*.[ch]')
TIDIED = $(filter %.c,$(C_FILES))
BASE ?= HEAD
ASSERT = ON

.PHONY: demo dist check test test-c test-sanitized test-threads test-fuzz test-python test-remote test-long test-bench test-frameworks \
	test-main-frameworks test-cluster test-systemd test-dist fuzzers fuzz mutations faults bench bench-tools lint format \
	test-gpu bench-gpu gpu-tools clean package tools release
.NOTPARALLEL:

demo: package
	@scripts/install-packages espeak-ng
	$(BIN)/python examples/demo.py "$(MANIFEST)"

# What has run against the sanitized programs is left out of the second run. Three files skip tests there.
ONCE = -k "not integration or slow or extras or test_export or test_json_files or test_mounts"
ifdef ALL
# One part after another, since load makes a few tests less steady.
test: NOT_AGAIN = $(ONCE)
test: test-c test-sanitized test-threads test-fuzz test-python test-remote
else
# Many tests wait more than they compute, so two lanes run side by side. A shell would shield the first from Ctrl-C.
test: tools release build/kaldi build/minio
	env --default-signal=INT $(LANE) test-c test-sanitized test-threads test-fuzz >build/first-lane.log 2>&1 & \
		$(LANE) test-python test-remote NOT_AGAIN='$(ONCE)'; \
		second=$$?; wait $$!; first=$$?; cat build/first-lane.log; [ $$first = 0 ] && [ $$second = 0 ]
endif

# The quick loop. clang-tidy, the one slow linter, sees only the C files that differ from $(BASE).
check: TIDIED = $(wildcard $(shell git diff --name-only $(BASE) -- '*.c'; git ls-files -o --exclude-standard '*.c'))
check: lint
	$(call build,release)
	ctest --test-dir build/release -j $(JOBS) --output-on-failure -E 'allocations|consistency'
	$(PYTEST) -m "not slow and not long" -k "not test_training and not allocations and not campaign"

# $(call configure,DIRECTORY,OPTIONS)
configure = cmake -S . -B build/$(1) -G Ninja --log-level=WARNING -DPHONOCACHE_TESTS=ON -DPHONOCACHE_WERROR=ON $(2)
build = cmake --build build/$(1) -j $(JOBS) -- --quiet
SANITIZED = -DPHONOCACHE_SANITIZE=address$(COMMA)undefined -DCMAKE_BUILD_TYPE=Debug

release: tools
	$(call configure,release)
	$(call build,release)

test-c: release
	ctest --test-dir build/release -j $(JOBS) --output-on-failure

test-sanitized: tools
	$(call configure,asan,$(SANITIZED))
	$(call build,asan)
	ctest --test-dir build/asan -j $(JOBS) --output-on-failure -E allocations
	PHONOCACHE_TEST_PROGRAMS=$(CURDIR)/build/asan/bin PHONOCACHE_TEST_TOOLS=$(CURDIR)/build/asan/bin \
		$(PYTEST) tests/integration -m "not slow and $(CASES)"

# Older ThreadSanitizers cannot start under a newer kernel's address randomisation.
test-threads: tools
	$(call configure,tsan,-DPHONOCACHE_SANITIZE=thread -DCMAKE_BUILD_TYPE=Debug)
	cmake --build build/tsan -j $(JOBS) -t phonocached phonocache test_reader -- --quiet
	TSAN_OPTIONS=halt_on_error=1 setarch -R build/tsan/tests/test_reader
	PHONOCACHE_TEST_PROGRAMS=$(CURDIR)/build/tsan/bin TSAN_OPTIONS=halt_on_error=1 setarch -R \
		$(PYTEST) -m "not slow and $(CASES)" $(addprefix tests/integration/test_,model.py leases.py space.py protocol.py)

test-python: release build/kaldi
	$(PYTEST) -m "$(CASES)" $(NOT_AGAIN)

test-remote: tools build/minio
	OMP_NUM_THREADS=1 $(OFFLINE) $(BIN)/pytest -q -n 3 -m "$(CASES)" tests/remote

test-long: tools build/minio
	$(call configure,asan,$(SANITIZED))
	$(call build,asan)
	ctest --test-dir build/asan --output-on-failure -R allocations
	$(PYTEST) --timeout 900 -m long
	$(OFFLINE) $(BIN)/pytest -q -m long tests/remote

# $(call framework,ENVIRONMENT,PYTEST_ARGUMENTS)
framework = PHONOCACHE_TEST_PROGRAMS=$(BIN) build/frameworks/$(1)/bin/python -m pytest -q $(2)
MAIN_FRAMEWORKS := $(foreach name,coqui speechbrain lhotse recipes staleness trainers corpora models guides drawn_tensors,tests/frameworks/test_$(name).py)

test-main-frameworks: tools build/frameworks/main/ready
	$(call framework,main,-n 2 --dist loadfile -m "not long" $(MAIN_FRAMEWORKS))

test-frameworks: test-main-frameworks $(foreach name,espnet fairseq piper torchcodec,build/frameworks/$(name)/ready)
	$(call framework,main,-m long $(MAIN_FRAMEWORKS))
	$(call framework,espnet,tests/frameworks/test_espnet.py)
	$(call framework,fairseq,tests/frameworks/test_fairseq.py)
	$(call framework,piper,tests/frameworks/test_piper.py)
	$(call framework,torchcodec,tests/frameworks/test_torchcodec.py)

build/frameworks/%/ready: tests/frameworks/%.txt $(wildcard tests/frameworks/*.conda.txt) scripts/make-environment
	scripts/make-environment $*

dist: package
	@scripts/install-packages dpkg-dev
	packaging/make-wheel
	packaging/make-deb $(BIN)

test-dist: dist test-c
	@scripts/install-packages debootstrap git
	tests/dist/run
	tests/dist/pythons

# The reference for Kaldi's formats. Without micromamba those tests are skipped.
build/kaldi:
	if command -v micromamba >/dev/null; then micromamba create -q -y -p $(CURDIR)/$@ --override-channels -c conda-forge 'kaldi=*=cpu*'; fi

# The server for the tests of S3, which are skipped without micromamba.
build/minio:
	if command -v micromamba >/dev/null; then micromamba create -q -y -p $(CURDIR)/$@ --override-channels -c conda-forge minio-server; fi

test-cluster: tools build/minio build/frameworks/ray/ready
	@scripts/install-packages slurm-wlm munge
	$(OFFLINE) $(BIN)/pytest -q tests/cluster/test_slurm.py
	$(OFFLINE) env $(call framework,ray,tests/cluster/test_ray.py)

fuzzers: tools
	$(call configure,fuzz,-DCMAKE_C_COMPILER=clang -DCMAKE_BUILD_TYPE=Debug -DCMAKE_C_FLAGS=-O1 -DPHONOCACHE_SANITIZE=fuzzer-no-link$(COMMA)address$(COMMA)undefined)
	cmake --build build/fuzz -j $(JOBS) -t fuzzers -- --quiet

test-fuzz: fuzzers
	PYTHONPATH=tests $(BIN)/python tests/fuzz/run.py build/fuzz/bin -runs=2000

fuzz: fuzzers
	PYTHONPATH=tests $(BIN)/python tests/fuzz/run.py build/fuzz/bin -max_total_time=600

mutations: tools
	$(BIN)/python tests/faults/mutations.py

faults: tools
	PYTHONPATH=tests $(BIN)/python tests/faults/campaigns.py kills 1000
	PYTHONPATH=tests $(BIN)/python tests/faults/campaigns.py damage 2000
	PYTHONPATH=tests $(BIN)/python tests/faults/campaigns.py housekeeping 500

test-systemd:
	tests/systemd/run

lint: tools
	@$(BIN)/clang-format --dry-run --Werror $(C_FILES)
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	$(BIN)/mypy
	PYTHONPATH=client/python $(BIN)/lint-imports --no-cache
	$(call configure,release)
	@scripts/run-clang-tidy $(BIN) $(JOBS) $(ANALYZER_NODES) $(TIDIED)

format: tools
	$(BIN)/clang-format -i $(C_FILES)
	$(BIN)/ruff format

BENCH_PYTHON := build/frameworks/main/bin/python
BENCH := $(OFFLINE) env HF_HUB_OFFLINE=1 PYTHONPATH=tests PHONOCACHE_TEST_PROGRAMS=$(BIN) $(BENCH_PYTHON) -m bench

bench: ASSERT = OFF
bench: bench-tools build/minio
	$(BENCH) $(PARTS)

test-bench: bench-tools
	$(BENCH) --quick --chart build/chart.svg >/dev/null

# The benchmark prefers a valkey-server on $PATH, which Debian 12 lacks. It has no network, so its model is fetched here.
bench-tools: tools build/frameworks/main/ready
	@scripts/install-packages redis-server memcached
	$(PIP) -r tests/bench/requirements.txt
	PYTHONPATH=examples $(BENCH_PYTHON) -c 'from hidden_states import CONFIG, HiddenStates; HiddenStates(**CONFIG)'
	$(call configure,release)
	cmake --build build/release -j $(JOBS) -t bare_loop -- --quiet

# The torch in .venv is for the CPU, which is enough for REHEARSE=1. GPU_PYTHON names a Python that has phonocache,
# torch and tests/gpu/requirements.txt already.
GPU_BIN := $(if $(REHEARSE),$(BIN),$(CURDIR)/build/gpu/bin)
ON_GPU := env PYTHONPATH=tests PHONOCACHE_TEST_DEVICE=$(if $(REHEARSE),cpu,cuda) $(or $(GPU_PYTHON),$(GPU_BIN)/python)

test-gpu: $(if $(GPU_PYTHON),,gpu-tools)
	$(ON_GPU) -m pytest -q tests/gpu

# The second run has a GPU's share of a node's cores.
bench-gpu: $(if $(GPU_PYTHON),,gpu-tools)
	$(ON_GPU) -m bench.gpu $(PARTS)
	$(if $(PARTS)$(REHEARSE),,taskset -c "$$($(PYTHON) -c 'import os; print(*sorted(os.sched_getaffinity(0))[:2], sep=",")')" \
		$(ON_GPU) -m bench.gpu feed crops train)

gpu-tools: $(if $(REHEARSE),package)
ifndef REHEARSE
	@test -e /dev/nvidiactl -o -e /dev/kfd || \
		{ echo "This machine has no GPU, so nothing was run. REHEARSE=1 runs the code on the CPU." >&2; exit 1; }
	@scripts/install-packages $(BUILD_PACKAGES)
	$(PYTHON) -m venv build/gpu
	$(GPU_BIN)/python -m pip install -q '.[torch]'
endif
	$(GPU_BIN)/python -m pip install -q -r tests/gpu/requirements.txt

clean:
	rm -rf build .venv

package:
	@scripts/install-packages $(BUILD_PACKAGES)
	@$(MAKE) -s .venv/ready
	$(PIP) --no-build-isolation -Cbuild-dir=build/python -Ccmake.define.PHONOCACHE_WERROR=$(if $(WERROR),ON,OFF) \
		-Ccmake.define.PHONOCACHE_ASSERT=$(if $(WERROR),$(ASSERT),OFF) .

tools: WERROR := 1
tools: package
	@scripts/install-packages $(TEST_PACKAGES)
	$(PIP) -r tests/requirements.txt

.venv/ready: scripts/install-torch
	$(PYTHON) -m venv .venv
	$(PIP) "pip>=23.1" "scikit-build-core>=0.11" "numpy>=2"
	scripts/install-torch $(BIN)/python
	touch $@

COMMA := ,
