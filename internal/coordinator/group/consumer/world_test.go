package consumer

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/internal/coordinator/group/classic"
	"skerry/protocol"
)

// A world is a machine with its topics, clock, log and clients. The group is "g".
type world struct {
	t       *testing.T
	out     strings.Builder
	now     time.Time
	config  Config
	machine *Machine
	clients map[string]*client
	log     [][2][]byte
	full    bool // the disk refuses records
	echo    bool // commands go to out as well

	topics  map[string]topic
	version uint64
	classic *classic.Snapshot // the group, while it is a classic one
}

func newWorld(t *testing.T) *world {
	w := &world{
		t: t, now: time.Unix(1_800_000_000, 0), clients: map[string]*client{}, topics: map[string]topic{}, version: 1,
	}
	w.config = Config{
		Timing: timing(0), Assignors: []string{"uniform", "range"},
		Upgrade: true, Downgrade: true, MaxGroups: 10, MaxMembers: 10, MaxGroupBytes: 1 << 20, MaxBytes: 1 << 20,
		Topics: w, Classic: w, NewID: func() string { return "given" },
	}
	w.machine = New(w.config)
	return w
}

func (w *world) Version() uint64 { return w.version }

func (w *world) Find(name string) (topicID, int32, bool) {
	t, found := w.topics[name]
	return t.id, t.partitions, found
}

func (w *world) Name(id topicID) (string, bool) {
	name := string(id[:1])
	return name, w.topics[name].id == id
}

func (w *world) Has(groupID string) bool          { return groupID == "g" && w.classic != nil }
func (w *world) Snapshot(string) classic.Snapshot { return *w.classic }
func (w *world) Held() (groups, bytes int)        { return 0, 0 }
func (w *world) MaxMembers() int                  { return 10 }

func (w *world) printf(format string, args ...any) {
	w.out.WriteString(strings.TrimRight("  "+fmt.Sprintf(format, args...), " ") + "\n")
}

// options are the words of a command: key=value, or a bare key.
type options map[string]string

func (o options) has(key string) bool {
	_, ok := o[key]
	return ok
}

func (o options) text(key string) *string {
	if !o.has(key) {
		return nil
	}
	return new(o[key])
}

func (o options) number(key string, otherwise int32) int32 {
	if n, err := strconv.ParseInt(o[key], 10, 32); err == nil {
		return int32(n)
	}
	return otherwise
}

func (o options) list(key string) []string {
	if !o.has(key) {
		return nil
	}
	return append([]string{}, strings.FieldsFunc(o[key], func(r rune) bool { return r == ',' })...)
}

// exec runs "VERB [SUBJECT] [OPTION...]". client.exec has the verbs whose subject is a member.
func (w *world) exec(line string) {
	words := append(strings.Fields(line), "")
	if w.echo {
		w.out.WriteString(line + "\n")
	}
	verb, subject, o := words[0], words[1], options{}
	for _, word := range words[1:] {
		key, value, _ := strings.Cut(word, "=")
		o[key] = value
	}
	switch verb {
	case "topic": // its name is one letter; partitions=0 deletes it
		w.setTopic(subject, o.number("partitions", 0))
	case "advance":
		w.advance(subject)
	case "restart":
		w.restart(o.has("compacted"))
	case "disk":
		w.full = subject == "full"
	case "set":
		w.set(o)
	case "describe":
		w.describe()
	case "delete":
		records, err := w.machine.Delete("g")
		w.store(&Step{Records: records, machine: w.machine})
		w.printf("%s, keys left: %d", outcome(err), len(w.compacted()))
	default:
		if w.clients[subject] == nil {
			w.clients[subject] = &client{world: w, id: subject}
		}
		w.clients[subject].exec(verb, o)
	}
}

func (w *world) setTopic(name string, partitions int32) {
	w.version++
	t, exists := w.topics[name]
	if !exists {
		t.id = topicID{name[0], byte(w.version), byte(w.version >> 8)}
	}
	t.partitions = partitions
	w.topics[name] = t
	if partitions == 0 {
		delete(w.topics, name)
	}
}

func (w *world) set(o options) {
	c := &w.config
	c.MaxGroups, c.MaxMembers =
		int(o.number("groups", int32(c.MaxGroups))), int(o.number("members", int32(c.MaxMembers)))
	c.MaxGroupBytes, c.MaxBytes =
		int(o.number("groupbytes", int32(c.MaxGroupBytes))), int(o.number("bytes", int32(c.MaxBytes)))
	c.Timing = timing(millis(o.number("interval", int32(c.Timing("").AssignmentInterval.Milliseconds()))))
	if policy := o.list("migration"); policy != nil {
		c.Upgrade, c.Downgrade = slices.Contains(policy, "up"), slices.Contains(policy, "down")
	}
	w.machine.config = *c
}

