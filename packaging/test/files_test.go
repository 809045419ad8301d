//go:build packaging

package test

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"syscall"
	"testing"
)

// asNobody runs a linter beside copies of files. Linters unpack what they are given,
// and as root, one that met absolute paths would write over this machine's own files.
func asNobody(t *testing.T, script string, files ...string) string {
	t.Helper()
	dir := t.TempDir()
	run(t, "install", append([]string{"-m", "644", "-t", dir}, files...)...)
	run(t, "chmod", "755", dir, filepath.Dir(dir))
	return run(t, "env", "-C", dir, "HOME="+dir, "setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", "sh",
		"-c", script)
}

// Lintian is slow, and the other architectures' debs differ only in their binaries.
func TestLintian(t *testing.T) {
	t.Parallel()
	t.Log(asNobody(t, "lintian --fail-on error *.deb", built(t, "*_"+runtime.GOARCH+".deb")))
}

func TestRpmlint(t *testing.T) {
	t.Parallel()
	report := asNobody(t, "rpmlint --config rpmlint.toml *.rpm", "packaging/rpm/rpmlint.toml",
		built(t, "*.x86_64.rpm"), built(t, "*.aarch64.rpm"), built(t, "*.armv7hl.rpm"))
	wantText(t, report, "3 packages", " 0 errors")
	t.Log(report)
}

func TestASecondBuildHasTheSameChecksums(t *testing.T) {
	t.Parallel()
	run(t, "env", "-C", setting(t, "DIST"), "sha256sum", "--check", "SHA256SUMS")
	first, err := os.ReadFile(built(t, "SHA256SUMS"))
	must(t, err)

	// From another path, with other file times, modes and time zone.
	const rebuild = `umask 077; git ls-files -co --exclude-standard | tar -c --ignore-failed-read -T- |
			tar -x -m --no-same-permissions -C "$0"
		export SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct)} TZ=Pacific/Auckland
		cd "$0"; packaging/build.sh release dist "$1" >/dev/null 2>&1; cat dist/SHA256SUMS`
	second := strings.Split(run(t, "sh", "-ec", rebuild, t.TempDir(), runtime.GOARCH), "\n")
	if len(second) != 3 {
		t.Fatalf("built %q, want a deb, an rpm and a tarball", second)
	}
	wantText(t, string(first), second...)
}

func TestMakeInstallKeepsAConfiguration(t *testing.T) {
	t.Parallel()
	stage := t.TempDir()
	config := filepath.Join(stage, configFile)
	must(t, os.MkdirAll(filepath.Dir(config), 0o755))
	must(t, os.WriteFile(config, []byte("# edited"), 0o600))
	run(t, "make", "install", "DESTDIR="+stage)
	prefix := filepath.Join(stage, "usr/local")
	wantText(t, run(t, prefix+"/bin/skerry", "version"), "commit "+setting(t, "COMMIT"))
	wantText(t, run(t, "cat", config, prefix+"/lib/systemd/system/skerry.service"), "# edited",
		"ExecStart=/usr/local/bin/skerry serve")
	wantText(t, run(t, "zcat", prefix+"/share/man/man1/skerry-serve.1.gz"), "SIGHUP", "data-dir")
}

func TestArm64ServesUnderEmulation(t *testing.T) {
	t.Parallel()
	serveUnderEmulation(t, "arm64", "qemu-aarch64-static")
}

func TestArmServesUnderEmulation(t *testing.T) {
	t.Parallel()
	wantText(t, run(t, "dpkg-deb", "--field", built(t, "*_armhf.deb"), "Architecture"), "armhf")
	serveUnderEmulation(t, "arm", "qemu-arm-static")
}

func serveUnderEmulation(t *testing.T, arch, emulator string) {
	t.Helper()
	binary := filepath.Join(unpacked(t, arch), "bin/skerry")
	wantText(t, run(t, emulator, binary, "version"), "linux/"+arch)
	broker := exec.CommandContext(t.Context(), emulator, binary, "serve",
		"--config", os.DevNull, "--data-dir", t.TempDir(), "--listen", "127.0.0.1:0", "--admin", "off")
	log, err := broker.StderrPipe()
	must(t, err)
	must(t, broker.Start())
	var ready []string
	for lines := bufio.NewScanner(log); ready == nil && lines.Scan(); {
		t.Log(lines.Text())
		ready = regexp.MustCompile(`msg=ready .*listen=(\S+)`).FindStringSubmatch(lines.Text())
	}
	if ready == nil {
		t.Fatal("the broker ended before it was ready:", broker.Wait())
	}
	const roundTrip = `seq 1000 | kcat -m 60 -P -b "$0" -t events
		test "$(kcat -m 60 -C -b "$0" -t events -e -q)" = "$(seq 1000)"`
	run(t, "timeout", "120", "sh", "-ec", roundTrip, ready[1])
	must(t, broker.Process.Signal(syscall.SIGTERM))
	must(t, broker.Wait())
}
