.PHONY: bench-tracking

bench-tracking: ## What tracking costs a writer: instructions, WAL, and the time of statements on 100,000 rows
	@deploy/deps.sh build test
	@$(SUBMAKE) -s $(BIN)
	@TEST_OUTBOXD=$(abspath $(BIN)) $(PYTHON) tests/bench/tracking.py
