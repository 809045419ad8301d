package server_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

func TestAPasswordThatOthersCanReadIsAFindingUntilTheyCannot(t *testing.T) {
	dir, err := os.MkdirTemp("/tmp", "skerry-secrets") //nolint:usetesting // Others must be able to reach it.
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(dir) })
	file := filepath.Join(dir, "password")
	if err := os.WriteFile(file, []byte("secret"), 0o600); err != nil {
		t.Fatal(err)
	}
	o := newSiteOperator(t, fmt.Sprintf("[[user]]\nname = 'pump'\npassword_file = %q", file))
	for _, step := range []struct {
		path    string
		mode    os.FileMode
		exposed bool
	}{{dir, 0o755, false}, {file, 0o644, true}, {file, 0o640, false}, {file, 0o604, true}, {dir, 0o750, false}} {
		if err := os.Chmod(step.path, step.mode); err != nil {
			t.Fatal(err)
		}
		o.await(fmt.Sprint(step.exposed), func() string { return fmt.Sprint(o.findingRules()["secret-exposed"]) })
	}
}
