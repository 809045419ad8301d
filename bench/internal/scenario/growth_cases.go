package scenario

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"skerry/bench/internal/report"
	"skerry/internal/testkit/launch"
)

// A growthCase runs once at the usual size and once at ten times that, without a bucket and with one.
type growthCase struct {
	name           report.GrowthCase
	usual          int
	needsBucket    bool
	uploadInterval time.Duration // or 0 for a second
	forwards       bool
	runLoad        func(*site, context.Context) error
}

func (c growthCase) run(b *bench, ctx context.Context) error {
	if len(b.selected(report.Skerry)) == 0 {
		return nil
	}
	if err := b.openGrowthStore(ctx); err != nil {
		return err
	}
	var (
		runs     errgroup.Group
		mu       sync.Mutex
		failures []error
	)
	if !b.SkipWarmUp { // a smoke test's runs mostly wait for the brokers' timers, so they overlap
		runs.SetLimit(1)
	}
	for _, run := range c.runs() {
		runs.Go(func() error {
			s := newSite(b, c, run)
			err := s.run(ctx, b.growthStore)
			mu.Lock()
			defer mu.Unlock()
			s.publish()
			if err != nil {
				failures = append(failures, fmt.Errorf("%s: %w", run, err))
			}
			return nil // the other runs still say something
		})
	}
	return errors.Join(runs.Wait(), errors.Join(failures...))
}

func (c growthCase) runs() (runs []report.GrowthRun) {
	for _, bucket := range []bool{false, true} {
		if bucket || !c.needsBucket {
			runs = append(runs,
				report.GrowthRun{Case: c.name, Bucket: bucket},
				report.GrowthRun{Case: c.name, Bucket: bucket, Tenfold: true})
		}
	}
	return runs
}

// IsGrowth reports whether a scenario is a growth case.
func IsGrowth(name string) bool { return strings.HasPrefix(name, "growth-") }

func (b *bench) growthStoreDir() string { return filepath.Join(b.dir, "growth-bucket") }

// openGrowthStore starts the MinIO that the growth cases share, unless it is running.
func (b *bench) openGrowthStore(ctx context.Context) (err error) {
	if b.growthStore == nil {
		b.growthStore, err = launch.MinIO(ctx, b.growthStoreDir())
	}
	return err
}

func (b *bench) closeGrowthStore() {
	if b.growthStore != nil {
		b.growthStore.Kill()
		b.growthStore = nil
		_ = os.RemoveAll(b.growthStoreDir()) // the run's whole directory is removed at the end
	}
}
