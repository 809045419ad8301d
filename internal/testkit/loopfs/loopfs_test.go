package loopfs

import (
	"os"
	"path/filepath"
	"testing"
)

func TestACutLosesWhatWasNotSynced(t *testing.T) {
	for _, kind := range Kinds {
		t.Run(kind, func(t *testing.T) {
			v := New(t, kind, 320<<20)
			file, err := os.Create(filepath.Join(v.Dir, "file"))
			v.check(err)
			_, err = file.WriteString("synced")
			v.check(err)
			v.check(file.Sync())
			_, err = file.WriteString(" and not")
			v.check(err)
			v.check(file.Close())
			v.CutPower()
			v.Reboot()
			if text, err := os.ReadFile(file.Name()); string(text) != "synced" {
				t.Errorf("the file holds %q (%v)", text, err)
			}
		})
	}
}
