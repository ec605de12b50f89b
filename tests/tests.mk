.PHONY: test test-unit test-sim test-e2e test-slow test-extra test-asan test-asan-short test-tsan nats-servers unordered lint format coverage

UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/test_*.c))
SIM := $(BUILD)/tests/sim/sim
SIM_OBJECTS := $(patsubst %.c,$(BUILD)/%.o,$(wildcard tests/sim/*.c))
SEEDS ?= 3000
# A test mostly waits for a lease, a window or an election, so there are more workers than cores.
WORKERS ?= 8
UNORDERED := $(BUILD)/unordered
# Without stored bytecode, every worker of every run compiles all the tests again.
PYTEST = PYTHONDONTWRITEBYTECODE= TEST_OUTBOXD=$(abspath $(BIN)) TEST_OUTBOXD_UNORDERED=$(abspath $(UNORDERED)/outboxd) \
	$(PYTHON) -m pytest -c tests/pytest.ini -n $(WORKERS) --durations=10
SELECT ?= not extra and not slow
E2E ?= tests/e2e
ASAN := -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer -U_FORTIFY_SOURCE

test: ## Unit tests, the simulation, and end-to-end tests on real servers
	@deploy/deps.sh build test
	@$(SUBMAKE) test-unit test-sim
	@$(SUBMAKE) test-e2e

test-unit: $(UNIT_TESTS)
	@set -e; for test in $^; do $$test; done

test-sim: $(SIM) unordered
	$(SIM) 1 $(SEEDS)
	@! $(UNORDERED)/sim 1 50 2>/dev/null || { echo 'the simulation missed a broken order'; exit 1; }

test-e2e: $(BIN) unordered
	$(PYTEST) -m "$(SELECT)" $(E2E)

test-slow: ## The long end-to-end tests: crowds, large backlogs, hundreds of reconnects, the demo
	@deploy/deps.sh build test
	@$(SUBMAKE) SELECT='slow and not extra' test-e2e

test-extra: all nats-servers ## The tests that need a newer nats-server, Node.js, Chromium, promtool or other drivers
	@deploy/deps.sh test drivers migration-tools monitoring
	@$(SUBMAKE) unordered
	$(PYTEST) -m extra tests/e2e

test-asan: ## The tests that run C, under AddressSanitizer and UBSan
	@deploy/deps.sh build test
	@$(SUBMAKE) BUILD=build/asan VARIANT='$(ASAN)' SEEDS=300 test-unit test-sim
	@$(SUBMAKE) BUILD=build/asan VARIANT='$(ASAN)' SELECT='not extra and not slow and not no_c' test-e2e

test-asan-short: ## The same for an eighth of each file's end-to-end tests
	@$(SUBMAKE) E2E='--every 8 tests/e2e' test-asan

test-tsan: ## The tests of the hand-over between threads, under ThreadSanitizer
	@$(SUBMAKE) BUILD=build/tsan VARIANT='-fsanitize=thread -U_FORTIFY_SOURCE' SELECT=threads test-e2e

coverage: ## Line coverage of the C source by `make test` (needs gcovr)
	@$(SUBMAKE) BUILD=build/coverage CFLAGS='-O0 -g' VARIANT='--coverage -fprofile-update=atomic' SEEDS=100 test
	gcovr --root . --filter service/ build/coverage

# Debian 12's own nats-server is 2.9, on which a cluster is not safe.
NATS_SERVERS := $(or $(TEST_NATS_SERVERS),build/nats)
nats-servers: $(NATS_SERVERS)/trixie/nats-server $(NATS_SERVERS)/forky/nats-server

$(NATS_SERVERS)/%/nats-server:
	tests/chaos/fetch-nats.sh $* $(@D)

# A build without the one-unacknowledged-event rule, which the order checks must reject.
unordered: $(UNORDERED)/outboxd $(UNORDERED)/sim

# They come before the archive, so the linker takes them in place of its own.
UNORDERED_OBJECTS := $(patsubst %.c,$(UNORDERED)/%.o,$(filter service/relay/%,$(SOURCES)))
$(UNORDERED_OBJECTS): $(UNORDERED)/%.o: %.c $(BUILD)/%.o
	@mkdir -p $(@D)
	$(COMPILE) -DRELAY_MUTANT_UNORDERED -c -o $@ $<

$(UNORDERED)/outboxd: $(BUILD)/service/main.o $(UNORDERED_OBJECTS) $(ARCHIVE)
	$(CC) $(CFLAGS) $(VARIANT) -o $@ $^ $(LIBS)

$(UNORDERED)/sim: $(SIM_OBJECTS) $(UNORDERED_OBJECTS) $(ARCHIVE)
	$(CC) $(CFLAGS) $(VARIANT) -o $@ $^ $(LIBS)

$(UNIT_TESTS): $(BUILD)/%: $(BUILD)/%.o $(ARCHIVE)
	$(CC) $(CFLAGS) $(VARIANT) -o $@ $^ $(LIBS) $(shell $(PKG_CONFIG) --libs cmocka)

$(SIM): $(SIM_OBJECTS) $(ARCHIVE)
	$(CC) $(CFLAGS) $(VARIANT) -o $@ $^ $(LIBS)

-include $(wildcard $(BUILD)/tests/*/*.d)

FIND = find $(1) -name node_modules -prune -o -type f \( $(2) \) -print
ALL_C = $(shell $(call FIND,service include tests deploy,-name '*.[ch]'))
SCRIPTS = $(shell grep -rlIE --exclude-dir=node_modules '^#!.*(/| )(ba)?sh$$|^# shellcheck shell=' .ci deploy service tests)
TYPED_PYTHON = $(shell $(call FIND,deploy,-name '*.py'))

lint: ## Formatting, clang-tidy, flake8, mypy, shellcheck, and a build with warnings as errors
	@deploy/deps.sh build test lint
	@clang-format --dry-run --Werror $(ALL_C)
	@$(SUBMAKE) -s BUILD=build/strict VARIANT=-Werror build/strict/outboxd
	@printf '%s\n' $(filter %.c,$(ALL_C)) | xargs -P $(shell nproc) -I{} \
		clang-tidy --quiet {} -- -std=c11 -Ibuild/strict/generated $(INCLUDES)
	$(PYTHON) -m flake8 deploy tests
	$(if $(TYPED_PYTHON),$(PYTHON) -m mypy --strict --cache-dir=build/mypy --ignore-missing-imports $(TYPED_PYTHON))
	shellcheck -x $(SCRIPTS)

format: ## Format the C source
	clang-format -i $(ALL_C)
