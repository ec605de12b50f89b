.PHONY: chaos-capture

chaos-capture: all ## Kills of capture, its source and the outbox's database; CHAOS='--faults 300' is longer
	@deploy/deps.sh test
	TEST_OUTBOXD=$(abspath $(BIN)) PYTHONPATH=tests $(PYTHON) -m chaos.capture $(CHAOS)
