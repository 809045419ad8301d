# Builds and checks the probes' C. The top-level Makefile includes this file.
PROBE_SOURCES := $(wildcard ebpf/c/*.[ch])
# BPF_PROG names every argument up to the last that a program uses.
PROBE_CFLAGS := -Wall -Wextra -Wno-unused-parameter -Werror

.PHONY: generate lint-probes

generate: ## Compile the eBPF probes; needs clang, llvm and libbpf-dev
	go run github.com/cilium/ebpf/cmd/bpf2go -target bpfel -go-package kernel -output-dir ebpf/internal/kernel \
		-output-stem probes -no-global-types -type histogram -type requests -type ring -type process -type usage \
		c ebpf/c/probes.c -- $(PROBE_CFLAGS)

lint-probes:
	clang-format --dry-run --Werror $(PROBE_SOURCES)
	clang -target bpf -O2 -fsyntax-only $(PROBE_CFLAGS) ebpf/c/probes.c
	clang -target bpf -O2 --analyze --analyzer-output text -Xanalyzer -analyzer-werror ebpf/c/probes.c
