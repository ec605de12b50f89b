.PHONY: bench soak bench-tools

BENCH_TOOLS := $(BUILD)/tests/bench/tools/tools

$(BENCH_TOOLS): $(patsubst %.c,$(BUILD)/%.o,$(wildcard tests/bench/tools/*.c))
	$(CC) $(CFLAGS) -o $@ $^ $(LIBS)

bench-tools:
	@deploy/deps.sh build test
	@$(SUBMAKE) -s $(BIN) $(BENCH_TOOLS)

BENCH_RUN = PYTHONPATH=tests TEST_OUTBOXD=$(abspath $(BIN)) BENCH_TOOLS=$(BENCH_TOOLS) $(PYTHON)

bench: bench-tools nats-servers ## The benchmark; BENCH='drain latency --events 200000 --rounds 1' runs a part
	@$(BENCH_RUN) tests/bench/bench.py $(BENCH)

soak: bench-tools ## Thirty minutes of steady load with pruning on; SOAK='--minutes 5' is shorter
	@$(BENCH_RUN) tests/bench/soak.py $(SOAK)
