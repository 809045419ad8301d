package datadir

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"skerry/internal/config"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// holding returns the configuration of a directory with these files. A name that ends in a slash is a directory.
func holding(t *testing.T, names string) *config.Config {
	t.Helper()
	dir := t.TempDir()
	for name := range strings.FieldsSeq(names) {
		parent, file := filepath.Split(name)
		must(t, os.MkdirAll(filepath.Join(dir, parent), 0o700))
		if file != "" {
			must(t, os.WriteFile(filepath.Join(dir, name), []byte("text"), 0o600))
		}
	}
	return &config.Config{
		DataDir: dir, IO: "syscall", Source: filepath.Join(dir, "site.conf"),
		Users: []config.User{{PasswordFile: filepath.Join(dir, "secrets/alice")}},
	}
}

func modified(t *testing.T, dir string) map[string]time.Time {
	t.Helper()
	times := map[string]time.Time{}
	must(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err == nil {
			times[path] = info.ModTime()
		}
		return err
	}))
	return times
}

func TestAnotherProgramsDirectoryIsRefusedAndUnchanged(t *testing.T) {
	for names, shown := range map[string]string{
		".lock meta.properties recovery-point-offset-checkpoint": "meta.properties",
		"events-0/00000000000000000000.log":                      "events-0/00000000000000000000.log",
		"lock meta.properties":                                   "meta.properties",
		"PG_VERSION base/ server.key":                            "PG_VERSION",
		"journal/WiredTigerLog.0000000001":                       "journal/WiredTigerLog.0000000001",
		"broker.toml lost+found/ photos/door.jpg":                "photos/door.jpg",
	} {
		cfg := holding(t, names)
		before := modified(t, cfg.DataDir)
		_, serveErr := Open(cfg, nil)
		_, restoreErr := OpenEmpty(cfg, nil)
		for _, err := range []error{serveErr, restoreErr} {
			if err == nil || !strings.Contains(err.Error(), `another program's files, such as "`+shown+`"`) {
				t.Errorf("%s: got %v", names, err)
			}
		}
		if after := modified(t, cfg.DataDir); !maps.Equal(before, after) {
			t.Errorf("%s: the directory changed from %v to %v", names, before, after)
		}
	}
}

func TestTheBrokersOwnDirectoryOpens(t *testing.T) {
	for names, restorable := range map[string]bool{
		"":                          true,
		"lost+found/#12 .snapshots": true,
		"broker.toml broker.toml.bak skerry.env skerry.log ca.pem tls/box.crt tls/box.key": true,
		"site.conf secrets/alice":                        true,
		"lock draft":                                     true,
		"lock checkpoints/1 journal/0 logs/":             false,
		"lock skerry.json logs/1/0.log meta.properties":  false,
		"skerry.json.copy journal/0 logs/1/0.log README": false,
	} {
		cfg := holding(t, names)
		dir, err := Open(cfg, nil)
		if err != nil {
			t.Fatalf("%s: %v", names, err)
		}
		must(t, dir.Close())
		if dir, err = OpenEmpty(cfg, nil); err == nil {
			must(t, dir.Close())
		}
		if (err == nil) != restorable {
			t.Errorf("%s: a restore gets %v", names, err)
		}
	}
}
