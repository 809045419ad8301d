package main

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"skerry/storage"
)

func TestCheckRefusesABudgetBelowTheJournalOfAnOpenDirectory(t *testing.T) {
	t.Parallel()
	used, file := t.TempDir(), filepath.Join(t.TempDir(), "broker.toml")
	store, err := storage.Open(storage.Options{Dir: used, JournalBytes: 64 << 20})
	if err != nil {
		t.Fatal(err)
	}
	defer store.Close()
	for _, c := range []struct {
		dir, budget string
		refused     bool
	}{
		{used, "64MiB", true}, {used, "87MiB", true}, {used, "88MiB", false}, {used, "unlimited", false},
		{filepath.Join(t.TempDir(), "new"), "64MiB", false},
	} {
		config := fmt.Sprintf("data_dir = %q\nstorage.disk_budget = %q\n", c.dir, c.budget)
		if err := os.WriteFile(file, []byte(config), 0o600); err != nil {
			t.Fatal(err)
		}
		cmd := rootCommand()
		cmd.SetErr(io.Discard)
		cmd.SetArgs([]string{"check", "--quiet", file})
		err := cmd.ExecuteContext(t.Context())
		if (err != nil) != c.refused || c.refused && !strings.Contains(err.Error(), "at least 88MiB") {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}
