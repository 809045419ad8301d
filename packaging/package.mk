# Packages, installation and their tests. The top Makefile includes this.
ARCHES ?= amd64 arm64 arm
DIST   ?= dist

NFPM_VERSION := v2.48.0
NFPM := $(SKERRY_CACHE)/bin/nfpm-$(NFPM_VERSION)
PACKAGE_ENV = VERSION='$(VERSION)' COMMIT='$(COMMIT)' NFPM='$(NFPM)'

# Named after its recipe, so that a change to that makes a new one.
DEBIAN_ROOT := $(SKERRY_CACHE)/debian-root-$(firstword $(shell cksum packaging/test/make-root.sh))

SHELL_SCRIPTS += $(wildcard packaging/*.sh packaging/test/*.sh packaging/deb/p* packaging/rpm/p*)

.PHONY: package install package-test package-root

package: $(NFPM) ## Build a deb, an rpm and a tarball for each of ARCHES, in dist/
	$(PACKAGE_ENV) packaging/build.sh release $(DIST) $(ARCHES)

install: ## Install under PREFIX, /usr/local by default
	tree=$$(mktemp -d) && trap 'rm -rf "$$tree"' EXIT && \
	$(PACKAGE_ENV) packaging/build.sh tree "$$tree" "$$(go env GOARCH)" && \
	PREFIX='$(PREFIX)' DESTDIR='$(DESTDIR)' "$$tree/install.sh"

package-test: package-root package ## Install, upgrade and remove the packages in a booted Debian; needs root
	$(PACKAGE_ENV) DIST='$(abspath $(DIST))' DEBIAN_ROOT='$(DEBIAN_ROOT)' \
		go test -tags packaging -count=1 -parallel 4 -timeout $(TEST_TIMEOUT) ./packaging/test $(TEST_FLAGS)

package-root:
	mkdir -p $(SKERRY_CACHE)
	flock $(DEBIAN_ROOT).lock sh -c 'test -d "$$0" || packaging/test/make-root.sh "$$0"' $(DEBIAN_ROOT)

$(NFPM):
	CGO_ENABLED=0 GOBIN=$(@D) go install -trimpath github.com/goreleaser/nfpm/v2/cmd/nfpm@$(NFPM_VERSION)
	ln -f $(@D)/nfpm $@
