.PHONY: bench-tenants

TENANTS ?= 200

bench-tenants: all ## One process serving many mostly idle schemas; TENANTS=200
	$(PYTHON) tests/bench/tenants.py --schemas $(TENANTS)
