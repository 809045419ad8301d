package textfile

import (
	"maps"
	"os"
	"path/filepath"
	"testing"
)

func TestEveryWayOfSavingReadsTheSame(t *testing.T) {
	for name, saved := range map[string]string{
		"Unix":    "A=1\nB=2\n",
		"Windows": "\ufeffA=1\r\nB=2\r\n",
		"bare CR": "A=1\rB=2\r",
		"mixed":   "A=1\rB=2\r\n",
		"UTF-16":  "\xff\xfeA\x00=\x001\x00\r\x00\n\x00B\x00=\x002\x00\r\x00\n\x00",
	} {
		path := filepath.Join(t.TempDir(), "saved")
		if err := os.WriteFile(path, []byte(saved), 0o600); err != nil {
			t.Fatal(err)
		}
		if text, err := Read(path); err != nil || text != "A=1\nB=2\n" {
			t.Errorf("%s: the text is %q, %v", name, text, err)
		}
		values, err := ReadVariables(path)
		if err != nil || !maps.Equal(values, map[string]string{"A": "1", "B": "2"}) {
			t.Errorf("%s: the variables are %q, %v", name, values, err)
		}
	}
}
