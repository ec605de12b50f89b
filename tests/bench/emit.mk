.PHONY: bench-emit

bench-emit: all ## Count the instructions and WAL of emit under valgrind; OLD=an earlier outboxd to compare
	$(PYTHON) tests/bench/emit.py $(if $(OLD),--old $(OLD))
