.PHONY: test-sim-batches

test-sim: test-sim-batches

# A broker that stores what arrives of a batch, as servers before 2.12 do, must break a promise.
test-sim-batches: $(SIM)
	@! $(SIM) 1 50 loose 2>/dev/null || { echo 'the simulation missed a batch that was stored in part'; exit 1; }
