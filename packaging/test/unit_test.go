//go:build packaging

package test

import (
	"strings"
)

func (b *box) checkSandbox() {
	b.t.Helper()
	b.want("systemd-analyze verify --man=no skerry.service", "")
	report := b.sh("systemd-analyze security --threshold=25 skerry.service")
	b.t.Log(report[strings.LastIndexByte(report, '\n')+1:])
	wantText(b.t, b.unit("RequiresMountsFor"), "/var/lib/skerry")

	// The root has no HTTP client but bash.
	metrics := b.sh(`bash -c 'exec 3<>/dev/tcp/127.0.0.1/9644; ` +
		`printf "GET /metrics HTTP/1.0\r\nHost: localhost\r\n\r\n" >&3; grep ^skerry_ebpf_probe_attached <&3'`)
	wantText(b.t, metrics, `{probe="block"} 1`, `{probe="processes"} 1`, `{probe="io_uring"} 1`,
		`{probe="scheduler"} 1`)

	// Every thread, io_uring's workers included, has given up what the unit granted.
	wantText(b.t, b.unit("AmbientCapabilities"), "cap_bpf", "cap_perfmon")
	b.want("cat /proc/"+b.unit("MainPID")+"/task/*/status | grep -E '^Cap(Inh|Prm|Eff|Amb)' | cut -f2 | sort -u",
		"0000000000000000")
}

func (b *box) checkReload() {
	b.t.Helper()
	pid := b.unit("MainPID")
	b.sh("cp " + configFile + ` /tmp/good; printf '[[topic]]\nname = "reloaded"\n' >>` + configFile +
		"; systemctl reload skerry")
	b.await("skerry topic describe reloaded")

	b.sh("echo nonsense >>" + configFile)
	if out, err := b.try("systemctl reload skerry"); err == nil {
		b.t.Errorf("reloading a bad file succeeded: %s", out)
	}
	b.sh("kill -HUP " + pid)
	b.await("systemctl show skerry --property StatusText | grep 'Kept the old configuration.*nonsense'")
	b.wantRecords(1000)
	b.want("systemctl show skerry --value --property MainPID", pid)

	b.sh("cp /tmp/good " + configFile)
}

// checkRestarts hurries the unit's timers, and leaves its other settings as they are.
func (b *box) checkRestarts() {
	b.t.Helper()
	const dropIn = "/run/systemd/system/skerry.service.d"
	b.sh("mkdir " + dropIn + `; printf '[Service]\nRestartSec=0\n' >` + dropIn + "/hurry.conf; systemctl daemon-reload")
	replace := func(signal string) {
		pid := b.unit("MainPID")
		b.sh("kill -" + signal + " " + pid)
		b.await("test ! -e /proc/" + pid + "; systemctl show skerry --property MainPID | grep -vE '=(0|" + pid +
			")$'; systemctl is-active skerry")
	}
	// More often than systemd would by default.
	for _, signal := range []string{"KILL", "KILL", "KILL", "KILL", "KILL", "KILL", "TERM"} {
		replace(signal)
	}
	b.wantRecords(1000)

	// So short a watchdog may also end a healthy broker on a busy machine, so no records are read meanwhile.
	b.sh("echo WatchdogSec=3s >>" + dropIn + "/hurry.conf; systemctl daemon-reload; systemctl restart skerry")
	pinged := b.unit("WatchdogTimestampMonotonic")
	b.await("test $(systemctl show skerry --value --property WatchdogTimestampMonotonic) -gt " + pinged)
	replace("STOP")
	b.await("journalctl -u skerry | grep 'Watchdog timeout'")
	b.sh("rm -r " + dropIn + "; systemctl daemon-reload; systemctl restart skerry")
	b.wantRecords(1000)
}

// checkSandboxIsNamed tries paths that root can use and the service cannot.
func (b *box) checkSandboxIsNamed() {
	b.t.Helper()
	b.sh("cp " + configFile + " /tmp/good; echo secret >/home/a.password; chmod 644 /home/a.password")
	b.sh(`printf '[[user]]\nname = "a"\npassword_file = "/home/a.password"\n' >` + configFile +
		"; ! systemctl reload skerry")
	b.await("journalctl -u skerry | grep 'cannot see /home'")
	b.sh(`echo 'data_dir = "/srv/new/skerry"' >` + configFile + "; ! systemctl restart skerry")
	b.await("journalctl -u skerry | grep 'name it in ReadWritePaths'")
	b.sh("cp /tmp/good " + configFile + "; systemctl restart skerry")
}

// checkCommandsAsRoot tries what an operator runs with sudo.
func (b *box) checkCommandsAsRoot() {
	b.t.Helper()
	b.sh("cp " + configFile + " /tmp/good; (umask 077; echo secret >/etc/skerry/a.password)")
	b.sh(`printf '[[user]]\nname = "a"\npassword_file = "a.password"\n' >` + configFile)
	wantText(b.t, b.sh("! skerry check"), "a.password: permission denied to the user skerry", "chmod 640")
	wantText(b.t, b.sh("! skerry restore"), "a.password: permission denied to the user skerry",
		"before you start the service")
	wantText(b.t, b.sh("chmod 600 "+configFile+"; ! setpriv --reuid nobody skerry status"), "use sudo")
	b.sh("chmod 644 " + configFile)
	wantText(b.t, b.sh("chgrp skerry /etc/skerry/a.password; chmod 640 /etc/skerry/a.password; skerry check"),
		`data_dir = "/var/lib/skerry"`)
	b.sh("cp /tmp/good " + configFile + "; rm /etc/skerry/a.password; systemctl stop skerry")

	wantText(b.t, b.sh("! skerry status"), "systemctl status skerry")
	wantText(b.t, b.sh("! skerry serve"), "belongs to the user skerry")
	b.want("skerry fsck --repair >/dev/null 2>&1; find /var/lib/skerry ! -user skerry; systemctl start skerry", "")
}
