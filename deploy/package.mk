# The Debian package and the packaged chart.

.PHONY: deb chart test-deb

# Whoever made the last commit, unless you say otherwise.
MAINTAINER ?= $(shell git log -1 --format='%an <%ae>' 2>/dev/null)
deb test-deb: export MAINTAINER := $(MAINTAINER)
DEB_ARCH = $(shell dpkg --print-architecture)
DEB = $(BUILD)/outboxd_$(VERSION)_$(DEB_ARCH).deb

deb: all ## Build build/outboxd_VERSION_ARCH.deb for this Debian release (MAINTAINER=)
	@deploy/deps.sh install deb
	@deploy/debian/build.sh $(BIN) $(VERSION) $(BUILD)

test-deb: deb ## Run lintian; install, use, upgrade and remove the package in a fresh root (needs root)
	@deploy/deps.sh deb-check
	lintian --fail-on error,warning --allow-root $(DEB)
	@$(SUBMAKE) -s $(NEXT)/outboxd
	@deploy/debian/build.sh $(NEXT)/outboxd $(VERSION)+next $(NEXT)
	tests/package/fresh-root.sh $(DEB) $(NEXT)/outboxd_$(VERSION)+next_$(DEB_ARCH).deb

HELM ?= $(shell command -v helm)

chart: ## Package the chart as build/outboxd-VERSION.tgz (HELM=; without Helm it needs micromamba)
	$(if $(HELM),,@tests/cluster/tools.sh "$(CLUSTER_CACHE)")
	$(or $(HELM),"$(CLUSTER_CACHE)/bin/helm4") package deploy/helm/outboxd --destination $(BUILD) \
	    --version $(VERSION) --app-version $(VERSION)
