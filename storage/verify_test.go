package storage

import (
	"bytes"
	"errors"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/internal/base/disk/vfs"
	"skerry/internal/testkit/memdisk"
	"skerry/internal/testkit/vfstest"
	"skerry/protocol"
	"skerry/storage/internal/damage"
	"skerry/storage/internal/segment"
)

// rotCached flips a bit, and then reads the whole file as a backup job would.
func rotCached(t *testing.T, disk vfs.FS, name string, at int) {
	t.Helper()
	data := must(vfs.ReadFile(disk, name))
	file := must(disk.Open(name, vfs.Write))
	must(file.WriteAt([]byte{data[at] ^ 1}, int64(at)))
	ok(t, errors.Join(file.Close(), disk.Sync(name)))
	must(vfs.ReadFile(disk, name))
}

// blockMending leaves the mender nowhere to keep damaged bytes, so that damage stays.
func blockMending(t *testing.T, disk vfs.FS) {
	t.Helper()
	ok(t, must(disk.Open(damage.AsideDir, vfs.Write|vfs.Create)).Close())
}

// noRemote makes a store's logs tiered, so that snapshots show their segments.
type noRemote struct{ Remote }

func TestNoReaderGetsCachedDamage(t *testing.T) {
	readers := map[string]func(l *Log, victim protocol.Batch) error{
		"a fetch": func(l *Log, _ protocol.Batch) error { _, err := consume(l, 1<<20); return err },
		"a fetch of one batch": func(l *Log, victim protocol.Batch) error {
			_, err := fetch(l, victim.BaseOffset(), 1, true)
			return err
		},
		"a scan": func(l *Log, _ protocol.Batch) error { return l.Scan(0, func(protocol.Batch) error { return nil }) },
		"a seek by time": func(l *Log, victim protocol.Batch) error {
			_, _, err := l.FindByTime(victim.MaxTimestamp())
			return err
		},
		"a backlog": func(l *Log, victim protocol.Batch) error {
			_, _, err := l.FirstUnread(victim.BaseOffset())
			return err
		},
		"an upload": func(l *Log, _ protocol.Batch) error {
			snap := must(l.store.Tier().Snapshot(t.Context()))
			defer snap.Release()
			return snap.Logs[0].Segments[0].ReadAt(DataStream, make([]byte, l.Size()), 0)
		},
	}
	for field, at := range map[string]int{"offset": 7, "length": 11, "epoch": 15, "value": 70} {
		for size, count := range map[string]int{"small": 3, "large": 300} {
			t.Run(field+" in a "+size+" segment", func(t *testing.T) {
				options := roomy(memdisk.New(1))
				options.Remote = noRemote{}
				s := open(t, options)
				l, batches := create(t, s, LogConfig{}), randomBatches(1, count, 10_000)
				write(t, l, batches...)
				s = reopen(t, s)
				l = s.Log(l.ID())
				wantLog(t, l, batches) // an earlier check counts for nothing
				blockMending(t, s.options.FS)
				rotCached(t, s.options.FS, l.log.Active().Name, len(join(batches[:count/2]))+at)
				for name, read := range readers {
					if read(l, batches[count/2]) == nil {
						t.Errorf("%s was given the damage", name)
					}
				}
			})
		}
	}
}

func TestRecordsAreCheckedAgainBeforeTheyLeave(t *testing.T) {
	ways := map[string]func(*testing.T, *Records) ([]byte, error){
		"copy": func(_ *testing.T, r *Records) ([]byte, error) {
			data := make([]byte, r.Len())
			return data, r.ReadAt(data, 0)
		},
		"sendfile": func(t *testing.T, r *Records) (_ []byte, err error) {
			out := must(os.CreateTemp(t.TempDir(), ""))
			defer out.Close()
			for sent := 0; sent < r.Len() && err == nil; {
				var n int
				n, err = r.SendTo(int(out.Fd()), sent, r.Len()-sent)
				sent += n
			}
			return must(io.ReadAll(io.NewSectionReader(out, 0, int64(r.Len())))), err
		},
	}
	for way, send := range ways {
		for _, found := range []string{"in the tail", "in the file"} {
			t.Run(way+" of records found "+found, func(t *testing.T) {
				s := open(t, roomy(vfstest.OpenDisk(t, t.TempDir(), vfstest.Backends[0])))
				l, batches := create(t, s, LogConfig{}), randomBatches(1, 100, 20_000)
				write(t, l, batches...)
				ok(t, s.writer.Checkpoint())
				dropTail := func() { s.writer.ReleaseIdleTails(); s.writer.ReleaseIdleTails() }
				if found == "in the file" {
					dropTail()
				}
				sound, rotten := must(l.Read(0, 8<<20, true)).Records, must(l.Read(0, 8<<20, true)).Records
				defer sound.Release()
				defer rotten.Release()
				dropTail()
				time.Sleep(2 * checkLifetime)
				if got, err := send(t, &sound); err != nil || !bytes.Equal(got, join(batches)) {
					t.Fatalf("sound records gave %d bytes and %v", len(got), err)
				}
				blockMending(t, s.options.FS)
				rotCached(t, s.options.FS, l.log.Active().Name, len(join(batches[:80]))+70)
				time.Sleep(2 * checkLifetime)
				got, err := send(t, &rotten)
				if !errors.Is(err, kerr.KafkaStorageError) ||
					way == "sendfile" && !bytes.HasPrefix(join(batches), got) {
					t.Errorf("damaged records gave %d bytes and %v", len(got), err)
				}
			})
		}
	}
}

func TestAPageThatIsReadAgainIsCheckedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // no time passes
		disk := memdisk.New(1)
		s := open(t, roomy(disk))
		l := create(t, s, LogConfig{})
		write(t, l, randomBatches(1, 20, 20_000)...)
		l = reopen(t, s).Log(l.ID())
		records := must(l.Read(0, 1<<20, true)).Records
		defer records.Release()
		flip(t, disk, l.log.Active().Name, 70) // which also drops the file's pages
		if err := records.ReadAt(make([]byte, 100), 0); !errors.Is(err, kerr.KafkaStorageError) {
			t.Errorf("the read gave %v", err)
		}
	})
}

func TestASegmentIsUnmendedWhileItsReadsFail(t *testing.T) {
	for _, cause := range []syscall.Errno{syscall.EIO, syscall.EACCES} {
		for _, suffix := range []string{segment.DataSuffix, indexSuffix} {
			synctest.Test(t, func(t *testing.T) {
				disk := memdisk.New(1)
				s := open(t, roomy(disk))
				l, batches := create(t, s, LogConfig{}), randomBatches(1, 200, 20_000)
				write(t, l, batches...)
				s = reopen(t, s)
				disk.Intercept(func(c memdisk.Call) (f memdisk.Fault) {
					if c.Kind == memdisk.Read && (cause == syscall.EIO || strings.HasSuffix(c.Name, suffix)) {
						f.Err = cause
					}
					return f
				})
				_, err := consume(s.Log(l.ID()), 1<<20)
				time.Sleep(5 * time.Minute)
				causes := s.Suspects()
				if err == nil || len(causes) != 1 || !strings.Contains(causes[0], cause.Error()) {
					t.Errorf("%v of %s: the read gave %v, and the causes are %q", cause, suffix, err, causes)
				}
				disk.Intercept(nil)
				time.Sleep(time.Minute)
				wantLog(t, s.Log(l.ID()), batches)
				if len(s.Suspects()) > 0 {
					t.Errorf("still unmended: %q", s.Suspects())
				}
			})
		}
	}
}
