#!/usr/bin/env bash
# boot.sh GUEST... runs init.sh on real kernels under QEMU, one after the other. `make test-kernels` runs it.
# It builds the broker for each guest, unless SKERRY_BINARY names one. The guests have no network.
set -euo pipefail
here=$(dirname "$(realpath "$0")")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# describe sets what differs between guests. The guest checks release, a pattern, and page_kib against its kernel.
describe() {
	release='*' page_kib=4 console=ttyAMA0 disk=virtio-blk-device
	case $1 in
	arm64-16k)
		debian=(trixie arm64 linux-image-arm64-16k) goarch=arm64 page_kib=16
		qemu=(qemu-system-aarch64 -machine virt -cpu cortex-a76)
		;;
	amd64-5.10)
		debian=(bullseye amd64 linux-image-cloud-amd64) goarch=amd64 release='5.10.*' console=ttyS0 disk=virtio-blk-pci
		qemu=(qemu-system-x86_64 -machine q35 -cpu Nehalem)
		;;
	arm32)
		debian=(trixie armhf linux-image-armmp) goarch=arm
		qemu=(qemu-system-arm -machine 'virt,highmem=off' -cpu cortex-a15)
		;;
	*) echo "There is no guest $1: choose from arm64-16k, amd64-5.10 and arm32." >&2 && exit 2 ;;
	esac
}

make_initrd() {
	local root=$work/root
	rm -rf "$root"
	mkdir -p "$root"/{bin,data,dev,proc,sys,tmp}
	cp -R "$files/modules" "$root"
	install "$files/busybox" "$root/bin"
	install "$here/init.sh" "$root/init"
	if [[ -n ${SKERRY_BINARY:-} ]]; then
		install "$SKERRY_BINARY" "$root/bin/skerry"
	else
		CGO_ENABLED=0 GOARCH=$goarch GOARM=7 go build -C "$here/../.." -trimpath -ldflags=-s -o "$root/bin/skerry" ./cmd/skerry
	fi
	(cd "$root" && find . | cpio --quiet --create --format=newc --owner=0:0) >"$work/initrd"
}

boot() {
	rm -f "$work/disk"
	PATH=$PATH:/usr/sbin mkfs.ext4 -q -b 4096 "$work/disk" 400M >/dev/null
	# The kernel hands the options that it does not know to init, as variables.
	local options="console=$console quiet panic=-1 cryptomgr.notests mitigations=off RELEASE=$release PAGE_KIB=$page_kib"
	timeout --foreground 20m "${qemu[@]}" -m 512 -nic none -display none -serial stdio -no-reboot \
		-kernel "$files/kernel" -initrd "$work/initrd" -append "$options" \
		-drive "file=$work/disk,format=raw,if=none,id=data,cache=unsafe" -device "$disk,drive=data" </dev/null |
		sed -u 's/\r//' | tee "$work/console" && grep -qx PASS "$work/console"
}

failed=()
mkdir -p "${SKERRY_CACHE:?}/kernels"
for guest; do
	echo "==> $guest"
	describe "$guest"
	files=$SKERRY_CACHE/kernels/${debian[0]}-${debian[1]}
	[[ -d $files ]] || "$here/fetch.sh" "$files" "${debian[@]}"
	make_initrd
	boot || failed+=("$guest")
done
((${#failed[@]} == 0)) || { echo "FAIL: ${failed[*]}" && exit 1; }
