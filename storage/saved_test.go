package storage

import (
	"bytes"
	"math"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"skerry/internal/testkit/memdisk"
	"skerry/storage/internal/checkpoint"
	"skerry/storage/internal/writer"
)

func TestACheckpointsCostFollowsWhatHasChanged(t *testing.T) {
	for name, grow := range map[string]func(*testing.T, *Log){
		"producers": func(t *testing.T, l *Log) { passBy(t, l, 0, 86_400, l.store.Clock().Now()) },
		"segments": func(t *testing.T, l *Log) {
			l.Configure(LogConfig{SegmentBytes: 1})
			write(t, l, randomBatches(1, 500, 10)...)
			l.Configure(LogConfig{})
		},
		"partitions": func(t *testing.T, l *Log) {
			ok(t, apply(l.store, func(c *Change) {
				for range 5000 {
					c.Create(LogID(l.store.NewID()), LogConfig{})
				}
			}))
		},
	} {
		t.Run(name, func(t *testing.T) {
			disk := memdisk.New(1)
			s := open(t, roomy(disk))
			l := create(t, s, LogConfig{})
			grow(t, l)
			s = reopen(t, s)
			l = s.Log(l.ID())
			var moved atomic.Int64
			disk.Intercept(func(c memdisk.Call) memdisk.Fault {
				if strings.HasPrefix(c.Name, checkpoint.Dir) && (c.Kind == memdisk.Write || c.Kind == memdisk.Read) {
					moved.Add(c.Length)
				}
				return memdisk.Fault{}
			})
			const rounds = 40
			next := int64(1 << 20)
			allocations := testing.AllocsPerRun(rounds-1, func() {
				next++
				write(t, l, oneRecord(next, 0, someTime))
				ok(t, s.writer.Checkpoint()) // which takes two
			})
			if each := moved.Load() / (2 * rounds); each > 8<<10 || allocations > 700 {
				t.Errorf("a checkpoint reads and writes %d bytes, and two take %v allocations", each, allocations)
			}
		})
	}
}

// wantSaved compares what the checkpoints hold with the logs, which must be at rest.
func wantSaved(t *testing.T, s *Store, step int) {
	t.Helper()
	r := must(writer.NewRecovery(s.options.forWriterOf(s.writer.Identity), 1<<20, errOnlyChecking))
	defer r.Writer.Close()
	ok(t, r.LoadCheckpoint(false))
	loaded, producers := &r.Writer.Logs, 0
	s.writer.Inspect(func(in writer.Internals) {
		for _, l := range s.writer.Logs.All() {
			got := loaded.Get(l.ID)
			if got == nil || !bytes.Equal(got.AppendState(nil), l.AppendState(nil)) {
				t.Fatalf("at step %d, the checkpoint has another state of a log with %d segments and %d producers",
					step, len(l.Segments), l.Partition.Producers.Len())
			}
			producers += got.Partition.Producers.Len()
		}
		if loaded.Len() != s.writer.Logs.Len() || producers != in.Producers {
			t.Fatalf("at step %d, the checkpoint has %d logs of %d, and %d producers of %d",
				step, loaded.Len(), s.writer.Logs.Len(), producers, in.Producers)
		}
	})
}

func TestTheCheckpointsPartsAddUpToEachLog(t *testing.T) {
	for seed := range uint64(sized(3, 100)) {
		synctest.Test(t, func(t *testing.T) { changeAndCompareSaved(t, seed) })
	}
}

func changeAndCompareSaved(t *testing.T, seed uint64) {
	random, options := rand.New(rand.NewPCG(seed, 1)), roomy(memdisk.New(seed))
	options.Remote = unreachable{}
	s, config := open(t, options), LogConfig{SegmentBytes: 2000, LocalBytes: 3000}
	var ids []LogID
	var producer int64
	for step := range 300 {
		if len(ids) < 3 {
			ids = append(ids, create(t, s, config).ID())
		}
		l, now := s.Log(ids[random.IntN(len(ids))]), s.Clock().Now()
		l.Configure(config)
		switch random.IntN(24) {
		case 0:
			ok(t, apply(s, func(c *Change) { c.Delete(s.Log(ids[0])) }))
			ids = ids[1:]
		case 1, 2:
			bounds := l.Bounds()
			ok(t, apply(s, func(c *Change) { c.Trim(l, min(bounds.Start+random.Int64N(100), bounds.End)) }))
		case 3, 4:
			s.tier.ConfirmUploads(func(SegmentID) int64 { return math.MaxInt64 }, nil)
			ok(t, s.tier.EvictBeyondBounds(now, func([]StreamRange) error { return nil }))
		case 5, 6:
			s.writer.Producers.ExpireIf(l.log, func(int64) bool { return random.IntN(3) > 0 })
		case 7:
			s = crash(t, s)
		case 8, 9, 10, 11, 12, 13:
			ok(t, s.writer.Checkpoint())
			synctest.Wait() // Another checkpoint would remove files while they are read.
			wantSaved(t, s, step)
		case 14, 15, 16:
			if list := l.Producers(); len(list) > 0 {
				p := list[random.IntN(len(list))]
				write(t, l, oneRecord(p.ID, p.LastSequence+1, now))
			}
		default:
			more := 1 + random.Int64N(40)
			passBy(t, l, producer, producer+more, now)
			producer += more
		}
	}
}

func TestAPowerCutAtAnyCallKeepsEveryProducerOfALogInParts(t *testing.T) {
	t.Parallel()
	for step, finished := 1, false; !finished; step++ {
		disk := memdisk.New(uint64(step))
		s := open(t, tiny(disk))
		l := create(t, s, LogConfig{SegmentBytes: 8000})
		passBy(t, l, 0, 400, someTime)
		ok(t, s.writer.Checkpoint())
		disk.CutPowerAt(step)
		acknowledged, err := int64(400), error(nil)
		for round := 0; round < 3 && err == nil; round++ {
			var last Appended
			for id := acknowledged; id < acknowledged+100 && err == nil; id++ {
				last, err = l.Append(oneRecord(id, 0, someTime), someTime)
			}
			if err == nil {
				err = s.Wait(t.Context(), last.Seq)
			}
			if err == nil {
				acknowledged, err = acknowledged+100, s.writer.Checkpoint()
			}
		}
		if finished = powered(disk); finished && step < 100 {
			t.Fatalf("there are only %d calls to cut", step)
		}
		s = crash(t, s)
		l = s.Log(l.ID())
		for id := range acknowledged {
			wantRetry(t, l, oneRecord(id, 0, someTime), id)
		}
		if got := len(split(must(consume(l, 1<<20)))); int64(got) < acknowledged || s.Ledger().Losses > 0 {
			t.Fatalf("a cut at step %d left %d batches of %d", step, got, acknowledged)
		}
		ok(t, s.Close())
	}
}
