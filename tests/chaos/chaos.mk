.PHONY: chaos chaos-short chaos-servers

# CHAOS takes more options, such as CHAOS='--seed 7 --nats newest'.
CHAOS_RUN = TEST_OUTBOXD=$(abspath $(BIN)) PYTHONPATH=tests $(PYTHON) -m chaos
CHAOS_LONG = --events 2000000 --faults 400 $(CHAOS)

chaos: all nats-servers ## 2,000,000 events and 400 random faults on nats-server 2.10, checked against what the writers committed
	@deploy/deps.sh test
	$(CHAOS_RUN) $(CHAOS_LONG)

chaos-short: all nats-servers ## The same for about a minute, with each kind of fault
	@deploy/deps.sh test
	$(CHAOS_RUN) --events 25000 --faults 30 --rate 1500 $(CHAOS)

chaos-servers: chaos ## The long run on 2.10, then on the newest nats-server, with atomic batches
	$(CHAOS_RUN) $(CHAOS_LONG) --nats newest
