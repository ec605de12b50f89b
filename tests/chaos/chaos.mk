.PHONY: chaos chaos-short chaos-servers

# CHAOS takes more options, such as CHAOS='--seed 7'. TEST_NATS_SERVER names another nats-server.
CHAOS_RUN = TEST_OUTBOXD=$(abspath $(BIN)) PYTHONPATH=tests $(PYTHON) -m chaos
CHAOS_LONG = --events 1000000 --faults 200 $(CHAOS)
CHAOS_SUITES := trixie forky

chaos: all ## 1,000,000 events and 200 random faults, checked against what the writers committed
	@deploy/deps.sh test
	$(CHAOS_RUN) $(CHAOS_LONG)

chaos-short: all ## The same for about 30 seconds
	@deploy/deps.sh test
	$(CHAOS_RUN) --events 25000 --faults 15 --rate 2500 --again-if-replicas-differ $(CHAOS)

chaos-servers: all nats-servers ## The long run on Debian's newer nats-servers, then on its own
	@deploy/deps.sh test
	for suite in $(CHAOS_SUITES); do TEST_NATS_SERVER=build/nats/$$suite/nats-server $(CHAOS_RUN) $(CHAOS_LONG) || exit; done
	$(CHAOS_RUN) $(CHAOS_LONG)
