package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"skerry/internal/catalog"
	"skerry/internal/catalog/settings"
	"skerry/internal/config"
)

const declareRetryInterval = 5 * time.Second

// declaredTopics tracks whether the [[topic]] sections are in effect.
type declaredTopics struct {
	mu  sync.Mutex // keeps a retry from undoing a reload
	cfg *config.Config
	// problem is why a section is not in effect, or nil. A report reads it without waiting for the disk.
	problem atomic.Pointer[string]
}

// TopicProblem returns why a [[topic]] section is not in effect, or nothing if all of them are.
func (s *State) TopicProblem() string {
	if problem := s.declared.problem.Load(); problem != nil {
		return *problem
	}
	return ""
}

// declareTopics creates and alters topics to match the [[topic]] sections. A topic that cannot be set up, as on a
// full disk, does not keep the broker from serving the others.
func (s *State) declareTopics() error {
	s.setDeclarations(s.options.Config)
	if err := s.tryDeclaring(); err != nil {
		s.Log.Error("cannot set up a declared topic, and will keep trying", "error", err)
		s.keepDeclaring()
	}
	return nil
}

// setDeclarations has the catalog give a declared topic its settings, whoever creates the topic.
func (s *State) setDeclarations(cfg *config.Config) {
	s.declared.cfg = cfg
	declared := make(map[string]catalog.Declaration, len(cfg.Topics))
	for _, want := range cfg.Topics {
		declared[want.Name] = catalog.Declaration{Partitions: want.Partitions, Settings: want.Settings}
		have := s.Catalog.Topic(want.Name)
		if have != nil && want.Partitions > 0 && len(have.Partitions) > want.Partitions {
			s.Log.Warn("a topic has more partitions than are declared, and keeps them",
				"topic", want.Name, "partitions", len(have.Partitions), "declared", want.Partitions)
		}
	}
	s.Catalog.Declare(declared)
}

// tryDeclaring keeps its failure for doctor to show.
func (s *State) tryDeclaring() error {
	err := reconcileEachTopic(s.Catalog, s.declared.cfg)
	if err != nil {
		s.declared.problem.Store(new(err.Error()))
	} else {
		s.declared.problem.Store(nil)
	}
	return err
}

// keepDeclaring retries until it succeeds, since a topic may meanwhile have a shorter retention than is meant.
func (s *State) keepDeclaring() {
	done := func() bool {
		s.declared.mu.Lock()
		defer s.declared.mu.Unlock()
		return s.declared.problem.Load() == nil || s.tryDeclaring() == nil
	}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		for ticks := time.Tick(declareRetryInterval); ctx.Err() == nil; {
			select {
			case <-ctx.Done():
			case <-ticks:
				if done() {
					return
				}
			}
		}
	})
	s.onClose(func() {
		cancel()
		running.Wait()
	})
}

// redeclareTopics is the only part of a reload that writes, and so the only part that can fail after the checks.
// A larger disk budget takes effect first, since the new topics may need the room.
func (s *State) redeclareTopics(next *config.Config) error {
	s.declared.mu.Lock()
	defer s.declared.mu.Unlock()
	current := s.declared.cfg
	if current.DiskBudget > 0 && (next.DiskBudget == 0 || next.DiskBudget > current.DiskBudget) {
		larger := StoreTuning(current)
		larger.DiskBudget = next.DiskBudget
		s.Store.Tune(larger)
	}
	if err := reconcileTopics(s.Catalog, next, catalog.Commit); err != nil {
		s.Store.Tune(StoreTuning(current))
		return fmt.Errorf("the [[topic]] sections cannot be stored: %w", err)
	}
	s.declared.problem.Store(nil)
	s.setDeclarations(next)
	return nil
}

// reconcileTopics sets up all of the declared topics, or none.
func reconcileTopics(topics *catalog.Catalog, cfg *config.Config, mode catalog.Mode) error {
	declare := func(d *catalog.Draft, i int) error { return declareTopic(d, topics, cfg, cfg.Topics[i], true) }
	return topicFailures(cfg, topics.EditAtomically(context.Background(), mode, len(cfg.Topics), declare))
}

// reconcileEachTopic does as much as can be done. Settings go first, so that
// a topic gets a longer retention even if there is no room for its new partitions.
func reconcileEachTopic(topics *catalog.Catalog, cfg *config.Config) error {
	errs := make([]error, len(cfg.Topics))
	for _, grow := range []bool{false, true} {
		declare := func(d *catalog.Draft, i int) error {
			if errs[i] != nil {
				return errs[i]
			}
			return declareTopic(d, topics, cfg, cfg.Topics[i], grow)
		}
		errs = topics.Edit(context.Background(), catalog.Commit, len(cfg.Topics), declare)
	}
	return topicFailures(cfg, errs)
}

func declareTopic(d *catalog.Draft, topics *catalog.Catalog, cfg *config.Config, want config.Topic, grow bool) error {
	have := topics.Topic(want.Name)
	if have == nil {
		_, err := d.Create(want.Name, cmp.Or(want.Partitions, int(cfg.Kafka.DefaultPartitions)), want.Settings)
		return err
	}
	// Settings that the file does not name stay: resetting a longer retention would delete records.
	own := settings.Values{}
	maps.Copy(own, have.Settings)
	maps.Copy(own, want.Settings)
	more := 0
	if grow {
		more = max(want.Partitions-len(have.Partitions), 0)
	}
	return d.Reshape(have, own, more)
}

func topicFailures(cfg *config.Config, errs []error) (failures error) {
	for i, err := range errs {
		if err != nil {
			failures = errors.Join(failures, fmt.Errorf("topic %s: %w", cfg.Topics[i].Name, err))
		}
	}
	return failures
}
