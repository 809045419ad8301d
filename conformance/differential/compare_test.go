//go:build conformance

package differential

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const absent = "absent"

// Two brokers that refuse a request alike also match, so read this when writing a scenario.
var transcript = flag.Bool("transcript", false,
	"log the error codes that Kafka gave at each step, at the newest versions")

// compared holds the versions whose responses have been compared. Tests run one at a time.
var compared = map[api]bool{}

// mismatch is one field in which the two sides differ.
type mismatch struct {
	step, path    string
	kafka, skerry string
}

// round is one playing of a scenario on both sides.
type round struct {
	versions map[kmsg.Key]int16
	// old is set if Kafka lacks these versions, so that Skerry stands in for it.
	old bool

	want, got       []step
	wantErr, gotErr error
}

// compare plays a scenario at every version of the given APIs, and at the newest of any others that it uses.
func compare(t *testing.T, keys []kmsg.Key, scenario func(*client)) {
	t.Helper()
	rounds := roundsFor(keys)
	var players sync.WaitGroup
	for _, r := range rounds {
		setUp := func(c *client) { maps.Copy(c.versions, r.versions) }
		players.Go(func() { r.got, r.gotErr = play(&skerry, setUp, scenario) })
		players.Go(func() {
			if r.old {
				r.want, r.wantErr = play(&skerry, func(c *client) { setUp(c); c.translate = true }, scenario)
			} else {
				r.want, r.wantErr = play(&kafka, setUp, scenario)
			}
		})
	}
	players.Wait()
	report(t, rounds)
	if *transcript {
		for _, s := range rounds[0].want {
			t.Logf("%s: %s: errors %v", s.name, s.api, s.seen.errorCodes())
		}
	}
}

func apis(keys ...kmsg.Key) []kmsg.Key { return keys }

// roundsFor steps all the APIs down together from their newest version, as older clients would use them.
func roundsFor(keys []kmsg.Key) []*round {
	rounds := []*round{{versions: map[kmsg.Key]int16{}}}
	for _, key := range keys {
		for int(shared(key).max-shared(key).min) >= len(rounds) {
			rounds = append(rounds, &round{versions: map[kmsg.Key]int16{}})
		}
	}
	for age, r := range rounds {
		for _, key := range keys {
			r.versions[key] = max(shared(key).max-int16(age), shared(key).min)
		}
	}
	for _, key := range keys {
		for version := skerry.versions[key].min; version < kafka.versions[key].min; version++ {
			rounds = append(rounds, &round{versions: map[kmsg.Key]int16{key: version}, old: true})
		}
	}
	return rounds
}

// report names each mismatch once, with the versions at which it showed.
func report(t *testing.T, rounds []*round) {
	t.Helper()
	var order []mismatch
	where := map[mismatch][]string{}
	for _, r := range rounds {
		if errors.Join(r.wantErr, r.gotErr) != nil || len(r.want) != len(r.got) {
			t.Errorf("at versions %v, the reference saw %d steps (%v) and Skerry %d (%v)",
				r.versions, len(r.want), r.wantErr, len(r.got), r.gotErr)
		}
		for i := range min(len(r.want), len(r.got)) {
			s := r.got[i]
			compared[s.api] = true
			for _, m := range diff(s.name, s.api.key.Name(), r.want[i].seen, s.seen) {
				if deliberate(m) {
					continue
				}
				if where[m] == nil {
					order = append(order, m)
				}
				where[m] = append(where[m], fmt.Sprint("v", s.api.version))
			}
		}
	}
	const most = 40
	for _, m := range order[:min(len(order), most)] {
		t.Errorf("%s (%s): %s is %s, want %s",
			m.step, strings.Join(slices.Compact(where[m]), " "), m.path, m.skerry, m.kafka)
	}
	if len(order) > most {
		t.Errorf("and %d more", len(order)-most)
	}
}

func diff(step, path string, want, got *node) (all []mismatch) {
	want, got = cmp.Or(want, &node{value: absent}), cmp.Or(got, &node{value: absent})
	if want.value != got.value {
		return []mismatch{{step, path, want.value, got.value}}
	}
	labels := slices.AppendSeq(slices.Collect(maps.Keys(want.children)), maps.Keys(got.children))
	slices.Sort(labels)
	for _, label := range slices.Compact(labels) {
		all = append(all, diff(step, path+label, want.children[label], got.children[label])...)
	}
	return all
}

// The suite is only as good as its eye for a difference.
func TestComparisonNoticesEachKindOfDifference(t *testing.T) {
	c := &client{broker: &skerry, prefix: "run000000-"}
	describe := func(partitions ...kmsg.FetchResponseTopicPartition) *node {
		return c.describe(&kmsg.FetchResponse{
			Topics: []kmsg.FetchResponseTopic{{Topic: c.name("t"), Partitions: partitions}},
		})
	}
	var tagged kmsg.Tags
	tagged.Set(9, nil)
	type partitions = []kmsg.FetchResponseTopicPartition
	for path, changed := range map[string]partitions{
		"[0].HighWatermark":       {{HighWatermark: 1}},
		"[0].RecordBatches":       {{RecordBatches: []byte{}}},
		"[0].AbortedTransactions": {{AbortedTransactions: []kmsg.FetchResponseTopicPartitionAbortedTransaction{}}},
		"[0].UnknownTags":         {{UnknownTags: tagged}},
		"[0][again]":              {{}, {}},
		"[0]":                     {},
	} {
		found := diff("", "Fetch", describe(kmsg.FetchResponseTopicPartition{}), describe(changed...))
		if len(found) != 1 || found[0].path != "Fetch.Topics[t].Partitions"+path || deliberate(found[0]) {
			t.Errorf("a change in %s was reported as %v", path, found)
		}
	}
}
