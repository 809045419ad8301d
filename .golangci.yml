version: "2"

run:
  build-tags: [conformance, manual, packaging]
  allow-parallel-runners: true

formatters:
  enable: [gofmt, goimports, golines]
  settings:
    golines: {max-len: 120, tab-len: 4, shorten-comments: false, reformat-tags: false}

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
    - lll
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
    # It finds the comments and strings that the formatter cannot break.
    lll: {line-length: 120, tab-width: 4}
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

    # The layers, from the bottom up. CONTRIBUTING.md has the same in a table, and Go itself refuses cycles and guards
    # each internal folder. A file must pass every rule that matches it. Within a rule the longest prefix decides, and
    # a "$" ends an exact path. Tests may reach further, to run a package on a real broker.
    depguard:
      rules:
        cgo:
          files: ["$all"]
          deny:
            - {pkg: C$, desc: "the binary is static"}
        testkit:
          files:
            ["$all", "!${base-path}/internal/testkit/**", "!${base-path}/bench/**", "!${base-path}/conformance/**",
             "!${base-path}/packaging/**", "!$test"]
          deny:
            - {pkg: skerry/internal/testkit, desc: "test helpers stay out of the binary"}
        base:
          files: ["${base-path}/internal/base/**", "!$test"]
          list-mode: lax
          allow: [skerry/internal/base]
          deny:
            - {pkg: skerry/, desc: "base is the lowest layer"}
        protocol:
          files: ["${base-path}/protocol/**", "!$test"]
          list-mode: lax
          allow: [skerry/internal/base, skerry/protocol]
          deny:
            - {pkg: skerry/, desc: "protocol stands on base alone"}
            - {pkg: net$, desc: "protocol does no I/O"}
            - {pkg: os$, desc: "protocol does no I/O"}
        ebpf:
          files: ["${base-path}/ebpf/**", "!$test"]
          list-mode: lax
          allow: [skerry/internal/base, skerry/ebpf]
          deny:
            - {pkg: skerry/, desc: "the probes measure the box, and know nothing of the broker"}
        storage:
          files: ["${base-path}/storage/**", "!$test"]
          list-mode: lax
          allow: [skerry/internal/base, skerry/protocol, skerry/storage]
          deny:
            - {pkg: skerry/, desc: "storage knows logs, but no topic, client or bucket"}
        storage-partition:
          files: ["${base-path}/storage/internal/partition/**", "${base-path}/storage/internal/producers/**", "!$test"]
          list-mode: lax
          allow: [skerry/protocol, skerry/storage/internal/producers, skerry/storage/internal/transactions]
          deny:
            - {pkg: skerry/, desc: "every copy of a partition has the same state, whatever its files"}
            - {pkg: os$, desc: "no I/O"}
            - {pkg: sync$, desc: "no lock"}
        storage-lower-parts:
          files:
            ["${base-path}/storage/internal/*/*.go",
             "!${base-path}/storage/internal/{cleaner,repair,remote,reclaim,recovery,writertest}/**", "!$test"]
          deny:
            - {pkg: skerry/storage/internal/writer, desc: "a fetch never takes the writer's lock"}
            - {pkg: skerry/storage/internal/reader, desc: "a commit never waits for a read"}
            - {pkg: skerry/storage/internal/cleaner, desc: "it drives the writer from above"}
            - {pkg: skerry/storage/internal/repair, desc: "it drives the writer from above"}
            - {pkg: skerry/storage/internal/remote, desc: "it drives the writer from above"}
            - {pkg: skerry/storage/internal/reclaim, desc: "it drives the writer from above"}
            - {pkg: skerry/storage/internal/recovery, desc: "it drives the writer from above"}
        catalog:
          files: ["${base-path}/internal/catalog/**", "!$test"]
          list-mode: lax
          allow:
            [skerry/internal/base, skerry/protocol, skerry/storage, skerry/internal/catalog, skerry/internal/auth/acl$,
             skerry/internal/health$]
          deny:
            - {pkg: skerry/, desc: "every service uses the catalog, so it uses none"}
        config:
          files: ["${base-path}/internal/config/**", "!$test"]
          list-mode: lax
          allow:
            [skerry/internal/base, skerry/protocol, skerry/internal/catalog/settings, skerry/internal/catalog/topicname,
             skerry/internal/auth]
          deny:
            - {pkg: skerry/, desc: "the command line reads the configuration without a broker"}
        auth:
          files: ["${base-path}/internal/auth/**", "!$test"]
          list-mode: lax
          allow:
            [skerry/internal/base, skerry/protocol, skerry/internal/auth, skerry/internal/catalog,
             skerry/internal/config]
          deny:
            - {pkg: skerry/, desc: "auth keeps its state in the catalog, and knows no door"}
        health:
          files: ["${base-path}/internal/health/**", "!$test"]
          list-mode: lax
          allow: [skerry/internal/base, skerry/internal/health, skerry/internal/catalog]
          deny:
            - {pkg: skerry/, desc: "services fill in the report, and health calls none of them"}
        datadir:
          files: ["${base-path}/internal/datadir/**", "!$test"]
          list-mode: lax
          allow:
            [skerry/internal/base, skerry/storage, skerry/internal/datadir, skerry/internal/catalog,
             skerry/internal/config, skerry/internal/health]
          deny:
            - {pkg: skerry/, desc: "fsck opens a data directory without a broker"}
        coordinators:
          files: ["${base-path}/internal/coordinator/**", "!$test"]
          list-mode: lax
          allow:
            [skerry/internal/base, skerry/protocol, skerry/storage, skerry/internal/catalog,
             skerry/internal/coordinator, skerry/internal/broker/committed]
          deny:
            - {pkg: skerry/, desc: "coordinators stand on the catalog and storage"}
        only-group:
          files: ["${base-path}/internal/coordinator/**", "!${base-path}/internal/coordinator/group/**", "!$test"]
          deny:
            - {pkg: skerry/internal/coordinator/group, desc: "no coordinator imports another: declare an interface"}
        only-txn:
          files: ["${base-path}/internal/coordinator/**", "!${base-path}/internal/coordinator/txn/**", "!$test"]
          deny:
            - {pkg: skerry/internal/coordinator/txn, desc: "no coordinator imports another: declare an interface"}
        only-share:
          files: ["${base-path}/internal/coordinator/**", "!${base-path}/internal/coordinator/share/**", "!$test"]
          deny:
            - {pkg: skerry/internal/coordinator/share, desc: "no coordinator imports another: declare an interface"}
        forward:
          files: ["${base-path}/internal/forward/**", "!$test"]
          list-mode: lax
          allow:
            [skerry/internal/base, skerry/protocol, skerry/storage, skerry/internal/catalog, skerry/internal/config,
             skerry/internal/health, skerry/internal/auth/clientauth, skerry/internal/forward,
             skerry/internal/broker/committed]
          deny:
            - {pkg: skerry/, desc: "forwarding reads local logs, and is given a function to append"}
        tiering:
          files: ["${base-path}/tiering/**", "!$test"]
          list-mode: lax
          allow:
            [skerry/internal/base, skerry/storage, skerry/internal/config, skerry/internal/health,
             skerry/internal/auth/certs, skerry/tiering]
          deny:
            - {pkg: skerry/, desc: "tiering knows logs, but no topic or coordinator"}
        committed:
          files: ["${base-path}/internal/broker/committed/**", "!$test"]
          list-mode: lax
          allow: [skerry/internal/base, skerry/protocol, skerry/storage]
          deny:
            - {pkg: skerry/, desc: "services below the broker read through this package"}
        broker:
          files: ["${base-path}/internal/**", "!${base-path}/internal/testkit/**", "!$test"]
          deny:
            - {pkg: skerry/server, desc: "the broker and all below it know no door"}
            - {pkg: skerry/ebpf, desc: "the probes belong to the process"}
        conn:
          files: ["${base-path}/server/internal/conn/**", "!$test"]
          list-mode: lax
          allow:
            [skerry/internal/base, skerry/protocol, skerry/storage, skerry/internal/auth/audit,
             skerry/internal/health/refusals]
          deny:
            - {pkg: skerry/, desc: "conn serves any protocol, and knows no door"}
        kafka:
          files: ["${base-path}/server/internal/kafka/**", "!$test"]
          deny:
            - {pkg: skerry/server/internal/admin, desc: "the admin port watches the other doors"}
        kafka-families:
          files: ["${base-path}/server/internal/kafka/*/**", "!$test"]
          list-mode: lax
          allow: [skerry/server/internal/kafka/api]
          deny:
            - {pkg: skerry/server/internal/kafka, desc: "families share only package api"}
        cmd:
          files: ["${base-path}/cmd/**", "!$test"]
          deny:
            - {pkg: skerry/storage, desc: "commands reach the logs through a broker, a restore or fsck"}
            - {pkg: skerry/tiering, desc: "commands reach the bucket through a broker or a restore"}
            - {pkg: skerry/internal/coordinator, desc: "commands ask a running broker, as clients do"}
            - {pkg: skerry/internal/forward, desc: "commands ask a running broker, as clients do"}
        outside:
          files:
            ["${base-path}/bench/**", "${base-path}/conformance/**", "${base-path}/packaging/**",
             "${base-path}/internal/testkit/launch/**"]
          list-mode: lax
          allow:
            [skerry/internal/base, skerry/protocol, skerry/internal/auth, skerry/internal/config,
             skerry/internal/health$, skerry/internal/testkit, skerry/bench, skerry/conformance]
          deny:
            - {pkg: skerry/, desc: "drive the built binary from outside"}
