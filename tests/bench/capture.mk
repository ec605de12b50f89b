.PHONY: bench-capture

bench-capture: ## capture beside its contenders; BENCH='large --large 5000000' runs a part
	@deploy/deps.sh build test
	@$(SUBMAKE) -s $(BIN)
	@PYTHONPATH=tests TEST_OUTBOXD=$(abspath $(BIN)) $(PYTHON) tests/bench/capture.py $(BENCH)
