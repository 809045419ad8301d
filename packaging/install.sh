#!/bin/sh
# Installs the files beside this script under $PREFIX, /usr/local by default.
# It keeps an existing configuration, and starts nothing.
set -eu
umask 022
from=$(dirname "$0")
prefix=${PREFIX:-/usr/local}
destdir=${DESTDIR:-}
case $prefix in
/usr | /usr/local) etc=/etc/skerry ;;
*) etc=$prefix/etc/skerry ;;
esac

# put MODE FILE TARGET renames into place, so that a power cut leaves the old file or the new one.
put() {
	install -D -m "$1" "$2" "$destdir$3.new"
	sync "$destdir$3.new"
	mv "$destdir$3.new" "$destdir$3"
}

put 755 "$from/bin/skerry" "$prefix/bin/skerry"
[ -e "$destdir$etc/broker.toml" ] || put 644 "$from/etc/skerry/broker.toml" "$etc/broker.toml"
[ -e "$destdir$etc/skerry.env" ] || put 600 "$from/etc/skerry/skerry.env" "$etc/skerry.env"
put 644 "$from/lib/sysusers.d/skerry.conf" "$prefix/lib/sysusers.d/skerry.conf"
sed "s|/usr/bin/skerry|$prefix/bin/skerry|; s|/etc/skerry|$etc|" "$from/lib/systemd/system/skerry.service" |
	put 644 /dev/stdin "$prefix/lib/systemd/system/skerry.service"
cp -R "$from/share" "$destdir$prefix"

echo "Installed $destdir$prefix/bin/skerry, with its configuration in $destdir$etc."
case $prefix in
/usr | /usr/local) echo "To run it as a service: systemd-sysusers && systemctl daemon-reload && systemctl enable --now skerry" ;;
esac
