# The image, installation, and the tests of the chart. docs/deploy.md describes the variables.

.PHONY: image install uninstall install-check-deps test-chart test-cluster

IMAGE ?= outboxd:$(VERSION)
# Docker only if its engine answers.
ENGINE ?= $(shell if docker info >/dev/null 2>&1; then echo docker; else command -v podman || command -v buildah; fi)

# The OCI format, which podman and buildah would choose, has no health check.
image: ## Build the container image (IMAGE=, ENGINE=docker|podman|buildah)
	$(if $(ENGINE),,$(error make image needs Docker, podman or buildah))
	BUILDAH_FORMAT=docker BUILDAH_LAYERS=true $(ENGINE) build --file deploy/Dockerfile --tag $(IMAGE) \
	    --build-arg VERSION=$(VERSION) --build-arg REVISION=$$(git rev-parse HEAD 2>/dev/null) \
	    $(if $(BASE),--build-arg BASE=$(BASE)) $(IMAGE_FLAGS) .

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
MANDIR ?= $(PREFIX)/share/man
COMPLETIONDIR ?= $(PREFIX)/share/bash-completion/completions
UNITDIR ?= $(PREFIX)/lib/systemd/system
SYSCONFDIR ?= /etc

INSTALLED_BINARY = "$(DESTDIR)$(BINDIR)/outboxd"
INSTALLED_MANUAL = "$(DESTDIR)$(MANDIR)/man1/outboxd.1"
INSTALLED_COMPLETION = "$(DESTDIR)$(COMPLETIONDIR)/outboxd"
INSTALLED_UNIT = "$(DESTDIR)$(UNITDIR)/outboxd.service"

# The generated files go straight to their places, so that sudo leaves nothing of root's in the build directory.
install: $(BIN) ## Install the program, man page, bash completion and systemd unit (PREFIX=, DESTDIR=)
	@command -v $(PYTHON) >/dev/null || deploy/deps.sh install
	for file in $(INSTALLED_BINARY) $(INSTALLED_MANUAL) $(INSTALLED_COMPLETION) $(INSTALLED_UNIT); do \
	    (umask 022 && mkdir -p "$${file%/*}") || exit; \
	done
	install -m 755 $(BIN) $(INSTALLED_BINARY)
	$(BIN) help --json | $(PYTHON) deploy/install/generate.py manual >$(INSTALLED_MANUAL)
	$(BIN) help --json | $(PYTHON) deploy/install/generate.py completion >$(INSTALLED_COMPLETION)
	sed -e 's|@BINDIR@|$(BINDIR)|' -e 's|@SYSCONFDIR@|$(SYSCONFDIR)|' deploy/install/outboxd.service.in >$(INSTALLED_UNIT)
	chmod 644 $(INSTALLED_MANUAL) $(INSTALLED_COMPLETION) $(INSTALLED_UNIT)

uninstall: ## Remove what `make install` put in place
	rm -f $(INSTALLED_BINARY) $(INSTALLED_MANUAL) $(INSTALLED_COMPLETION) $(INSTALLED_UNIT)

test-extra: install-check-deps
install-check-deps:
	@deploy/deps.sh install-check

CLUSTER_CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/outboxd/cluster
CLUSTER_IMAGES = $(abspath $(BUILD)/images)
CLUSTER_PYTEST = env TEST_CLUSTER_TOOLS="$(CLUSTER_CACHE)" TEST_CLUSTER_IMAGES="$(CLUSTER_IMAGES)" \
    TEST_OUTBOXD="$(BIN)" VERSION=$(VERSION) $(PYTHON) -m pytest -c tests/pytest.ini $(PYTEST_ARGS)

test-chart: $(BIN) ## Check the chart with Helm 3 and 4 against a real API server (needs micromamba)
	@deploy/deps.sh test chart
	@tests/cluster/tools.sh "$(CLUSTER_CACHE)"
	$(CLUSTER_PYTEST) tests/cluster/test_chart.py tests/cluster/test_chart_fit.py

test-cluster: export TEST_OUTBOXD_RELEASED = $(abspath $(RELEASED_BIN))
test-cluster: $(BIN) ## Build the image, and run it and the chart on a real kubelet (needs root and micromamba)
	@[ "$$(id -u)" = 0 ] || { echo "make test-cluster needs root, to make the namespaces that contain its kubelet" >&2; exit 1; }
	@deploy/deps.sh test chart cluster
	@tests/cluster/tools.sh "$(CLUSTER_CACHE)"
	@$(SUBMAKE) $(RELEASED_BIN)
	VERSION=$(VERSION) tests/cluster/images.sh "$(CLUSTER_CACHE)" "$(CLUSTER_IMAGES)"
	tests/cluster/sandbox.sh $(CLUSTER_PYTEST) tests/cluster/test_cluster.py
