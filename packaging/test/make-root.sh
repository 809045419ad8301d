#!/bin/sh
# Makes the small Debian root that the package tests boot, in the directory $1.
# The release and the mirror are those that this machine's apt uses.
set -eu
root=$1

# shellcheck disable=SC2016 # apt expands these
source=$(apt-get indextargets --no-release-info --format '$(RELEASE) $(REPO_URI)' 'Created-By: Packages' 'Component: main' |
	grep -m1 -E "^($(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)|stable) ") || {
	echo "apt has no source for this machine's release of Debian" >&2
	exit 1
}
eval "$(apt-config shell proxy Acquire::http::Proxy)"
[ -z "${proxy:-}" ] || export http_proxy="$proxy"

rm -rf --one-file-system "$root.part"
mkdir -p "$root.part/etc/dpkg/dpkg.cfg.d"
echo force-unsafe-io >"$root.part/etc/dpkg/dpkg.cfg.d/bootstrap"
# Its own mount namespace, so that an interrupted run leaves nothing mounted.
unshare --mount debootstrap --variant=minbase --include=systemd,systemd-sysv,dbus,kcat,rpm \
	"${source% *}" "$root.part" "${source#* }" >"$root.log" 2>&1 || {
	tail "$root.log" >&2
	exit 1
}
rm -r "$root.part/etc/dpkg/dpkg.cfg.d/bootstrap" "$root.part"/var/cache/apt/* "$root.part"/var/lib/apt/lists/* "$root.log"
mv "$root.part" "$root"
