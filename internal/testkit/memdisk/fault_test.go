package memdisk_test

import (
	"errors"
	"fmt"
	"slices"
	"syscall"
	"testing"
	"testing/synctest"

	"skerry/internal/base/disk/vfs"
	"skerry/internal/testkit/memdisk"
	"skerry/internal/testkit/vfstest"
)

func inject(d *memdisk.Disk, kind memdisk.Kind, fault memdisk.Fault) {
	d.Intercept(func(c memdisk.Call) memdisk.Fault {
		if c.Kind == kind {
			return fault
		}
		return memdisk.Fault{}
	})
}

func wantError(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Errorf("got error %v, want %v", got, want)
	}
}

// acrossSeeds returns the different results of a scenario.
func acrossSeeds(scenario func(seed uint64) string) (results []string) {
	for seed := range uint64(200) {
		results = append(results, scenario(seed))
	}
	slices.Sort(results)
	return slices.Compact(results)
}

func TestInterceptSeesCalls(t *testing.T) {
	d, f := diskWith(t, 1, nil)
	var got []memdisk.Call
	d.Intercept(func(c memdisk.Call) memdisk.Fault {
		got = append(got, c)
		return memdisk.Fault{}
	})
	check(t, errors.Join(f.Allocate(9), vfs.Do(d, op(vfs.OpWriteDurable, f, 2, fill('a', 3))), d.Sync("f", ".")))
	want := []memdisk.Call{
		{Kind: memdisk.Allocate, Name: "f", Length: 9},
		{Kind: memdisk.WriteDurable, Name: "f", Offset: 2, Length: 3},
		{Kind: memdisk.Sync, Name: "f"},
		{Kind: memdisk.Sync, Name: "."},
	}
	if !slices.Equal(got, want) {
		t.Errorf("saw %v, want %v", got, want)
	}
}

func TestFailedWriteMayLandInPart(t *testing.T) {
	wantExactly(t, acrossSeeds(func(seed uint64) string {
		d, f := diskWith(t, seed, fill('a', 2*sector))
		inject(d, memdisk.WriteDurable, memdisk.Fault{Err: syscall.EIO})
		wantError(t, vfs.Do(d, op(vfs.OpWriteDurable, f, 0, fill('b', 2*sector))), syscall.EIO)
		return sectors(d)
	}), "aa", "ba", "bb")
}

func TestSecondSyncProvesNothing(t *testing.T) {
	wantAmong(t, acrossSeeds(func(seed uint64) string {
		d, f := diskWith(t, seed, fill('a', sector))
		check(t, vfs.Do(d, op(vfs.OpWrite, f, 0, fill('b', sector))))
		inject(d, memdisk.Sync, memdisk.Fault{Err: syscall.EIO})
		wantError(t, d.Sync("f"), syscall.EIO)
		d.Intercept(nil)
		check(t, d.Sync("f"))
		return sectors(d.Reboot())
	}), "a", "b")
}

func TestSkippedSync(t *testing.T) {
	d, f := diskWith(t, 1, fill('a', sector))
	d.Intercept(func(memdisk.Call) memdisk.Fault { return memdisk.Fault{SkipSync: true} })
	check(t, errors.Join(vfs.Do(d, op(vfs.OpWriteDurable, f, 0, fill('b', sector))), d.Sync("f")))
	wantExactly(t, outcomes(d, sectors), "a", "b", "?", "0")
}

func TestStalledWriteIsOvertakenAndReadsItsBufferLate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, f := diskWith(t, 1, fill('a', sector))
		release, result, buffer := make(chan struct{}), make(chan error), fill('b', sector)
		inject(d, memdisk.Write, memdisk.Fault{Stall: release})
		go func() { result <- vfs.Do(d, op(vfs.OpWrite, f, 0, buffer)) }()
		synctest.Wait()
		check(t, vfs.Do(d, op(vfs.OpWriteDurable, f, sector, fill('c', sector))))
		before := sectors(d)
		copy(buffer, fill('x', sector))
		close(release)
		check(t, <-result)
		if after := sectors(d); before != "ac" || after != "xc" {
			t.Errorf("the file went from %q to %q", before, after)
		}
	})
}

