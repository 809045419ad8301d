package memdisk_test

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"skerry/internal/base/disk/vfs"
	"skerry/internal/testkit/memdisk"
)

const (
	sector = 512
	block  = 4096
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func fill(letter byte, length int) []byte { return bytes.Repeat([]byte{letter}, length) }

// diskWith returns a disk that durably holds the file "f", and that file.
func diskWith(t testing.TB, seed uint64, data []byte) (*memdisk.Disk, vfs.File) {
	t.Helper()
	d := memdisk.New(seed)
	check(t, d.WriteFile("f", data))
	f, err := d.Open("f", vfs.Write)
	check(t, err)
	return d, f
}

func op(kind vfs.Kind, f vfs.File, offset int64, data []byte) *vfs.Op {
	return &vfs.Op{Kind: kind, File: f, Offset: offset, Buffers: [][]byte{data}}
}

// sectors draws "f" with a character per sector: its letter, 0 for zeros, ? for garbage.
func sectors(d *memdisk.Disk) string {
	data, err := d.ReadFile("f")
	if err != nil {
		return err.Error()
	}
	var picture []byte
	for s := range slices.Chunk(data, sector) {
		if bytes.Count(s, s[:1]) == len(s) {
			picture = append(picture, max(s[0], '0'))
		} else {
			picture = append(picture, '?')
		}
	}
	return string(picture)
}

// tree draws every file with its bytes.
func tree(d *memdisk.Disk) string {
	var files []string
	for _, name := range d.Files() {
		data, _ := d.ReadFile(name)
		files = append(files, fmt.Sprintf("%s=%s", name, data))
	}
	return strings.Join(files, " ")
}

// outcomes returns the different things that a power cut makes of a disk.
func outcomes(d *memdisk.Disk, draw func(*memdisk.Disk) string) []string {
	seen := map[string]bool{}
	for range 2000 {
		seen[draw(d.Reboot())] = true
	}
	return slices.Sorted(maps.Keys(seen))
}

func wantExactly(t *testing.T, got []string, want ...string) {
	t.Helper()
	slices.Sort(want)
	if !slices.Equal(got, want) {
		t.Errorf("outcomes are %q, want %q", got, want)
	}
}

func wantAmong(t *testing.T, got []string, want ...string) {
	t.Helper()
	for _, w := range want {
		if !slices.Contains(got, w) {
			t.Errorf("%q is not among the outcomes %q", w, got)
		}
	}
}

func wantEach(t *testing.T, got []string, holds func(string) bool) {
	t.Helper()
	for _, outcome := range got {
		if !holds(outcome) {
			t.Errorf("impossible outcome %q", outcome)
		}
	}
}

func TestUnsyncedWriteHarmsOnlyItsBlock(t *testing.T) {
	d, f := diskWith(t, 1, fill('a', 3*block))
	check(t, vfs.Do(d, op(vfs.OpWrite, f, block+sector, fill('b', 2*sector))))
	var want []string
	for _, middle := range []string{"aaaaaaaa", "abbaaaaa", "abaaaaaa", "aabaaaaa", "????????", "00000000"} {
		want = append(want, "aaaaaaaa"+middle+"aaaaaaaa")
	}
	wantExactly(t, outcomes(d, sectors), want...)
}

func TestUnsyncedWritesLandInAnyOrder(t *testing.T) {
	d, f := diskWith(t, 1, fill('a', 2*sector))
	check(t, vfs.Do(d, op(vfs.OpWrite, f, 0, fill('b', 2*sector))))
	check(t, vfs.Do(d, op(vfs.OpWrite, f, 0, fill('c', 2*sector))))
	wantExactly(t, outcomes(d, sectors), "aa", "ab", "ac", "ba", "bb", "bc", "ca", "cb", "cc",
		"??", "?c", "c?", "00", "0c", "c0")
}

func TestSizeAndDataAreLostApart(t *testing.T) {
	d, f := diskWith(t, 1, nil)
	check(t, vfs.Do(d, op(vfs.OpWrite, f, 0, fill('a', sector))))
	wantExactly(t, outcomes(d, sectors), "", "0", "a", "?")
}

func TestSyncKeepsBytesAndSize(t *testing.T) {
	d, f := diskWith(t, 1, fill('a', block))
	check(t, f.Truncate(sector))
	check(t, vfs.Do(d, op(vfs.OpWrite, f, 2*sector, fill('b', sector))))
	check(t, f.Allocate(4*sector))
	check(t, d.Sync("f"))
	wantExactly(t, outcomes(d, sectors), "a0b0")
}

func TestDurableWriteKeepsOnlyItself(t *testing.T) {
	d, f := diskWith(t, 1, nil)
	check(t, f.Allocate(3*block))
	check(t, vfs.Do(d, op(vfs.OpWrite, f, 0, fill('a', block))))
	check(t, vfs.Do(d, op(vfs.OpWriteDurable, f, block, fill('b', block))))
	got := outcomes(d, sectors)
	wantAmong(t, got, "00000000bbbbbbbb", "????????bbbbbbbb", "aaaaaaaabbbbbbbb00000000")
	wantEach(t, got, func(s string) bool { return strings.HasPrefix(s[8:], "bbbbbbbb") })
}

func TestDurableWriteOutlivesEarlierChanges(t *testing.T) {
	d, f := diskWith(t, 1, fill('a', 2*block))
	check(t, vfs.Do(d, op(vfs.OpWrite, f, block, fill('b', block))))
	check(t, f.Truncate(sector))
	check(t, vfs.Do(d, op(vfs.OpWriteDurable, f, block, fill('c', sector))))
	wantEach(t, outcomes(d, sectors), func(s string) bool { return s[8] == 'c' })
}

func TestTruncateEndangersOnlyASplitBlock(t *testing.T) {
	d, f := diskWith(t, 1, fill('a', 3*sector))
	check(t, f.Truncate(sector))
	wantExactly(t, outcomes(d, sectors), "a", "aaa", "?", "???", "0", "000")

	d, f = diskWith(t, 1, fill('a', block+sector))
	check(t, f.Truncate(block))
	wantExactly(t, outcomes(d, sectors), "aaaaaaaa", "aaaaaaaaa")
}

func TestDirectoryChanges(t *testing.T) {
	for _, test := range []struct {
		script string
		want   []string
	}{
		{"create x", []string{"d/e=e f=f", "d/e=e f=f x=x"}},
		{"create x; sync .", []string{"d/e=e f=f x=x"}},
		{"create d/x; sync .", []string{"d/e=e f=f", "d/e=e d/x=d/x f=f"}},
		{"mkdir n; create n/x; sync n", []string{"d/e=e f=f", "d/e=e f=f n/x=n/x"}},
		{"remove f; remove d/e", []string{"", "f=f", "d/e=e", "d/e=e f=f"}},
		{"remove f; remove d/e; sync d", []string{"", "f=f"}},
		{"create x; rename x f", []string{"d/e=e f=f", "d/e=e f=f x=x", "d/e=e f=x"}},
		{"rename f g; create f", []string{"d/e=e f=f", "d/e=e g=f", "d/e=e f=f g=f"}},
		{"rename f d/e", []string{"d/e=e f=f", "d/e=f"}},
		{"create x; remove f; rename x d/e; sync d", []string{"d/e=x f=f", "d/e=x"}},
		{"rename d n", []string{"d/e=e f=f", "f=f n/e=e"}},
	} {
		t.Run(test.script, func(t *testing.T) {
			d := memdisk.New(1)
			check(t, errors.Join(d.Mkdir("d"), d.Sync("."), d.WriteFile("d/e", []byte("e")),
				d.WriteFile("f", []byte("f"))))
			for command := range strings.SplitSeq(test.script, "; ") {
				check(t, runCommand(d, strings.Fields(command)))
			}
			wantExactly(t, outcomes(d.Restart(), tree), test.want...)
		})
	}
}

func runCommand(d *memdisk.Disk, words []string) error {
	name := words[1]
	switch words[0] {
	case "mkdir":
		return d.Mkdir(name)
	case "remove":
		return d.Remove(name)
	case "rename":
		return d.Rename(name, words[2])
	case "sync":
		return d.Sync(name)
	default: // a new file that holds its name, synced in all but its entry
		f, err := d.Open(name, vfs.Write|vfs.Create)
		if err != nil {
			return err
		}
		return errors.Join(vfs.Do(d, op(vfs.OpWriteDurable, f, 0, []byte(name))), d.Sync(name), f.Close())
	}
}

func TestCutPowerAt(t *testing.T) {
	d, f := diskWith(t, 1, fill('a', sector))
	check(t, d.Mkdir("earlier"))
	d.CutPowerAt(2)
	check(t, vfs.Do(d, op(vfs.OpWriteDurable, f, 0, fill('b', sector))))
	check(t, vfs.Do(d, op(vfs.OpRead, f, 0, make([]byte, 1))))
	for _, err := range []error{
		vfs.Do(d, op(vfs.OpWriteDurable, f, 0, fill('c', sector))),
		vfs.Do(d, op(vfs.OpWriteDurable, f, 0, fill('d', sector))),
		vfs.Do(d, op(vfs.OpRead, f, 0, make([]byte, 1))),
		d.Sync("f"),
	} {
		if !errors.Is(err, memdisk.ErrPowerCut) {
			t.Errorf("got %v, want a power cut", err)
		}
	}
	if d.Steps() != 3 {
		t.Errorf("%d steps, want 3", d.Steps())
	}
	wantExactly(t, outcomes(d, sectors), "b", "c", "?", "0")
}

func TestRestartKeepsUnsyncedDataUnsynced(t *testing.T) {
	old, f := diskWith(t, 1, fill('a', sector))
	check(t, vfs.Do(old, op(vfs.OpWrite, f, 0, fill('b', sector))))
	d := old.Restart()
	if _, err := f.WriteAt([]byte("late"), 0); err == nil {
		t.Error("the killed process could still write")
	}
	if got := sectors(d); got != "b" || d.OpenFiles() != 0 {
		t.Errorf("found %q and %d open files", got, d.OpenFiles())
	}
	synced := d.Restart()
	check(t, synced.Sync("f"))
	wantExactly(t, outcomes(synced, sectors), "b")
	wantExactly(t, outcomes(d, sectors), "a", "b", "?", "0")
}

func TestSeedFixesTheOutcome(t *testing.T) {
	play := func(seed uint64) string {
		d := memdisk.New(seed)
		for i := range 20 {
			f, err := d.Open(fmt.Sprint(i), vfs.Write|vfs.Create)
			check(t, err)
			check(t, vfs.Do(d, op(vfs.OpWrite, f, 0, fill('a', block)), op(vfs.OpWrite, f, 9, fill('b', block))))
		}
		return tree(d.Reboot())
	}
	for seed := range uint64(20) {
		if first, second := play(seed), play(seed); first != second {
			t.Errorf("seed %d gave two outcomes", seed)
		}
	}
}

func BenchmarkReboot(b *testing.B) {
	d, f := diskWith(b, 1, fill('a', 1<<20))
	check(b, vfs.Do(d, op(vfs.OpWrite, f, 100, fill('b', 64<<10))))
	for b.Loop() {
		d.Reboot()
	}
}
