package catalog

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/internal/catalog/settings"
	"skerry/internal/catalog/topicname"
	"skerry/internal/testkit/memdisk"
	"skerry/protocol"
	"skerry/storage"
)

// A world is a catalog on a test disk.
type world struct {
	*Catalog
	t    *testing.T
	disk *memdisk.Disk
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, want *kerr.Error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("got %v; want %s", err, want.Message)
	}
}

func openStore(t *testing.T, disk *memdisk.Disk) *storage.Store {
	t.Helper()
	store, err := storage.Open(storage.Options{FS: disk, JournalBytes: 1 << 20, TailBytes: 8 << 20})
	must(t, err)
	t.Cleanup(func() { store.Close() })
	return store
}

func openCatalog(t *testing.T, store *storage.Store, file settings.Values) (*Catalog, error) {
	t.Helper()
	broker, err := settings.ParseBroker(file)
	must(t, err)
	return Open(store, broker, slog.New(slog.DiscardHandler))
}

func open(t *testing.T, disk *memdisk.Disk, file settings.Values) *world {
	t.Helper()
	c, err := openCatalog(t, openStore(t, disk), file)
	must(t, err)
	return &world{c, t, disk}
}

func (w *world) edit(decide func(*Draft) error) error {
	return w.Edit(w.t.Context(), Commit, 1, func(d *Draft, _ int) error { return decide(d) })[0]
}

func (w *world) create(name string, partitions int, own settings.Values) error {
	return w.edit(func(d *Draft) error {
		_, err := d.Create(name, partitions, own)
		return err
	})
}

func (w *world) delete(name string) error {
	return w.edit(func(d *Draft) error { return d.Delete(w.Topic(name)) })
}

func (w *world) set(name string, own settings.Values) error {
	return w.edit(func(d *Draft) error { return d.SetTopicSettings(w.Topic(name), own) })
}

func (w *world) grow(name string, more int) error {
	return w.edit(func(d *Draft) error { return d.AddPartitions(w.Topic(name), more) })
}

func TestLookups(t *testing.T) {
	w := open(t, memdisk.New(1), nil)
	long := strings.Repeat("n", topicname.MaxLength)
	must(t, w.create(long, 2, nil))
	must(t, w.create("a", 1, settings.Values{"skerry.durability": "async"}))

	topic := w.Topic(long)
	topics := w.Topics()
	if len(topics) != 2 || !topics[0].Async || topics[1] != topic || w.TopicByID(topic.ID) != topic {
		t.Fatalf("topics are %v", topics)
	}
	if topic.Partition(1) == nil || topic.Partition(2) != nil || topic.Partition(-1) != nil ||
		w.Topic("none").Partition(0) != nil {
		t.Error("Partition finds other than what there is")
	}
	name := []byte(long)
	if allocs := testing.AllocsPerRun(100, func() {
		if w.TopicByBytes(name) != topic || w.TopicByID(topic.ID) != topic {
			t.Error("not found")
		}
	}); allocs != 0 {
		t.Errorf("the lookups of the produce path allocate %v times", allocs)
	}
}

func TestARecreatedTopicSharesNothingWithTheOld(t *testing.T) {
	w := open(t, memdisk.New(1), nil)
	must(t, w.create("a.b", 1, settings.Values{"retention.ms": "1"}))
	old := w.Topic("a.b")
	must(t, w.delete("a.b"))
	if w.TopicByID(old.ID) != nil || len(w.Topics()) != 0 || w.store.Log(old.Partitions[0].ID()) != nil ||
		w.usage != (usage{}) {
		t.Fatal("something of the deleted topic is left")
	}
	must(t, w.create("a.b", 1, nil))
	now := w.Topic("a.b")
	if now.ID == old.ID || now.Partitions[0].ID() == old.Partitions[0].ID() || len(now.Settings) != 0 {
		t.Errorf("old %+v, new %+v", old, now)
	}
}

func TestNames(t *testing.T) {
	w := open(t, memdisk.New(1), nil)
	must(t, w.create("site.a", 1, nil))
	wantError(t, w.create("site.a", 1, nil), kerr.TopicAlreadyExists)
	for _, name := range []string{
		"", ".", "..", "../x", "a b", "é", "a\x00", strings.Repeat("n", 250), "site_a", "__consumer.offsets",
		"__transaction.state",
	} {
		wantError(t, w.create(name, 1, nil), kerr.InvalidTopicException)
	}
	for _, name := range []string{topicname.Metadata} {
		wantError(t, w.create(name, 1, nil), kerr.InvalidRequest)
	}
	together := []string{"x.y", "x_y"}
	errs := w.Edit(t.Context(), Commit, 2, func(d *Draft, i int) error {
		_, err := d.Create(together[i], 1, nil)
		return err
	})
	must(t, errs[0])
	wantError(t, errs[1], kerr.InvalidTopicException)

	must(t, w.delete("site.a"))
	must(t, w.create("site_a", 1, nil))
	must(t, w.store.Close())
	for _, file := range w.disk.Files() {
		if strings.Contains(file, "site") {
			t.Errorf("a topic's name is in the path %s", file)
		}
	}
}

