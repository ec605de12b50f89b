.PHONY: bench-upgrade

bench-upgrade: all ## Upgrade 10,000,000 events of the last release under load; BENCH='--events 1000000' is shorter
	@$(SUBMAKE) -s $(RELEASED_BIN)
	@$(BENCH_RUN) tests/bench/upgrade.py $(RELEASED_BIN) $(BENCH)
