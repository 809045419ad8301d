package main

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"skerry/internal/testkit/s3test"
	"skerry/internal/testkit/vfstest"
	"skerry/server"
)

// As on a packaged box: the data is another user's, and the bucket's keys are in a file that only root reads.
func TestRootLeavesNothingThatTheOwnerCannotOpen(t *testing.T) {
	if os.Geteuid() != 0 {
		vfstest.Lacking(t, "this needs root")
	}
	t.Parallel()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	const nobody = 65534
	bucket, dir := s3test.Start(t), t.TempDir()
	b, err := server.Start(server.Options{
		Config: bucket.TOML() + "[[topic]]\nname = 'events'", DataDir: t.TempDir(), Listen: "127.0.0.1:0", Admin: "off",
	})
	must(err)
	must(b.Close()) // which uploads

	file, data := filepath.Join(dir, "broker.toml"), filepath.Join(dir, "data")
	config, _, _ := strings.Cut(bucket.TOML(), "credentials_file")
	must(os.WriteFile(file, []byte(config), 0o600))
	must(os.Link(bucket.CredentialsFile, filepath.Join(dir, "skerry.env")))
	must(os.Mkdir(data, 0o700))
	for _, path := range []string{filepath.Dir(dir), dir, file, data} {
		must(os.Chown(path, nobody, nobody))
	}
	for _, step := range [][2]string{
		{"restore --force", "Restored the site"},
		{"fsck --repair", "No damage"},
		{"serve --listen 127.0.0.1:0 --admin off", "belongs to the user"},
	} {
		cmd := exec.CommandContext(t.Context(), "skerry", append(strings.Fields(step[0]), "--config", file)...)
		cmd.Env = []string{"GORACE=" + os.Getenv("GORACE")}
		if out, _ := cmd.CombinedOutput(); !strings.Contains(string(out), step[1]) {
			t.Fatalf("%s printed %q, want %q", step[0], out, step[1])
		}
	}
	must(filepath.Walk(data, func(path string, info fs.FileInfo, err error) error {
		if stat, _ := info.Sys().(*syscall.Stat_t); stat.Uid != nobody {
			t.Errorf("%s belongs to user %d", path, stat.Uid)
		}
		return err
	}))
}
