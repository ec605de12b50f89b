# `make help` lists the targets. Other folders add theirs in deploy/*.mk and tests/*/*.mk.
VERSION := 0.2.0
BUILD ?= build
BIN := $(BUILD)/outboxd
PYTHON ?= /usr/bin/python3
PKG_CONFIG ?= pkg-config

LIBRARIES := libpq libevent libnats libcjson libcrypto
# outboxd leans on how nats.c reconnects, locks and reports errors, which its API does not promise.
NATS_OLDEST ?= 3.4.1
NATS_TOO_NEW ?= 3.11
WARNINGS := -Wall -Wextra -Wconversion -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes -Wvla
CFLAGS ?= -O2 -g -fstack-protector-strong -D_FORTIFY_SOURCE=2
LDFLAGS ?= -Wl,-z,relro,-z,now
# Expanded late, so that they are read after `deps` has installed the libraries.
INCLUDES = -Iinclude -I$(BUILD)/generated -D_GNU_SOURCE -DOUTBOXD_VERSION='"$(VERSION)"' \
	$(patsubst -I%,-isystem %,$(filter-out -I/usr/include,$(shell $(PKG_CONFIG) --cflags $(LIBRARIES))))
LIBS = $(shell $(PKG_CONFIG) --libs $(LIBRARIES)) -pthread -lm
COMPILE = $(CC) -std=c11 -pthread $(INCLUDES) $(WARNINGS) $(CPPFLAGS) $(CFLAGS) $(VARIANT)

SOURCES := $(sort $(shell find service -name '*.c'))
ASSETS := $(sort $(shell find sql service -name '*.sql' -o -name '*.txt' -o -name '*.html'))
COMMANDS := $(basename $(notdir $(filter service/cli/commands/%,$(SOURCES))))
OBJECTS := $(SOURCES:%.c=$(BUILD)/%.o) $(BUILD)/generated/assets.o
# All but main, for the tests and benchmarks that link against the product.
ARCHIVE := $(BUILD)/liboutboxd.a
# Starts a recipe line. The + hands on the job server, which make does unasked only for a literal $(MAKE).
SUBMAKE = +$(MAKE) --no-print-directory $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))

.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.PHONY: all deps demo clean help FORCE

all: deps ## Build build/outboxd
	@$(SUBMAKE) -s $(BIN)

deps:
	@$(PKG_CONFIG) --exists $(LIBRARIES) 2>/dev/null && command -v $(firstword $(CC)) >/dev/null || deploy/deps.sh build
	@$(PKG_CONFIG) --exists 'libnats >= $(NATS_OLDEST)' 'libnats < $(NATS_TOO_NEW)' || { echo "nats.c \
	$$($(PKG_CONFIG) --modversion libnats) is not from $(NATS_OLDEST) to below $(NATS_TOO_NEW), the range that was tested. \
	To try it, give another NATS_OLDEST or NATS_TOO_NEW, and run make test" >&2; exit 1; }

$(BIN): $(BUILD)/service/main.o $(ARCHIVE)
	$(CC) $(CFLAGS) $(VARIANT) $(LDFLAGS) -o $@ $^ $(LIBS)

$(ARCHIVE): $(filter-out %/service/main.o,$(OBJECTS))
	rm -f $@ && $(AR) qcs $@ $^

$(BUILD)/%.o: %.c Makefile | deps $(BUILD)/generated/commands.inc
	@mkdir -p $(@D)
	$(COMPILE) -MMD -MP -c -o $@ $<

$(BUILD)/generated/assets.o: $(BUILD)/generated/assets.c $(ASSETS) | deps
	$(COMPILE) -c -o $@ $<

# The two lists follow the files that exist, and are rewritten only when they change.
UPDATE = >$@.$$$$ && { cmp -s $@.$$$$ $@ && rm $@.$$$$ || mv $@.$$$$ $@; }
$(BUILD)/generated/assets.c: FORCE
	@mkdir -p $(@D) && service/base/embed.sh $(ASSETS) $(UPDATE)
$(BUILD)/generated/commands.inc: FORCE
	@mkdir -p $(@D) && printf 'COMMAND(%s)\n' $(COMMANDS) $(UPDATE)

demo: ## Run a small bank on throwaway servers; STAY=1 keeps it up
	@deploy/deps.sh build demo
	@$(SUBMAKE) all
	@STAY=$(STAY) deploy/demo/run $(BIN)

clean: ## Remove all that was built
	rm -rf $(BUILD)

help: ## List the targets
	@grep -hE '^[a-z-]+:.*## ' $(filter-out %.d,$(MAKEFILE_LIST)) | sed -E 's/:.*## /\t/' | expand -t 16

-include $(OBJECTS:.o=.d)
include $(wildcard tests/*.mk deploy/*.mk tests/*/*.mk)
