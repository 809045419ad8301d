package consumer

import (
	"errors"
	"fmt"
	"hash/fnv"
	"iter"
	"maps"
	"regexp"
	"regexp/syntax"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/internal/base/pattern"
	"skerry/protocol"
)

const (
	// maxPatternBytes bounds the work of parsing a pattern. A longer one gets INVALID_REGULAR_EXPRESSION.
	maxPatternBytes = 8 << 10
	// maxPatternSteps bounds a compiled pattern: counted repeats make a short one long.
	maxPatternSteps = 16 << 10
	maxPatterns     = 64 // different ones in a group
)

// compile returns a test for whether a pattern matches a whole name.
func compile(expression string) (*regexp.Regexp, error) {
	if len(expression) > maxPatternBytes {
		return nil, protocol.Errorf(kerr.InvalidRegularExpression, "SubscribedTopicRegex is longer than %d bytes.",
			maxPatternBytes)
	}
	whole, err := pattern.Whole(expression, maxPatternSteps)
	if invalid, ok := errors.AsType[*syntax.Error](err); ok {
		return nil, protocol.Errorf(kerr.InvalidRegularExpression,
			"SubscribedTopicRegex `%s` is not a valid regular expression: %s.", expression, invalid.Code)
	}
	return whole, err
}

// Matches is the topics that some patterns stand for. Finding them can take
// long, so the caller does it between [Machine.Unmatched] and
// [Machine.Heartbeat], while others use the machine.
type Matches struct {
	version uint64
	topics  map[string][]string
}

// Unmatched returns the patterns to match before a heartbeat that names pattern, which may be nil.
func (m *Machine) Unmatched(groupID string, pattern *string) (patterns []string) {
	g := m.groups[groupID]
	if g == nil {
		g = new(group)
	}
	version, named := m.config.Topics.Version(), textOf(pattern)
	if g.matchedAt == version && (named == "" || g.matches[named] != nil) {
		return nil
	}
	patterns = slices.Collect(maps.Keys(g.patterns()))
	if named != "" {
		patterns = append(patterns, named)
	}
	if len(patterns) == 0 {
		g.matchedAt = version // or every heartbeat would look through all the members again
	}
	return sortedSet(patterns)
}

// Match tries patterns on the names of all topics, which are sorted and no older than version.
func Match(patterns []string, version uint64, names iter.Seq[string]) Matches {
	found := Matches{version: version, topics: map[string][]string{}}
	for _, pattern := range patterns {
		whole, err := compile(pattern)
		if err != nil {
			continue // the heartbeat will say so
		}
		found.topics[pattern] = nil
		for name := range names {
			if whole.MatchString(name) {
				found.topics[pattern] = append(found.topics[pattern], name)
			}
		}
	}
	return found
}

// patterns returns how many members subscribe to each pattern.
func (s *state) patterns() map[string]int {
	counts := map[string]int{}
	for _, m := range s.members {
		if m.pattern != "" {
			counts[m.pattern]++
		}
	}
	return counts
}

// applyMatches keeps a match for just the patterns in use, and reports whether any now matches other topics.
func (d *draft) applyMatches(found Matches) (changed bool) {
	inUse, version := d.patterns(), found.version
	if d.before != nil && version < d.before.matchedAt { // a later match has overtaken it
		found, version = Matches{}, d.before.matchedAt
	}
	for pattern := range d.matches {
		if inUse[pattern] == 0 {
			d.edit()
			delete(d.matches, pattern)
		}
	}
	for pattern := range inUse {
		topics, tried := found.topics[pattern]
		switch old := d.matches[pattern]; {
		case !tried && (old == nil || found.topics != nil):
			version = 0 // it came into use meanwhile, and the next heartbeat tries again
		case tried && (old == nil || !slices.Equal(old.topics, topics)):
			changed = changed || old != nil || len(topics) > 0
			d.edit()
			if d.matches == nil {
				d.matches = map[string]*matched{}
			}
			d.matches[pattern] = &matched{topics: topics, version: int64(found.version), at: d.now.UnixMilli()}
		}
	}
	d.later(func(g *group) { g.matchedAt = version })
	return changed
}

// A subscription is the topics that a member names, and those that its pattern matches. Both are sorted.
type subscription struct{ named, matched []string }

func (s *state) subscription(m *member) subscription {
	if match := s.matches[m.pattern]; match != nil {
		return subscription{m.topics, match.topics}
	}
	return subscription{named: m.topics}
}

func (s subscription) has(topic string) bool {
	_, named := slices.BinarySearch(s.named, topic)
	_, matched := slices.BinarySearch(s.matched, topic)
	return named || matched
}

// subscriberCounts returns, for each subscribed topic, how many subscriptions include it.
func (s *state) subscriberCounts() map[string]int {
	counts := map[string]int{}
	for _, m := range s.members {
		for _, name := range m.topics {
			counts[name]++
		}
	}
	for pattern, members := range s.patterns() {
		if match := s.matches[pattern]; match != nil {
			for _, name := range match.topics {
				counts[name] += members
			}
		}
	}
	return counts
}

// A topic is one that exists and is subscribed to.
type topic struct {
	name             string
	id               topicID
	partitions       int32
	subscriberCounts int
}

// topics returns the subscribed topics that exist, in order of name.
func (d *draft) topics() (topics []topic) {
	subscriberCounts := d.subscriberCounts()
	for _, name := range slices.Sorted(maps.Keys(subscriberCounts)) {
		if id, partitions, found := d.config.Topics.Find(name); found {
			topics = append(topics, topic{name, id, partitions, subscriberCounts[name]})
		}
	}
	return topics
}

// hashOf returns a hash that changes when a topic is added, removed, recreated or given partitions. It is 0 for no
// topics.
func hashOf(topics []topic) int64 {
	if len(topics) == 0 {
		return 0
	}
	h := fnv.New64a()
	for _, t := range topics {
		_, _ = fmt.Fprintln(h, t.id, t.partitions)
	}
	return int64(h.Sum64())
}

func sortedSet(list []string) []string {
	return slices.Clone(slices.Compact(slices.Sorted(slices.Values(list))))
}
