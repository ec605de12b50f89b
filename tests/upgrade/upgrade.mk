.PHONY: stored-release

stored-release: all ## Store a database of this version, which every later one must open
	@deploy/deps.sh test
	TEST_OUTBOXD=$(abspath $(BIN)) PYTHONPATH=tests $(PYTHON) -m upgrade

# This program with one more migration, standing in for the release after it.
NEXT := $(BUILD)/next
test-e2e: $(NEXT)/outboxd

$(NEXT)/outboxd: $(BIN)
	rm -rf $(NEXT) && mkdir -p $(NEXT) && cp --parents $(ASSETS) $(NEXT)
	cd $(NEXT) && version=$$(ls sql/migrations | awk '{last = $$0} END {printf "%03d", last + 1}') && \
		echo 'ALTER TABLE outbox.event ADD COLUMN added_later text;' >sql/migrations/$${version}_next.sql && \
		$(CURDIR)/service/base/embed.sh $$(find sql service -type f | LC_ALL=C sort) >assets.c && \
		$(CC) -I$(CURDIR)/include -c assets.c
	$(CC) $(CFLAGS) $(VARIANT) -o $@ $(BUILD)/service/main.o $(NEXT)/assets.o $(ARCHIVE) $(LIBS)

# The commit of the last release, which must be in this clone's history.
RELEASED ?= 0ac7849
RELEASED_BIN := $(BUILD)/released-$(RELEASED)/build/outboxd

.PHONY: test-upgrade
test-upgrade: all $(RELEASED_BIN) ## Build the last release from git, and upgrade from it under load
	@deploy/deps.sh test
	TEST_OUTBOXD=$(abspath $(BIN)) TEST_OUTBOXD_RELEASED=$(abspath $(RELEASED_BIN)) \
		$(PYTHON) -m pytest -c tests/pytest.ini $(PYTEST_ARGS) tests/upgrade/test_rollover.py

$(RELEASED_BIN):
	rm -rf $(dir $(@D)) && mkdir -p $(@D)
	git archive --output=$(@D)/source.tar $(RELEASED) && tar -xf $(@D)/source.tar -C $(dir $(@D))
	$(SUBMAKE) -s -C $(dir $(@D)) BUILD=build build/outboxd
