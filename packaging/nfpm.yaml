# The deb and the rpm. build.sh sets the variables, and appends the rpm's documents and the changelog.
name: skerry
arch: ${ARCH}
version: ${PACKAGE_VERSION}
version_schema: none
release: "1"
section: net
priority: optional
maintainer: ${MAINTAINER}
license: Unspecified
description: |-
  Kafka-compatible broker for edge boxes
  Skerry is one static program that unmodified Kafka clients talk to. It is
  built for a small box with no UPS and nobody on site: an acknowledged write
  survives a power cut, and the service starts again by itself.

# Nothing is required, so that the package installs from a USB stick.
recommends: [systemd, ca-certificates]

overrides:
  deb:
    scripts:
      postinstall: packaging/deb/postinst
      preremove: packaging/deb/prerm
      postremove: packaging/deb/postrm
  rpm:
    scripts:
      postinstall: packaging/rpm/post
      preremove: packaging/rpm/preun
      postremove: packaging/rpm/postun

rpm:
  buildhost: reproducible
  group: System/Daemons

# /var/lib/skerry is not here: systemd makes it, so no package manager removes it.
contents:
  - { src: "${TREE}/bin/skerry", dst: /usr/bin/skerry, expand: true }
  - { dst: /etc/skerry, type: dir }
  - { src: "${TREE}/etc/skerry/broker.toml", dst: /etc/skerry/broker.toml, type: config|noreplace, expand: true }
  - { src: "${TREE}/etc/skerry/skerry.env", dst: /etc/skerry/skerry.env, type: config|noreplace, expand: true }
  - { src: "${TREE}/lib/systemd/system/skerry.service", dst: /usr/lib/systemd/system/skerry.service, expand: true }
  - { src: "${TREE}/lib/sysusers.d/skerry.conf", dst: /usr/lib/sysusers.d/skerry.conf, expand: true }
  - { src: "${TREE}/share/doc/skerry", dst: /usr/share/doc/skerry, type: tree, expand: true, packager: deb }
  - { src: "${TREE}/share/bash-completion/completions/skerry", dst: /usr/share/bash-completion/completions/skerry, expand: true }
  - { src: "${TREE}/share/fish/vendor_completions.d/skerry.fish", dst: /usr/share/fish/vendor_completions.d/skerry.fish, expand: true }
  - { src: "${TREE}/share/zsh/site-functions/_skerry", dst: /usr/share/zsh/site-functions/_skerry, expand: true, packager: rpm }
  - { src: "${TREE}/share/zsh/site-functions/_skerry", dst: /usr/share/zsh/vendor-completions/_skerry, expand: true, packager: deb }
  - { src: packaging/deb/lintian-overrides, dst: /usr/share/lintian/overrides/skerry, file_info: { mode: 0644 }, packager: deb }
  - { src: "${TREE}/share/man/man1/*", dst: /usr/share/man/man1/, expand: true, packager: deb }
