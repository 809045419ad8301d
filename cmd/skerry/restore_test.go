package main

import (
	"bytes"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"skerry/internal/testkit/s3test"
	"skerry/server"
)

func TestRestoreCommand(t *testing.T) {
	t.Parallel()
	bucket, dir := s3test.Start(t).TOML(), t.TempDir()
	file := filepath.Join(dir, "broker.toml")
	expect := func(config, pattern string, args ...string) {
		t.Helper()
		if err := os.WriteFile(file, []byte(config), 0o600); err != nil {
			t.Fatal(err)
		}
		var out bytes.Buffer
		cmd := rootCommand()
		cmd.SetOut(&out)
		cmd.SetErr(&out)
		cmd.SetArgs(append(args, "--config", file))
		if err := cmd.ExecuteContext(t.Context()); err != nil {
			out.WriteString("failed: " + err.Error())
		}
		if !regexp.MustCompile("(?s)" + pattern).Match(out.Bytes()) {
			t.Errorf("%v printed:\n%s\nwant a match of %s", args, &out, pattern)
		}
	}
	expect("", `failed: .*no \[tiering\] section`, "restore")
	expect("", `no \[tiering\] section.*failed`, "serve", "--read-only")
	expect(bucket, `^The bucket holds no site`, "restore", "--list")

	for _, site := range []string{"north-7", "south-2"} {
		config := bucket + "upload_interval = '100ms'\n[[topic]]\nname = 'events'\npartitions = 3\n"
		b, err := server.Start(server.Options{
			Config: config, Site: site, DataDir: t.TempDir(), Listen: "127.0.0.1:0", Admin: "off",
		})
		if err == nil {
			err = b.Close() // which uploads
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	expect(bucket, `^SITE .*DATA UP TO\nnorth-7 .* north-7/ +20.*\nsouth-2 `, "restore", "--list")
	expect(bucket, `^\[\{"site":"north-7",.*"reaches":"20`, "restore", "--list", "--json")
	expect(bucket, `failed: .*2 sites: choose one with --site`, "restore")
	expect(bucket, `failed: --site: .*is not a name`, "restore", "--site", "../x")
	expect("site = 'east-1'\n"+bucket, `failed: --site is north-7, but`, "restore", "--site", "north-7")
	expect(bucket, `failed: the site south-2 seems to be alive.*--force`, "restore", "--site", "south-2")
	expect(bucket, `Would restore .*3 partitions.*dry run.*need --force`, "restore", "--site", "south-2", "--dry-run")
	expect(bucket, `100%.*Restored the site south-2 .*1 topic, 3 partitions.*reaches up to 20`,
		"restore", "--site", "south-2", "--force")
	expect(bucket, `failed: data directory .*not empty`, "restore", "--site", "south-2")
	expect(bucket, `needs a directory of its own.*failed`, "serve", "--read-only", "--listen", "127.0.0.1:0",
		"--admin", "off")
}
