package scenario

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"skerry/bench/internal/host"
	"skerry/bench/internal/load"
	"skerry/bench/internal/report"
	"skerry/internal/config"
	"skerry/internal/testkit/launch"
	"skerry/internal/testkit/s3test"
)

const (
	// cgroupShare of memory_limit is what a growth case's cgroup allows.
	cgroupShare = 1.25
	// growthTimeout is the longest that a growth case waits for one thing.
	growthTimeout = 3 * time.Minute
	// minUploadInterval is the least that the broker accepts.
	minUploadInterval = 100 * time.Millisecond
)

// A site is one run of a growth case: a Skerry in a cgroup, with its own prefix of the bucket.
type site struct {
	*broker
	bench *bench
	load  growthCase
	id    report.GrowthRun
	size  int

	uplink   *s3test.Proxy // nil without a bucket
	upstream *broker       // nil unless the case forwards
	receipts []*load.Receipt

	figures map[report.Quantity]float64
	notes   []string
}

func newSite(b *bench, c growthCase, id report.GrowthRun) *site {
	size := max(int(float64(c.usual)*b.GrowthScale), 1)
	if id.Tenfold {
		size *= 10
	}
	return &site{
		bench: b, load: c, id: id, size: size, figures: map[report.Quantity]float64{report.Size: float64(size)},
	}
}

// run counts a kill by the cgroup as a figure, and not as a failure.
func (s *site) run(ctx context.Context, store *launch.ObjectStore) (err error) {
	if s.id.Bucket {
		if s.uplink, err = s3test.NewProxy(store.Endpoint); err != nil {
			return err
		}
		defer s.uplink.Close()
	}
	if s.load.forwards {
		if s.upstream, err = s.start(ctx, launch.SkerryOptions{}); err != nil {
			return err
		}
		defer s.upstream.remove()
	}
	settings, err := config.Parse(s.bench.Config, config.Overrides{})
	if err != nil {
		return err
	}
	cgroup, err := host.NewCgroup(int64(cgroupShare * float64(settings.MemoryLimit)))
	if err != nil {
		s.notes = append(s.notes, "The growth cases ran in no cgroup, as this user cannot make one.")
		return s.runLoad(ctx, nil)
	}
	defer func() { err = errors.Join(err, cgroup.Remove()) }()
	return s.runInCgroup(ctx, cgroup)
}

func (s *site) runInCgroup(ctx context.Context, cgroup *host.Cgroup) error {
	finished := make(chan error)
	go func() { finished <- s.runLoad(ctx, cgroup.Wrapper()) }()
	var peakOwn, peakCache int64
	for samples := time.Tick(20 * time.Millisecond); ; {
		select {
		case <-samples:
			own, cache, _ := cgroup.Usage() // if the cgroup cannot be read, Kills says so
			peakOwn, peakCache = max(peakOwn, own), max(peakCache, cache)
		case runErr := <-finished:
			kills, err := cgroup.Kills()
			if err != nil {
				return errors.Join(runErr, err)
			}
			s.figures[report.PeakOwn], s.figures[report.PeakPageCache] = mebibytes(peakOwn), mebibytes(peakCache)
			s.figures[report.Kills] = float64(kills)
			if kills > 0 {
				return nil
			}
			return runErr
		}
	}
}

func (s *site) runLoad(ctx context.Context, wrapper []string) error {
	text, err := s.config()
	if err != nil {
		return err
	}
	if s.broker, err = s.start(ctx, launch.SkerryOptions{Config: text, Env: bucketKeys, Wrapper: wrapper}); err != nil {
		return err
	}
	defer s.remove()
	if err := s.load.runLoad(s, ctx); err != nil {
		return s.withLog(err)
	}
	return nil
}

func (s *site) start(ctx context.Context, o launch.SkerryOptions) (br *broker, err error) {
	if o.Dir == "" {
		if o.Dir, err = os.MkdirTemp(s.bench.dir, "site-"); err != nil {
			return nil, err
		}
	}
	o.Binary, br = s.bench.Binary, &broker{owner: report.Skerry, dir: o.Dir}
	br.Broker, err = launch.Skerry(ctx, o)
	return br, err
}

func (s *site) config() (string, error) {
	var settings []setting
	if s.id.Bucket {
		settings = []setting{
			{"tiering", "endpoint", s.uplink.Endpoint}, {"tiering", "bucket", bucketName},
			{"tiering", "prefix", fmt.Sprintf("%s.%s", s.id.Case, s.id)},
			{"tiering", "upload_interval", s.uploadInterval().String()},
		}
	}
	settings = append(settings, setting{"kafka", "log.cleaner.backoff.ms", s.bench.pause().Milliseconds()})
	if s.bench.SkipWarmUp { // loading them is most of a start, and a smoke test is mostly starts
		settings = append(settings, setting{"probes", "enabled", false})
	}
	text, err := withSettings(s.bench.Config, settings...)
	if s.upstream != nil {
		text += fmt.Sprintf("\n[[forward]]\nbrokers = [%q]\ntopics = [%q]\nlinger = \"0s\"\n",
			s.upstream.Addr, batchTopic)
	}
	return text, err
}

