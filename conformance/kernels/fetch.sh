#!/usr/bin/env bash
# fetch.sh DIR SUITE ARCH PACKAGE puts a Debian kernel in DIR, with BusyBox and the modules that ext4 on virtio needs.
# PACKAGE is the metapackage of the kernel's flavour. The mirror is the one that apt uses, and apt checks the signatures.
set -euo pipefail
dir=$1 suite=$2 arch=$3 package=$4
work=$(mktemp -d "$dir.XXXXXX")
trap 'rm -rf "$work"' EXIT
cd "$work"

# shellcheck disable=SC2016 # apt expands it
mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)
: "${mirror:?apt knows no Debian mirror: run apt-get update}"

# This apt has lists of its own, so the machine's stay as they are.
mkdir -p lists/partial unpacked guest/modules
echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite main" >sources.list
private_apt() {
	"$1" -o Dir::Etc::SourceList="$work/sources.list" -o Dir::Etc::SourceParts=- -o Dir::State::Lists="$work/lists" \
		-o Dir::State::Status=/dev/null -o Dir::Cache="$work" -o APT::Architecture="$arch" -o APT::Architectures="$arch" \
		-o Acquire::Languages=none -o APT::Sandbox::User="$(id -un)" "${@:2}"
}
private_apt apt-get -qq update
image=$(private_apt apt-cache depends "$package" | sed -n 's/.*Depends: \(linux-image-.*\)/\1/p')
private_apt apt-get -qq download busybox-static "$image"
for deb in ./*.deb; do dpkg-deb --extract "$deb" unpacked; done

cp unpacked/boot/vmlinuz-* guest/kernel
find unpacked -type f -path '*bin/busybox' -exec cp {} guest/ \;
# The numbers keep them in the order of loading. A kernel lacks those that it has built in.
number=10
for module in virtio virtio_ring virtio_mmio virtio_pci virtio_blk crc16 crc32c_generic mbcache jbd2 ext4; do
	number=$((number + 1))
	find unpacked \( -name "$module.ko" -o -name "$module.ko.xz" \) -exec xzcat --force {} \; >"guest/modules/$number-$module.ko"
done
find guest/modules -type f -empty -delete
mv guest "$dir"
