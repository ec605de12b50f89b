# The simulation of the rules for leases, readiness and loss. Each mutant lacks one rule, and must be rejected.
.PHONY: test-partitions

PARTITIONS := $(BUILD)/tests/partitions
PARTITIONS_OBJECTS := $(patsubst %.c,$(BUILD)/%.o,$(wildcard tests/partitions/*.c))
PARTITIONS_RULES := $(addprefix service/relay/,loss_vote.c ownership.c proof.c readiness.c)
PARTITIONS_MUTANTS := $(addprefix $(PARTITIONS)/mutant-,CREDULOUS SHORT_READ ANY_SITE UNOPPOSED HASTY STUBBORN LATE_LEASE)

test-sim: test-partitions

test-partitions: $(PARTITIONS)/sim $(PARTITIONS_MUTANTS)
	$< 1 $$(($(SEEDS) / 5))
	@for mutant in $(PARTITIONS_MUTANTS); do \
		$$mutant 1 300 2>&1 | grep -q 'broke this' || { echo "the simulation missed $$mutant"; exit 1; }; done

$(PARTITIONS)/sim: $(PARTITIONS_OBJECTS) $(ARCHIVE)
	$(CC) $(CFLAGS) $(VARIANT) -o $@ $^ $(LIBS)

$(PARTITIONS_MUTANTS): $(PARTITIONS)/mutant-%: $(PARTITIONS_RULES) $(PARTITIONS_OBJECTS) $(ARCHIVE)
	$(COMPILE) -w -DRELAY_MUTANT_$* -o $@ $^ $(LIBS)