func (w *world) advance(text string) {
	wait, err := time.ParseDuration(text)
	if err != nil {
		w.t.Fatal(err)
	}
	w.now = w.now.Add(wait)
	for step := w.machine.Tick(w.now); step != nil; step = w.machine.Tick(w.now) {
		w.store(step)
	}
}

// store does the coordinator's part. Records reach the machine only by way of their bytes.
func (w *world) store(s *Step) bool {
	if w.full && len(s.Records) > 0 {
		w.printf("not stored")
		return false
	}
	stored := len(w.log)
	for _, r := range s.Records {
		key, value := r.Encode()
		w.log = append(w.log, [2][]byte{key, value})
	}
	w.replay(w.log[stored:])
	s.Finish()
	for _, e := range s.Events {
		w.printf("%s: %s %s", e.Cause, e.ID, e.Reason)
	}
	if s.Upgrade || s.Downgrade != nil {
		w.classic = s.Downgrade
	}
	return true
}

func (w *world) replay(log [][2][]byte) {
	for _, entry := range log {
		r, err := Decode(entry[0], entry[1])
		if err != nil {
			w.t.Fatal(err)
		}
		w.machine.Apply(r)
	}
}

// compacted returns the last value of each key that has one.
func (w *world) compacted() (log [][2][]byte) {
	seen := map[string]bool{}
	for _, entry := range slices.Backward(w.log) {
		if !seen[string(entry[0])] && entry[1] != nil {
			log = append(log, entry)
		}
		seen[string(entry[0])] = true
	}
	slices.Reverse(log)
	return log
}

// restart also checks that recovery gives back every group as it was.
func (w *world) restart(compact bool) {
	if compact {
		w.log = w.compacted()
	}
	before := w.machine
	w.machine = New(w.config)
	w.replay(w.log)
	w.machine.Resume(w.now)
	size := 0
	for id, g := range before.groups {
		recovered := w.machine.groups[id]
		if recovered == nil ||
			!slices.EqualFunc(difference(id, nil, &g.state), difference(id, nil, &recovered.state), sameRecord) {
			w.t.Fatalf("group %s was not recovered as it was\n%s", id, &w.out)
		}
		size += g.size()
	}
	if len(w.machine.groups) != len(before.groups) || before.bytes != size || w.machine.bytes != size {
		w.t.Fatalf("groups of %d bytes were counted as %d, and as %d after recovery",
			size, before.bytes, w.machine.bytes)
	}
}

func sameRecord(a, b Record) bool { return fmt.Sprint(a.Encode()) == fmt.Sprint(b.Encode()) }

func (w *world) describe() {
	if c := w.classic; c != nil {
		w.printf("classic, generation %d, rebalancing %t", c.Generation, c.Rebalancing)
		for _, m := range c.Members {
			w.printf("%s has %s", m.ID, w.show(w.readAssignment(m.Assignment)))
		}
		return
	}
	g, err := w.machine.Describe("g", new(1<<20))
	if err != nil {
		w.printf("%s", outcome(err))
		return
	}
	w.printf("%s, epoch %d, assigned for %d by %s", g.State, g.Epoch, g.AssignmentEpoch, g.AssignorName)
	for _, m := range w.machine.groups["g"].members {
		w.printf("%s at epoch %d has %s, target %s", m.id, m.epoch, w.show(m.held()), w.show(m.target))
	}
}

func (w *world) match(groupID string, pattern *string) Matches {
	if patterns := w.machine.Unmatched(groupID, pattern); len(patterns) > 0 {
		return Match(patterns, w.version, slices.Values(slices.Sorted(maps.Keys(w.topics))))
	}
	return Matches{}
}

// show writes partitions as [t0 t1 u0], and parse reads a list of such.
func (w *world) show(s partitions) string {
	names := make([]string, len(s))
	for i, p := range s {
		names[i] = fmt.Sprint(string(p.topic[:1]), p.index)
	}
	return fmt.Sprint(names)
}

func (w *world) parse(names []string) (list partitions) {
	for _, name := range names {
		list = append(list, partition{topic: w.topics[name[:1]].id, index: int32(name[1] - '0')})
	}
	return setOf(list)
}

func outcome(err error) string {
	if err == nil {
		return "ok"
	}
	name := kerr.TypedErrorForCode(protocol.ErrorCode(err)).Message
	if refusal, worded := err.(*protocol.Error); worded { //nolint:errorlint // the machine wraps none
		return name + ": " + refusal.Message
	}
	return name
}

func timing(assignmentInterval time.Duration) func(string) Timing {
	return func(string) Timing { return Timing{45 * time.Second, 5 * time.Second, assignmentInterval} }
}
