// Package transcript runs the text transcripts that test the group state machines.
// A transcript is commands, comments, and each command's output, indented.
package transcript

import (
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

var rewrite = flag.Bool("rewrite", false, "replace the output in testdata with what the machine does now")

// Run plays testdata/*.txt. For each, begin returns what runs a command, and where that prints.
func Run(t *testing.T, begin func(*testing.T) (exec func(line string), out *strings.Builder)) {
	paths, err := filepath.Glob("testdata/*.txt")
	if err != nil || len(paths) == 0 {
		t.Fatalf("no transcripts: %v", err)
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			want, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			exec, out := begin(t)
			play(string(want), exec, out)
			if *rewrite {
				if err := os.WriteFile(path, []byte(out.String()), 0o600); err != nil {
					t.Fatal(err)
				}
			} else if diff := cmp.Diff(string(want), out.String()); diff != "" {
				t.Errorf("-want +got:\n%s", diff)
			}
		})
	}
}

func play(transcript string, exec func(line string), out *strings.Builder) {
	for line := range strings.Lines(transcript) {
		if strings.HasPrefix(line, " ") {
			continue
		}
		out.WriteString(line)
		if line != "\n" && !strings.HasPrefix(line, "#") {
			exec(line)
		}
	}
}