func TestLimits(t *testing.T) {
	w := open(t, memdisk.New(1), nil)
	must(t, w.create("a", 1, nil))
	validate := func(items, partitions int, own settings.Values) []error {
		return w.Edit(t.Context(), ValidateOnly, items, func(d *Draft, i int) error {
			_, err := d.Create(fmt.Sprint("t", i), partitions, own)
			return err
		})
	}
	must(t, validate(1, maxPartitions-1, nil)[0])
	errs := validate(2, maxPartitions/2, nil)
	must(t, errs[0])
	wantError(t, errs[1], kerr.PolicyViolation)
	wantError(t, w.grow("a", maxPartitions), kerr.PolicyViolation)
	errs = validate(maxTopics, 1, nil)
	must(t, errs[maxTopics-2])
	wantError(t, errs[maxTopics-1], kerr.PolicyViolation)

	const name = "retention.ms"
	padded := func(size int) settings.Values { return settings.Values{name: strings.Repeat(" ", size-1) + "1"} }
	wantError(t, w.set("a", padded(maxValueBytes+1)), kerr.InvalidConfig)
	fit := maxSettingsBytes / (len(name) + maxValueBytes)
	errs = validate(fit+1, 1, padded(maxValueBytes))
	must(t, errs[fit-1])
	wantError(t, errs[fit], kerr.PolicyViolation)

	if len(w.Topics()) != 1 || w.usage != (usage{topics: 1, partitions: 1}) {
		t.Errorf("validation and refusals left %d topics and %+v", len(w.Topics()), w.usage)
	}
}

func TestTheOffsetsTopicIsProtected(t *testing.T) {
	w := open(t, memdisk.New(1), settings.Values{"log.cleaner.enable": "false", "log.cleanup.policy": "compact"})
	wantError(t, w.create(topicname.Offsets, 50, settings.Values{"cleanup.policy": "compact"}), kerr.InvalidPartitions)
	wantError(t, w.create(topicname.Offsets, 1, nil), kerr.InvalidConfig)

	var racers sync.WaitGroup
	for range 4 {
		racers.Go(func() {
			topic, err := w.EnsureInternal(t.Context(), topicname.Offsets)
			if err != nil || !topic.Internal || !topic.Log.Compact || !topic.Log.Internal {
				t.Errorf("got %+v, %v", topic, err)
			}
		})
	}
	racers.Wait()

	wantError(t, w.delete(topicname.Offsets), kerr.PolicyViolation)
	wantError(t, w.grow(topicname.Offsets, 1), kerr.InvalidPartitions)
	for _, own := range []settings.Values{
		nil, {"cleanup.policy": "compact,delete"}, {"cleanup.policy": ""},
		{"cleanup.policy": "compact", "skerry.durability": "async"},
	} {
		wantError(t, w.set(topicname.Offsets, own), kerr.InvalidConfig)
	}
	must(t, w.set(topicname.Offsets, settings.Values{"cleanup.policy": "compact", "segment.ms": "1000"}))
}

func TestDefaultsReachExistingTopics(t *testing.T) {
	w := open(t, memdisk.New(1), nil)
	must(t, w.create("plain", 1, nil))
	must(t, w.create("own", 1, settings.Values{"max.message.bytes": "7"}))
	must(t, w.edit(func(d *Draft) error { return d.SetClusterSettings(settings.Values{"message.max.bytes": "100"}) }))
	wantError(t, w.edit(func(d *Draft) error { return d.SetNodeSettings(settings.Values{"node.id": "2"}) }),
		kerr.InvalidRequest)

	for _, w := range []*world{w, open(t, w.disk.Reboot(), settings.Values{"message.max.bytes": "5"})} {
		plain, own := w.Topic("plain").Rules.MaxBatchBytes, w.Topic("own").Rules.MaxBatchBytes
		if plain != 100 || own != 7 {
			t.Errorf("the limits are %d and %d; want 100 and 7", plain, own)
		}
	}
}

func TestANewConfigurationFileCannotStrandATopic(t *testing.T) {
	w := open(t, memdisk.New(1), nil)
	must(t, w.create("a", 1, settings.Values{"min.compaction.lag.ms": "10"}))
	if open(t, w.disk.Reboot(), settings.Values{"log.cleaner.max.compaction.lag.ms": "5"}).Topic("a") == nil {
		t.Error("the topic is gone")
	}
}

