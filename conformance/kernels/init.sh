#!/bin/busybox sh
# shellcheck shell=dash
# This is a guest's only program. It produces, idles, kills the broker, and compares what comes back, byte for byte.
[ $$ = 1 ] || { echo "Only a guest of boot.sh runs this." && exit 2; }
/bin/busybox --install -s /bin
export PATH=/bin
mount -t devtmpfs dev /dev
exec >/dev/console 2>&1
mount -t proc proc /proc
mount -t sysfs sys /sys
cd /tmp || exit

say() { echo "[$(cut -d. -f1 /proc/uptime) s] $*"; }

fail() {
	say "FAIL: $*"
	tail -n 20 log
	poweroff -f
}

# await repeats a command until it succeeds, or else fails after some four minutes.
await() {
	local tries=110
	until "$@"; do
		[ $((tries -= 1)) -gt 0 ] || return 1
		sleep 2
	done
}

client() { skerry "$@" --timeout 120s; }

start() {
	: >log
	skerry serve >>log 2>&1 &
	broker=$!
	await grep -q msg=ready log || fail "the broker did not start"
}

# The pool of tails is a writable mapping of 60 MiB. Any other that large is an index of Go's, which never shrinks.
tails_kib() {
	awk '/^[0-9a-f]+-/ { mode = $2 } /^Size:/ { size = $2 } /^Rss:/ && mode == "rw-p" && size >= 61440 { sum += $2 }
		END { print sum }' "/proc/$broker/smaps"
}

# report has some sensors send a reading each, through the producer that reads descriptor 3.
report() {
	round=$((round + 1))
	for sensor; do echo "sensor-$sensor=reading $round"; done | tee -a sent >&3
}
report_busy() { report 2 5 8 11 14; }

idle_tails_released() {
	report_busy
	[ "$(tails_kib)" -le $((busy_kib - 2048)) ]
}

# A stable sort by key keeps each sensor's readings in the order that they came in.
compare() {
	timeout 100 skerry consume readings --key-separator = --timeout 60s >got
	sort -s -t = -k 1,1 got >got.sorted
	sort -s -t = -k 1,1 sent | cmp -s - got.sorted || fail "$1, $(wc -l <got) of $(wc -l <sent) readings came back, or they differ"
	client consume images --raw | cmp -s - images || fail "$1, the images differ"
	say "$1: $(wc -l <got) readings and $(wc -c <images) bytes of images are exact"
}

send_image() {
	head -c 900000 /dev/urandom >image
	cat image >>images
	client produce images --raw <image >/dev/null || fail "cannot produce an image"
}

page=$(awk '/^KernelPageSize:/ { print $2; exit }' /proc/self/smaps)
say "Linux $(uname -r) on $(uname -m), with pages of $page KiB"
# shellcheck disable=SC2254 # it is a pattern
case $(uname -r)/$page in $RELEASE/"$PAGE_KIB") ;; *) fail "this is the wrong kernel" ;; esac
for module in /modules/*.ko; do [ ! -e "$module" ] || insmod "$module"; done
ip link set lo up
await test -b /dev/vda
mount -t ext4 /dev/vda /data || fail "cannot mount the disk"
printf 'data_dir = "/data"\n[storage]\nio = "io_uring"\n' >broker.toml

start
cat log
client topic create readings --partitions 32 || fail "cannot create a topic"
mkfifo lines
client produce readings --key-separator = <lines &
producer=$!
exec 3>lines
# shellcheck disable=SC2046 # a word for each sensor
report $(seq 100)
for _ in 1 2 3 4; do send_image; done

# The images and most sensors now fall silent. Their tails lie among those of the busy sensors.
busy_kib=$(tails_kib)
await idle_tails_released
released=$?
say "while idle, the tails went from $busy_kib to $(tails_kib) KiB"
# shellcheck disable=SC2046
report $(seq 50)
send_image
exec 3>&-
wait "$producer" || fail "the producer failed"
compare "after idling"
[ $released = 0 ] || fail "the idle tails were never released"

kill -KILL "$broker"
wait "$broker"
start
echo 3 >/proc/sys/vm/drop_caches
compare "after a kill"
skerry doctor
[ $? -le 2 ] || fail "the doctor has a critical finding"

kill -TERM "$broker"
wait "$broker" || fail "the broker did not stop cleanly"
skerry fsck || fail "fsck finds damage"
echo PASS
poweroff -f