func (s *site) uploadInterval() time.Duration { return cmp.Or(s.load.uploadInterval, s.bench.pause()) }

// pause stands in for the broker's timers of minutes. It is a second, or less in a short run.
func (b *bench) pause() time.Duration { return max(min(b.Duration/3, time.Second), minUploadInterval) }

// publish enters the figures in the results.
func (s *site) publish() {
	var progress []string
	for _, q := range slices.Sorted(maps.Keys(s.figures)) {
		s.bench.results.Add(s.id.Figure(q), report.Skerry, s.figures[q])
		progress = append(progress, string(q)+" "+report.Number(s.figures[q]))
	}
	for _, note := range s.notes {
		s.bench.note("%s", note)
	}
	s.bench.logf("%-14s %s", s.id, strings.Join(progress, "; "))
}

// restart keeps the peak of resident memory, whose record ends with the process.
func (s *site) restart(ctx context.Context) error {
	if err := s.recordPeak(); err != nil {
		return err
	}
	s.Kill()
	return s.Restart(ctx)
}

func (s *site) recordPeak() error {
	peak, err := s.process().PeakResident()
	if err == nil {
		s.figures[report.PeakResident] = max(s.figures[report.PeakResident], mebibytes(peak))
	}
	return err
}

// readBack checks all that was acknowledged, and is the last step on a site's broker.
func (s *site) readBack(ctx context.Context) error {
	if err := readBackAfterRestart(ctx, s.receipts...); err != nil {
		return err
	}
	return s.recordPeak()
}

// await polls rarely, and less often as time passes, since each poll costs the broker some CPU.
func (s *site) await(ctx context.Context, what string, done func() (bool, error)) error {
	for start := time.Now(); time.Since(start) < growthTimeout; {
		if ok, err := done(); ok || err != nil {
			return err
		}
		if err := load.Sleep(ctx, max(s.uploadInterval()/8, time.Since(start)/30)); err != nil {
			return err
		}
	}
	return fmt.Errorf("waited %s for %s", growthTimeout, what)
}

func (s *site) awaitUploads(ctx context.Context, receipts ...*load.Receipt) error {
	if !s.id.Bucket {
		return nil
	}
	for _, r := range receipts {
		err := s.await(ctx, "the upload of "+r.Topic.Name, func() (bool, error) { return r.Uploaded(ctx) })
		if err != nil {
			return err
		}
	}
	return nil
}

// usage is what a site has spent.
type usage struct {
	elapsed, cpu  time.Duration
	flash, uplink int64
}

func (s *site) usage() (u usage, err error) {
	if s.id.Bucket {
		u.uplink = s.uplink.Counts().BytesUp
	}
	if u.cpu, err = s.process().CPU(); err != nil {
		return u, err
	}
	u.flash, err = s.process().Written()
	return u, err
}

// awaitQuiet returns once the broker has written and uploaded nothing for longer than its timers take.
func (s *site) awaitQuiet(ctx context.Context) error {
	var last usage
	var since time.Time
	return s.await(ctx, "the broker to stop writing", func() (bool, error) {
		now, err := s.usage()
		if since.IsZero() || now.flash != last.flash || now.uplink != last.uplink {
			last, since = now, time.Now()
		}
		return time.Since(since) > s.bench.pause()*5/4, err
	})
}

// measure returns the time that work took, and the costs until the broker is quiet again.
func (s *site) measure(ctx context.Context, work func() error) (usage, error) {
	before, err := s.usage()
	if err != nil {
		return usage{}, err
	}
	start := time.Now()
	if err := work(); err != nil {
		if now, usageErr := s.usage(); usageErr == nil { // a step that never ends is known by what it writes
			err = fmt.Errorf("%w, with %s MB written", err, report.Number(float64(now.flash-before.flash)/1e6))
		}
		return usage{}, err
	}
	elapsed := time.Since(start)
	if err := s.awaitQuiet(ctx); err != nil {
		return usage{}, err
	}
	after, err := s.usage()
	return usage{elapsed, after.cpu - before.cpu, after.flash - before.flash, after.uplink - before.uplink}, err
}

// measureWork measures the step whose cost should be in proportion to the size.
func (s *site) measureWork(ctx context.Context, work func() error) (usage, error) {
	if err := s.awaitQuiet(ctx); err != nil {
		return usage{}, err
	}
	spent, err := s.measure(ctx, work)
	if err == nil {
		s.figures[report.WorkTime], s.figures[report.WorkCPU] = spent.elapsed.Seconds(), spent.cpu.Seconds()
		s.figures[report.WorkFlash] = float64(spent.flash) / 1e6
		s.recordUplink(report.WorkUplink, float64(spent.uplink)/1e6)
	}
	return spent, err
}

func (s *site) recordUplink(q report.Quantity, value float64) {
	if s.id.Bucket {
		s.figures[q] = value
	}
}
