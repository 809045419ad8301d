version: "2"

run:
  build-tags: [conformance, manual, packaging]
  allow-parallel-runners: true

formatters:
  enable: [gofmt, goimports]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable:
    - bidichk
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errname
    - errorlint
    - forbidigo
    - gocheckcompilerdirectives
    - gocritic
    - godox
    - intrange
    - makezero
    - misspell
    - modernize
    - nilnesserr
    - nolintlint
    - nosprintfhostport
    - reassign
    - revive
    - sloglint
    - unconvert
    - usestdlibvars
    - usetesting
    - wastedassign

  exclusions:
    presets: [std-error-handling] # Close, Flush, Remove and printing may go unchecked

  settings:
    errcheck:
      exclude-functions:
        - (net.Conn).SetDeadline
        - (net.Conn).SetReadDeadline
        - (net.Conn).SetWriteDeadline
    forbidigo:
      forbid:
        - pattern: '\.Set(Version|Usage|Help)Template$|^template\.New$'
          msg: a template makes the linker keep every exported method, which adds a fifth to the binary
    gocritic:
      disabled-checks: [ifElseChain]
    govet:
      enable: [nilness, unusedwrite]
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: blank-imports
        - name: context-keys-type
        - name: dot-imports
        - name: error-return
        - name: errorf
        - name: increment-decrement
        - name: indent-error-flow
        - name: package-comments
        - name: receiver-naming
        - name: superfluous-else
        - name: unreachable-code
    usetesting:
      # t.Context is cancelled before cleanups run, and they often need a context.
      context-background: false

    # Imports point down: cmd, server, the services, storage, protocol and the leaves.
    # Tests may reach further, to stand a package on a real broker.
    depguard:
      rules:
        everything:
          deny:
            - pkg: C$
              desc: the binary is static, without cgo
        services:
          files:
            - ${base-path}/internal/**
            - ${base-path}/tiering/**
            - ${base-path}/ebpf/**
            - "!$test"
          deny:
            - pkg: skerry/server
              desc: the server wires these packages together, and they do not know it
        storage:
          files:
            - ${base-path}/storage/**
            - "!$test"
          list-mode: lax
          allow:
            - skerry/storage
            - skerry/protocol
            - skerry/internal/base/clock
            - skerry/internal/base/memory
            - skerry/internal/base/meter
            - skerry/internal/base/disk/uring
            - skerry/internal/base/disk/vfs
          deny:
            - pkg: skerry/
              desc: storage stands on protocol and the leaves alone
        protocol:
          files:
            - ${base-path}/protocol/**
            - "!$test"
          list-mode: lax
          allow: [skerry/protocol, skerry/internal/base/clock, skerry/internal/base/units]
          deny:
            - pkg: skerry/
              desc: protocol is the lowest layer
            - pkg: net$
              desc: protocol does no I/O of its own
            - pkg: os$
              desc: protocol does no I/O of its own
        leaves:
          files:
            - ${base-path}/internal/base/clock/**
            - ${base-path}/internal/base/memory/**
            - ${base-path}/internal/base/meter/**
            - ${base-path}/internal/base/disk/uring/**
            - ${base-path}/internal/base/disk/vfs/**
            - "!$test"
          list-mode: lax
          allow:
            - skerry/internal/base/memory
            - skerry/internal/base/disk/uring
            - skerry/internal/base/disk/vfs
          deny:
            - pkg: skerry/
              desc: the leaves import only each other
        outside:
          files:
            - ${base-path}/bench/**
            - ${base-path}/conformance/**
            - ${base-path}/internal/testkit/launch/**
          deny:
            - pkg: skerry/server
              desc: drive the built binary from outside
            - pkg: skerry/storage
              desc: drive the built binary from outside
