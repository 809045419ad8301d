package scenario

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"skerry/bench/internal/load"
	"skerry/bench/internal/report"
	"skerry/internal/testkit/launch"
)

// The larger size is 42 hours at the default interval.
var manifestGrowth = growthCase{
	name: report.Manifests, usual: 50, needsBucket: true, uploadInterval: minUploadInterval,
	runLoad: (*site).longHistory,
}

const (
	historyPartitions = 8
	historyBytes      = 8000 // for each partition in each round
)

// longHistory uploads two topics a little at a time, with a manifest for each step.
func (s *site) longHistory(ctx context.Context) error {
	c, err := s.newCheckpointer(ctx)
	if err != nil {
		return err
	}
	var abandoned, replayed load.Receipt
	for name, r := range map[string]*load.Receipt{"abandoned": &abandoned, "replayed": &replayed} {
		if r.Topic, err = load.CreateTopic(ctx, s.Addr, name, historyPartitions, nil); err != nil {
			return err
		}
	}
	s.receipts = []*load.Receipt{&abandoned, &replayed}
	_, err = s.measureWork(ctx, func() error {
		for range s.size {
			if err := s.uploadRound(ctx); err != nil {
				return err
			}
		}
		return c.flush(ctx)
	})
	if err != nil {
		return err
	}
	if err := s.measureSteadyState(ctx, c, oneRecord(ctx, abandoned.Topic)); err != nil {
		return err
	}
	if err := s.measureReplays(ctx, abandoned.Topic, &replayed); err != nil {
		return err
	}
	return s.measureRestore(ctx, replayed)
}

func (s *site) uploadRound(ctx context.Context) error {
	for _, r := range s.receipts {
		next, err := r.Topic.Touch(ctx, historyPartitions, historyBytes)
		if err != nil {
			return err
		}
		r.Join(next)
	}
	return s.awaitUploads(ctx, s.receipts...)
}

// measureReplays reads a topic from the bucket alone, and then after a reader of another has taken one record and left.
func (s *site) measureReplays(ctx context.Context, abandoned load.Topic, replayed *load.Receipt) error {
	for _, topic := range []load.Topic{abandoned, replayed.Topic} {
		if err := topic.Alter(ctx, map[string]string{"local.retention.ms": "1"}); err != nil {
			return err
		}
	}
	for _, topic := range []load.Topic{abandoned, replayed.Topic} {
		if err := topic.AwaitTiered(ctx); err != nil {
			return err
		}
	}
	alone, err := s.coldReplay(ctx, replayed, func() error { return nil })
	if err != nil {
		return err
	}
	s.figures[report.ReplayTime] = alone.Seconds()
	second, err := s.coldReplay(ctx, replayed, func() error {
		return s.command(ctx, "consume", abandoned.Name, "--count", "1", "--broker", s.Addr)
	})
	if err != nil {
		return err
	}
	s.figures[report.ReplayHeldUp] = max(second-alone, 0).Seconds()
	return s.recordPeak()
}

func (s *site) coldReplay(ctx context.Context, r *load.Receipt, first func() error) (time.Duration, error) {
	if err := s.restart(ctx); err != nil { // which empties the cache
		return 0, err
	}
	if err := first(); err != nil {
		return 0, err
	}
	start := time.Now()
	err := r.ReadBack(ctx)
	return time.Since(start), err
}

// measureRestore replaces the site with a new box, and reads a topic back from that.
func (s *site) measureRestore(ctx context.Context, r load.Receipt) error {
	s.Kill()
	dir, configFile := filepath.Join(s.dir, "spare"), filepath.Join(s.dir, "broker.toml")
	before, start := s.uplink.Counts().BytesDown, time.Now()
	// Without --force, restore would take the newest manifest as a sign that the site is alive.
	err := s.command(ctx, "restore", "--force", "--config", configFile, "--data-dir", filepath.Join(dir, "data"))
	if err != nil {
		return err
	}
	s.figures[report.RestoreTime] = milliseconds(time.Since(start))
	s.figures[report.RestoreDownload] = float64(s.uplink.Counts().BytesDown-before) / 1e3
	text, err := s.config()
	if err != nil {
		return err
	}
	spare, err := s.start(ctx, launch.SkerryOptions{Dir: dir, Config: text, Env: bucketKeys})
	if err != nil {
		return err
	}
	defer spare.remove()
	r.Topic.Addr = spare.Addr
	if err := readBackAfterRestart(ctx, &r); err != nil {
		return spare.withLog(fmt.Errorf("after a restore: %w", err))
	}
	return nil
}

func (s *site) command(ctx context.Context, args ...string) error {
	ctx, cancel := context.WithTimeout(ctx, growthTimeout)
	defer cancel()
	cmd := launch.Command(ctx, s.bench.Binary, args...)
	cmd.Dir, cmd.Env = s.dir, append(os.Environ(), bucketKeys...)
	var stderr strings.Builder
	cmd.Stderr = &stderr
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("skerry %s: %w: %s", args[0], err, stderr.String())
	}
	return nil
}
