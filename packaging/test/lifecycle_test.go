//go:build packaging

package test

import (
	"fmt"
	"path/filepath"
	"runtime"
	"testing"
)

const configFile = "/etc/skerry/broker.toml"

// laterPackages returns a directory with the packages of version 9999, whose default configuration differs.
func laterPackages(t *testing.T) string {
	t.Helper()
	tree, out := unpacked(t, runtime.GOARCH), t.TempDir()
	run(t, "sed", "-i", "1i # A later version's remark.", filepath.Join(tree, configFile))
	run(t, "env", "VERSION=v9999", "packaging/build.sh", "pack", tree, runtime.GOARCH, out)
	return out
}

func (b *box) produce(first, last int) {
	b.t.Helper()
	b.sh(fmt.Sprintf("seq %d %d | kcat -P -b 127.0.0.1:9092 -t events", first, last))
}

// wantRecords checks that the topic holds the numbers from 1 to last.
func (b *box) wantRecords(last int) {
	b.t.Helper()
	b.sh(fmt.Sprintf("seq %d >/tmp/want; kcat -C -b 127.0.0.1:9092 -t events -e -q | cmp - /tmp/want", last))
}

// install runs a first installation, after which the service must be ready with no other step.
func (b *box) install(command string) {
	b.t.Helper()
	b.sh(command)
	b.want("systemctl is-active skerry; systemctl is-enabled skerry", "active\nenabled")
	b.await("journalctl -u skerry | grep 'msg=ready.* listen=127.0.0.1:9092 .*io=io_uring'")
	b.want("stat -c '%U %a' /var/lib/skerry /etc/skerry/skerry.env", "skerry 700\nroot 600")
	b.sh("test -s /usr/share/man/man1/skerry-topic-create.1.gz; test -s /usr/share/bash-completion/completions/skerry")
	b.produce(1, 1000)
	b.wantRecords(1000)
}

// upgrade edits the configuration, and checks that command keeps it and restarts the service on the new files.
func (b *box) upgrade(command string) {
	b.t.Helper()
	b.sh(`printf '[[topic]]\nname = "declared"\n' >>` + configFile + "; echo SITE_SECRET=1 >>/etc/skerry/skerry.env")
	edited := b.sh("cat /etc/skerry/broker.toml /etc/skerry/skerry.env")
	b.sh(command)
	b.want("cat /etc/skerry/broker.toml /etc/skerry/skerry.env", edited)
	b.want("systemctl is-active skerry; systemctl is-enabled skerry", "active\nenabled")
	process := "/proc/" + b.unit("MainPID")
	b.want("readlink "+process+"/exe", "/usr/bin/skerry") // not "(deleted)"
	b.sh("grep -z SITE_SECRET=1 " + process + "/environ; skerry topic describe declared")
	b.wantRecords(1000)
}

// remove checks that command stops the service and leaves the data for reinstall to find.
func (b *box) remove(command, reinstall string) {
	b.t.Helper()
	b.produce(1001, 2000)
	pid := b.unit("MainPID")
	b.sh(command)
	b.sh("test ! -e /proc/" + pid + "; test ! -e /usr/bin/skerry; test ! -e /usr/lib/systemd/system/skerry.service")
	b.sh("test ! -L /etc/systemd/system/multi-user.target.wants/skerry.service")
	b.sh(reinstall)
	b.wantRecords(2000)
}

func TestDeb(t *testing.T) {
	t.Parallel()
	old, later := "/old/*_"+runtime.GOARCH+".deb", "/new/*.deb"
	b := newBox(t)
	b.install("dpkg -i " + old)
	b.checkSandbox()
	b.checkReload()
	b.checkRestarts()
	b.checkCommandsAsRoot()
	b.checkSandboxIsNamed()
	b.upgrade("dpkg -i --force-confold " + later)

	t.Log("an upgrade that is cut off between unpacking and configuring")
	b.sh("dpkg --unpack " + later)
	b.kill()
	b.boot()
	b.await("systemctl is-active skerry")
	b.wantRecords(1000)
	b.sh("dpkg --configure -a --force-confold; grep declared " + configFile)

	t.Log("an upgrade leaves a disabled service alone")
	b.sh("systemctl disable --now skerry; dpkg -i " + later)
	b.want("systemctl is-active skerry || systemctl is-enabled skerry || true", "inactive\ndisabled")
	b.sh("systemctl enable --now skerry")

	t.Log("removal keeps the configuration, and even a purge keeps the data")
	b.sh("dpkg -r skerry; grep declared " + configFile)
	b.want("systemctl is-active skerry || true", "inactive")
	b.sh("dpkg -i " + later)
	b.remove("dpkg -P skerry; test ! -e /etc/skerry", "dpkg -i "+later)
}

func TestRPM(t *testing.T) {
	t.Parallel()
	b := newBox(t)
	b.install("rpm -i /old/*." + rpmArch + ".rpm")
	b.upgrade("rpm -U /new/*.rpm; test -s " + configFile + ".rpmnew")
	b.want("rpm -q --qf '%{VERSION}' skerry", "9999")
	b.remove("rpm -e skerry; grep declared "+configFile+".rpmsave", "rpm -i /new/*.rpm")

	t.Log("the tarball, on the same data")
	b.sh("rpm -e skerry; tar -C /tmp -xf /old/*-" + runtime.GOARCH + ".tar.gz; /tmp/skerry-*/install.sh")
	b.sh("systemd-sysusers && systemctl daemon-reload && systemctl enable --now skerry")
	b.want("readlink /proc/"+b.unit("MainPID")+"/exe", "/usr/local/bin/skerry")
	b.wantRecords(2000)
}
