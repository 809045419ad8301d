package doctor

import (
	"math"
	"testing"
	"time"

	"skerry/internal/base/meter"
	"skerry/internal/health"
)

// second is what happens on a box in one second.
type second struct {
	commits            int
	queue, disk, reply time.Duration // of each commit, and of its one acknowledgement
	stored, written    uint64
	busy               float64
	deviceTime         time.Duration // of each request
	others             Neighbour     // without a name, the probes do not see it
	used, waited       float64
	stalled            time.Duration
	freed              int64
	deviceErrors       uint64
}

var calmSecond = second{
	commits: 200, queue: 100 * time.Microsecond, disk: 2 * time.Millisecond, reply: 30 * time.Microsecond,
	stored: 100_000, written: 900_000, busy: 0.4, deviceTime: time.Millisecond, used: 0.05, waited: 0.01,
}

// box makes up a history.
type box struct {
	History
	now  Sample
	free int64
}

func newBox() *box {
	b := &box{free: 50 << 30}
	b.now.Device.Known, b.now.CPU.Known, b.now.FreeBytes = true, true, new(b.free)
	b.History = b.Add(b.now)
	return b
}

func (b *box) run(span time.Duration, each second) *box {
	const n = uint64(Interval / time.Second)
	for range span / Interval {
		s, commits := &b.now, n*uint64(each.commits)
		s.Uptime += Interval
		for range commits {
			s.Commits.Observe(meter.Micros(each.disk))
			s.Acks.Observe(meter.Micros(each.queue + each.disk + each.reply))
			s.AckQueue, s.AckDisk, s.AckReply = s.AckQueue+each.queue, s.AckDisk+each.disk, s.AckReply+each.reply
		}
		s.StoredBytes += n * each.stored
		s.WrittenBytes += n * each.written
		requests := commits + n*each.others.Requests
		s.Device.Requests += requests
		s.Device.Errors += n * each.deviceErrors
		s.Device.Bytes += n * (each.written + each.others.Bytes)
		s.Device.OwnBytes += n * each.written
		s.Device.Time += time.Duration(requests) * each.deviceTime
		s.Device.Busy += time.Duration(each.busy * float64(Interval))
		s.CPU.Used += time.Duration(each.used * float64(Interval))
		s.CPU.Waited += time.Duration(each.waited * float64(Interval))
		b.free += int64(n) * each.freed
		s.FreeBytes, s.Stalled, s.Neighbours = new(b.free), each.stalled, nil
		if o := each.others; o.Name != "" {
			s.Neighbours = []Neighbour{{o.Name, o.PID, n * o.Requests, n * o.Bytes}}
		}
		b.History = b.Add(*s)
	}
	return b
}

func (b *box) facts() *Facts {
	return &Facts{History: b.History, Report: &health.Report{
		Disk: health.Disk{
			Space: &health.Space{TotalBytes: 100 << 30, FreeBytes: b.free, Filling: b.Filling()}, Wear: b.Wear(),
		},
		Probes: health.Probes{Attached: true, Device: "sda"},
	}}
}

func near(got, want float64) bool { return math.Abs(got-want) <= want/100 }

func TestHistoryIsBoundedAndLosesNoCount(t *testing.T) {
	each := second{commits: 1, written: 1000, others: Neighbour{"backup", 7, 1, 10}}
	h := newBox().run(26*time.Hour, each).History
	if len(h) >= 500 || h.span() < historySpan || h.span() > historySpan+coarseInterval {
		t.Errorf("%d samples over %v", len(h), h.span())
	}
	if fine := h.last(fineSpan); len(fine) != int(fineSpan/Interval)+1 {
		t.Errorf("%d samples in the last %v", len(fine), fineSpan)
	}
	w := h.window()
	if seconds := uint64(w.span.Seconds()); w.WrittenBytes != 1000*seconds || w.neighbours[0].Bytes != 10*seconds {
		t.Errorf("over %v: %d bytes, and neighbours %v", w.span, w.WrittenBytes, w.neighbours)
	}
	for _, p := range h.Timeline(time.Now(), historySpan).Points {
		if p.WrittenBytes != 1000 || len(p.DeviceBuckets) > 0 {
			t.Fatalf("%+v", p)
		}
	}
}

func TestFrequentSamplesDoNotGrowTheHistory(t *testing.T) {
	var h History
	for i := range 600 {
		h = h.Add(Sample{Uptime: time.Duration(i) * time.Second})
	}
	if len(h) > 122 || h.span() != 599*time.Second {
		t.Errorf("%d samples over %v", len(h), h.span())
	}
}

func TestForecastsWaitForEvidence(t *testing.T) {
	b := newBox().run(10*time.Second, second{written: 25 << 20, freed: -25 << 20}) // the journal is written
	b.run(time.Minute, second{})
	if b.Wear() != nil || b.Filling() != nil {
		t.Errorf("a young broker forecasts %+v and %+v", b.Wear(), b.Filling())
	}
	b.run(time.Hour, second{})
	if b.Wear().BytesPerDay != 0 || b.Wear().Amplification != nil || b.Filling() != nil {
		t.Errorf("an idle broker forecasts %+v and %+v", b.Wear(), b.Filling())
	}
	b.run(Interval, second{freed: -4 << 30})
	if b.Filling() != nil {
		t.Errorf("one large file is taken for a trend: %+v", b.Filling())
	}
}

func TestForecasts(t *testing.T) {
	b := newBox().run(2*time.Hour, second{stored: 1 << 20, written: 2 << 20, freed: -1 << 20})
	if w := b.Wear(); !near(w.BytesPerDay, 86400*2<<20) || *w.Amplification != 2 {
		t.Errorf("%+v", w)
	}
	if f := b.Filling(); !near(f.SecondsUntilFull, 50<<10-7200) {
		t.Errorf("%+v", f)
	}
	if f := b.run(2*time.Minute, second{freed: -100 << 20}).Filling(); !near(f.BytesPerSecond, 100<<20) {
		t.Errorf("a sudden flood is missed: %+v", f)
	}
}

// Retention frees a segment at a time, so free space is nearly always falling on a broker that will never fill.
func TestRetentionsSawtoothIsNoTrend(t *testing.T) {
	b := newBox()
	for round := range 12 {
		for range 17 {
			b.run(time.Minute, second{freed: -1 << 20})
			if f := b.Filling(); f != nil && round >= 2 {
				t.Fatalf("after %v: %+v", b.now.Uptime, f)
			}
		}
		b.free += 17 * 60 << 20
	}
}
