# Linters for the client programs. The top-level Makefile includes this file.
CLIENTS := conformance/clients
CLIENT_LINT := $(SKERRY_CACHE)/client-lint
JAVA_CLIENTS := $(patsubst $(CLIENTS)/java/pom-%.xml,%,$(wildcard $(CLIENTS)/java/pom-*.xml))

.PHONY: lint-clients lint-sarama lint-python lint-node lint-java lint-java-apps

lint-clients: lint-sarama lint-python lint-node lint-java lint-java-apps

lint-sarama: $(GOLANGCI_LINT)
	cd $(CLIENTS)/sarama && $(GOLANGCI_LINT) run ./...

lint-python: $(CLIENT_LINT)/python/.installed
	cd $(CLIENTS)/python && $(<D)/bin/ruff check --no-cache && $(<D)/bin/ruff format --no-cache --diff
	cd $(CLIENTS)/python && $(<D)/bin/mypy --cache-dir $(<D)/mypy-cache .

# Both tools look for modules beside the sources, so they check a copy.
lint-node: $(CLIENT_LINT)/node/.installed
	cp $(CLIENTS)/node/*.js $(CLIENTS)/node/tsconfig.json $(<D)
	cd $(<D) && node_modules/.bin/eslint --max-warnings 0 && node_modules/.bin/tsc

lint-java: $(JAVA_CLIENTS:%=$(CLIENT_LINT)/java-%/.installed)
	for dir in $(^D); do javac -Xlint:all -Werror -cp "$$dir/*" -d $$dir $(CLIENTS)/java/*.java || exit; done

lint-java-apps: $(CLIENT_LINT)/java-apps/.installed
	javac -Xlint:all -Werror -cp "$(<D)/*" -d $(<D) $(CLIENTS)/java-apps/*.java

$(CLIENT_LINT)/python/.installed: $(wildcard $(CLIENTS)/python/requirements*.txt)
	python3 -m venv --clear $(@D)
	$(@D)/bin/pip install --quiet -r $(CLIENTS)/python/requirements-lint.txt
	touch $@

$(CLIENT_LINT)/node/.installed: $(CLIENTS)/node/package.json $(CLIENTS)/node/package-lock.json
	mkdir -p $(@D) && cp $^ $(@D)
	cd $(@D) && npm ci --ignore-scripts --no-audit --no-fund
	touch $@

# Two Mavens must not download into one repository at once. The tests take the same lock.
define install-jars
mkdir -p $(@D) && cp $< $(@D)/pom.xml
cd $(@D) && flock $(SKERRY_CACHE)/maven.lock mvn --batch-mode --quiet dependency:copy-dependencies -DoutputDirectory=.
touch $@
endef

$(CLIENT_LINT)/java-%/.installed: $(CLIENTS)/java/pom-%.xml
	$(install-jars)

$(CLIENT_LINT)/java-apps/.installed: $(CLIENTS)/java-apps/pom.xml
	$(install-jars)