func TestTheCostOfChanges(t *testing.T) {
	w := open(t, memdisk.New(1), nil)
	next := 0
	createOne := func() {
		next++
		must(t, w.create(fmt.Sprint("one-", next), 1, nil))
	}
	few := testing.AllocsPerRun(50, createOne)

	before := w.log.Bounds().End
	for _, err := range w.Edit(t.Context(), Commit, 1000, func(d *Draft, i int) error {
		_, err := d.Create(fmt.Sprint("many-", i), 1, nil)
		return err
	}) {
		must(t, err)
	}
	batches := 0
	must(t, w.log.Scan(before, func(protocol.Batch) error { batches++; return nil }))
	if batches != 1 {
		t.Errorf("1000 topics took %d changes", batches)
	}
	if many := testing.AllocsPerRun(50, createOne); many > 2*few {
		t.Errorf("a topic costs %v allocations among few and %v among many", few, many)
	}

	before = w.log.Bounds().End
	must(t, w.set("one-1", settings.Values{}))
	if w.log.Bounds().End != before {
		t.Error("settings that did not change were written")
	}
}

func TestNothingIsVisibleBeforeItIsDurable(t *testing.T) {
	w := open(t, memdisk.New(1), nil)
	reached, release := make(chan struct{}), make(chan struct{})
	arrive := sync.OnceFunc(func() { close(reached) })
	w.disk.Intercept(func(memdisk.Call) memdisk.Fault {
		arrive()
		return memdisk.Fault{Stall: release}
	})
	ctx, giveUp := context.WithCancel(t.Context())
	done := make(chan error)
	go func() {
		done <- w.Edit(ctx, Commit, 1, func(d *Draft, _ int) error {
			defer giveUp() // a caller that leaves must not leave the catalog behind its log
			_, err := d.Create("a", 1, nil)
			return err
		})[0]
	}()
	<-ctx.Done()
	<-reached
	if w.Topic("a") != nil || len(w.Topics()) != 0 {
		t.Error("the topic is visible while its commit is stalled")
	}
	close(release)
	must(t, <-done)
	if w.Topic("a") == nil {
		t.Error("the topic is durable but not visible")
	}
}

func TestOpenRefusesWhatItCannotRead(t *testing.T) {
	const id = `"id":"AAAAAAAAAAAAAAAAAAAAAQ"`
	for _, c := range []struct{ key, value, want string }{
		{"topic/b", `{"version":2,"logs":"elsewhere"}`, "newer version"},
		{"token/b", `{"version":1}`, "newer version"},
		{"topic/b", `{"version":1,`, "unexpected end"},
		{"topic/b", ``, "unexpected end"},
		{"topic/b", `{}`, "no version"},
		{"topic/b", `{"version":1,"id":"short","logs":[9]}`, "not a topic id"},
		{"topic/b", `{"version":1,` + id + `}`, "lacks"},
		{"topic/b", `{"version":1,` + id + `,"logs":[987654321]}`, "does not have"},
		{"topic/b", `{"version":1,` + id + `,"logs":[1],"settings":{"future.ms":"1"}}`, "future.ms"},
		{clusterKey, `{"version":1,"settings":{"log.retention.ms":"soon"}}`, "log.retention.ms"},
	} {
		w := open(t, memdisk.New(1), nil)
		must(t, w.create("a", 1, nil))
		var change storage.Change
		change.Append(w.log, protocol.NewBatch(0, protocol.Record{Key: []byte(c.key), Value: []byte(c.value)}))
		seq, err := w.store.Apply(&change)
		must(t, err)
		must(t, w.store.Wait(t.Context(), seq))

		store := openStore(t, w.disk.Reboot())
		if _, err := openCatalog(t, store, nil); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s %s: got %v; want a mention of %q", c.key, c.value, err, c.want)
		}
		if store.Log(w.Topic("a").Partitions[0].ID()) == nil {
			t.Errorf("%s %s: a log was deleted", c.key, c.value)
		}
	}
}

func TestContradictoryDefaultsDoNotStopCreation(t *testing.T) {
	w := open(t, memdisk.New(1), nil)
	must(t, w.edit(func(d *Draft) error {
		return d.SetClusterSettings(settings.Values{
			"log.cleaner.min.compaction.lag.ms": "10", "log.cleaner.max.compaction.lag.ms": "5",
		})
	}))
	_, err := w.EnsureInternal(t.Context(), topicname.Offsets)
	must(t, err)
}