func TestWriteQueuedAtTheCutMayLand(t *testing.T) {
	wantAmong(t, acrossSeeds(func(seed uint64) string {
		d, f := diskWith(t, seed, fill('a', 2*sector))
		inject(d, memdisk.WriteDurable, memdisk.Fault{Stall: make(chan struct{})})
		result, write := make(chan error), op(vfs.OpWriteDurable, f, 0, fill('b', 2*sector))
		write.Done = func(err error) { result <- err }
		d.Submit(write)
		d.CutPower()
		wantError(t, <-result, memdisk.ErrPowerCut)
		return sectors(d.Reboot())
	}), "aa", "ba", "bb", "??")
}

func TestCompletionsAreReordered(t *testing.T) {
	wantExactly(t, acrossSeeds(func(seed uint64) (order string) {
		d, f := diskWith(t, seed, nil)
		ops := make([]*vfs.Op, 3)
		for i := range ops {
			ops[i] = &vfs.Op{File: f, Done: func(error) { order += fmt.Sprint(i) }}
		}
		d.Submit(ops...)
		check(t, d.Close())
		return order
	}), "012", "021", "102", "120", "201", "210")
}

func TestDirectFiles(t *testing.T) {
	d, buffered := diskWith(t, 1, fill('a', 2*block))
	f, err := d.Open("f", vfs.Write|vfs.Direct)
	check(t, err)
	memory := vfstest.Aligned(d, 2*block)
	for _, kind := range []vfs.Kind{vfs.OpRead, vfs.OpWrite} {
		wantError(t, vfs.Do(d, op(kind, f, sector, memory)), syscall.EINVAL)
		wantError(t, vfs.Do(d, op(kind, f, 0, memory[:sector])), syscall.EINVAL)
		wantError(t, vfs.Do(d, op(kind, f, 0, memory[sector:sector+block])), syscall.EINVAL)
	}
	check(t, vfs.Do(d, op(vfs.OpRead, f, 0, memory)))
	if f.Resident(0, 1) {
		t.Error("a direct read filled the page cache")
	}
	check(t, vfs.Do(d, op(vfs.OpRead, buffered, 0, memory)))
	check(t, vfs.Do(d, op(vfs.OpWrite, f, 0, memory[:block])))
	if f.Resident(0, 1) || !f.Resident(block, block) {
		t.Error("a direct write should drop its own range from the page cache, and no more")
	}
}

func TestCapacity(t *testing.T) {
	d, f := diskWith(t, 1, nil)
	wantFree := func(d *memdisk.Disk, want int64) {
		t.Helper()
		if _, free, err := d.Space(); free != want || err != nil {
			t.Errorf("%d bytes are free (%v), want %d", free, err, want)
		}
	}
	d.SetCapacity(3 * block)
	check(t, f.Allocate(block+1))
	wantError(t, f.Allocate(3*block+1), syscall.ENOSPC)
	wantError(t, vfs.Do(d, op(vfs.OpWrite, f, 3*block, fill('a', 1))), syscall.ENOSPC)
	d.SetCapacity(0)
	check(t, vfs.Do(d, op(vfs.OpWriteDurable, f, 0, fill('a', 2*block))))
	d.SetCapacity(3 * block)

	d = d.Reboot()
	wantFree(d, block)
	f, err := d.Open("f", 0)
	check(t, errors.Join(err, d.Remove("f")))
	wantFree(d, block)
	open := d.OpenFiles()
	check(t, f.Close())
	wantFree(d, 3*block)
	if open != 1 || d.OpenFiles() != 0 {
		t.Errorf("open files went from %d to %d", open, d.OpenFiles())
	}
}
