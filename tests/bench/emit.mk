.PHONY: bench-emit

bench-emit: all ## Count the instructions and WAL of emit under valgrind; OLD=an earlier outboxd to compare
	@deploy/deps.sh test bench-emit
	TEST_OUTBOXD=$(abspath $(BIN)) $(PYTHON) tests/bench/emit.py $(if $(OLD),--old $(OLD))
