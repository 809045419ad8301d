# Checks the console's script. The top-level Makefile includes this file.
CONSOLE := server/internal/admin/console

.PHONY: lint-console

# The tools are those of lint-node. ESLint looks for its rules beside the sources, so they check a copy.
lint-console: $(CLIENT_LINT)/node/.installed
	copy=$$(mktemp -d) && trap 'rm -r $$copy' EXIT && cp -r $(CONSOLE)/. $$copy && cd $$copy && \
		ln -s $(<D)/node_modules . && node_modules/.bin/eslint --max-warnings 0 && node_modules/.bin/tsc
