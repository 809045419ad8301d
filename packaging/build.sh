#!/usr/bin/env bash
# Builds what Skerry ships. `make package` and `make install` run it, from the top of the repository.
#
#   build.sh tree DIR ARCH        the files of one architecture, laid out as under a prefix
#   build.sh pack DIR ARCH OUT    a deb, an rpm and a tarball of such a tree
#   build.sh release OUT ARCH...  both steps for each architecture, and SHA256SUMS
#
# The bytes depend only on the sources, the commit, and the releases of Go and gzip.
set -euo pipefail
umask 022
export LC_ALL=C TZ=UTC

: "${SOURCE_DATE_EPOCH:=$(git log -1 --format=%ct 2>/dev/null || stat -c %Y go.mod)}"
: "${MAINTAINER:=Skerry}"
export SOURCE_DATE_EPOCH MAINTAINER

# package_version turns `git describe` into what dpkg and rpm sort in the order of history:
# v1.2.0-rc1 into 1.2.0~rc1, and v1.2.0-4-gabc into 1.2.0+4.gabc. Before any tag, the commit's time counts.
package_version() {
	if [[ ${VERSION:-} =~ ^v?[0-9] ]]; then
		sed -E 's/^v//; s/-([0-9]+)-g/+\1.g/; s/-dirty$/+dirty/; s/-/~/; s/-/./g' <<<"$VERSION"
	else
		echo "0~git$(date -d "@$SOURCE_DATE_EPOCH" +%Y%m%d.%H%M%S)"
	fi
}
PACKAGE_VERSION=$(package_version)
export PACKAGE_VERSION

export CGO_ENABLED=0 GOOS=linux GOAMD64=v1 GOARM64=v8.0 GOARM=7 GOFLAGS='-trimpath -buildvcs=false'

# third_party_licenses prints the notices that must travel with the code that is linked in.
third_party_licenses() {
	local module dir file
	{
		echo "Go $(go env GOROOT)"
		go list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}{{end}}{{end}}' ./cmd/skerry | sort -u
	} | while read -r module dir; do
		for file in "$dir"/{LICEN[CS]E,COPYING,NOTICE}*; do
			[[ ! -f $file ]] || printf '==> %s: %s <==\n\n%s\n\n' "$module" "${file##*/}" "$(<"$file")"
		done
	done
}

# common_files lays out all that is the same on every architecture.
common_files() {
	local dir=$1 doc=$1/share/doc/skerry
	go run -tags manual ./cmd/skerry "$dir/share"
	gzip -9n "$dir"/share/man/man1/*.1
	install -D -m 644 -t "$doc" README.md CONTRIBUTING.md packaging/copyright
	find docs -type f -exec install -D -m 644 {} "$doc/{}" \;
	install -D -m 644 -t "$doc/monitoring" packaging/monitoring/{alerts.yml,dashboard.json}
	third_party_licenses | gzip -9n >"$doc/third-party-licenses.txt.gz"
	install -D -m 644 packaging/skerry.service "$dir/lib/systemd/system/skerry.service"
	install -D -m 644 packaging/skerry.sysusers "$dir/lib/sysusers.d/skerry.conf"
	install -D -m 600 packaging/skerry.env "$dir/etc/skerry/skerry.env"
	sed 's|^data_dir = .*|data_dir = "/var/lib/skerry"|' broker.toml >"$dir/etc/skerry/broker.toml"
	install -m 755 packaging/install.sh "$dir"
}

binary() {
	GOARCH=$2 go build -ldflags "-s -w -X main.version=$PACKAGE_VERSION -X main.commit=${COMMIT:-}" -o "$1/bin/skerry" ./cmd/skerry
}

nfpm_config() {
	cat packaging/nfpm.yaml
	find "$TREE/share/doc/skerry" -type d -printf "  - { dst: '/usr/share/doc/skerry/%P', type: dir, packager: rpm }\n" | sort
	# nfpm marks a file as documentation only if it is named by itself.
	find "$TREE"/share/{doc,man} -type f | sort | while read -r file; do
		echo "  - { src: '$file', dst: '/usr${file#"$TREE"}', type: doc, packager: rpm }"
	done
	# Both formats must have a changelog. The history itself is in git.
	echo "changelog: $scratch/$ARCH-changelog.yaml"
	cat >"$scratch/$ARCH-changelog.yaml" <<-EOF
		- semver: "$PACKAGE_VERSION-1"
		  date: $(date -Iseconds -d "@$SOURCE_DATE_EPOCH")
		  packager: "$MAINTAINER"
		  deb: { urgency: medium, distributions: [unstable] }
		  changes: [note: "Built from commit ${COMMIT:-unknown}."]
	EOF
}

pack() {
	local out=$3 name=skerry-$PACKAGE_VERSION-linux-$2 format
	# nfpm's arm7 is Debian's armhf and rpm's armv7hl.
	export TREE=$1 ARCH=${2/%arm/arm7}
	mkdir -p "$out"
	nfpm_config >"$scratch/$ARCH.yaml"
	find "$TREE" -exec touch -d "@$SOURCE_DATE_EPOCH" {} +
	for format in deb rpm; do
		"$NFPM" package --config "$scratch/$ARCH.yaml" --packager "$format" --target "$out" >/dev/null
	done
	tar -C "$TREE" --sort=name --format=gnu --owner=0 --group=0 --numeric-owner --transform "s|^\.|$name|" -c . | gzip -n >"$out/$name.tar.gz"
}

release() {
	local out=$1 arch job jobs=()
	shift
	common_files "$scratch/common"
	for arch; do
		(
			cp -a "$scratch/common" "$scratch/$arch"
			binary "$scratch/$arch" "$arch"
			pack "$scratch/$arch" "$arch" "$scratch/out"
		) &
		jobs+=($!)
	done
	for job in "${jobs[@]}"; do wait "$job"; done
	(cd "$scratch/out" && sha256sum skerry* >SHA256SUMS)
	mkdir -p "$out"
	rm -f "$out"/skerry[-_]*.{deb,rpm,tar.gz}
	mv "$scratch"/out/* "$out"
	cat "$out/SHA256SUMS"
}

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
case ${1:-} in
tree)
	common_files "$2"
	binary "$2" "$3"
	;;
pack | release) "$@" ;;
*) sed -n '2,6s/^# \?//p' "$0" >&2 && exit 2 ;;
esac
