package loss

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"testing"
	"time"

	"skerry/internal/catalog"
	"skerry/internal/catalog/settings"
	"skerry/internal/health"
	"skerry/internal/testkit/memdisk"
	"skerry/storage"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func open(disk *memdisk.Disk) (l *Ledger, stop func()) {
	log := slog.New(slog.DiscardHandler)
	store := must(storage.Open(storage.Options{FS: disk, JournalBytes: 1 << 20, TailBytes: 8 << 20}))
	l = must(Open(must(catalog.Open(store, must(settings.ParseBroker(nil)), log)), store.Clock(), log))
	return l, func() {
		l.Close()
		store.Close()
	}
}

func key(topic string) health.LossKey {
	return health.LossKey{Kind: health.DeletedUnsent, Topic: topic}
}

func (l *Ledger) backdate(topic string, by time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	e := l.entries[nameOf(key(topic))]
	e.At -= by.Milliseconds()
	l.entries[nameOf(key(topic))] = e
}

func expect(t *testing.T, l *Ledger, want map[string]int64) {
	t.Helper()
	got := map[string]int64{}
	for _, loss := range l.Recent() {
		got[loss.Topic] = loss.Records
	}
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("got %v, and want %v", got, want)
	}
}

func TestLossesOutliveARestartForTheirTime(t *testing.T) {
	disk := memdisk.New(1)
	l, stop := open(disk)
	for _, topic := range []string{"grows", "again", "old", "too old", "retracted"} {
		l.Add(key(topic), 2)
	}
	l.SaveNew()
	if len(l.table.All()) != 5 {
		t.Errorf("the catalog has %v", l.table.All())
	}
	l.backdate("again", health.LossWarning)
	l.backdate("old", health.LossMemory-time.Hour)
	l.backdate("too old", health.LossMemory)
	l.Retract(key("retracted"), 2)
	l.Add(key("again"), 3)
	l.SaveNew()
	l.Add(key("grows"), 3)
	stop()

	l, stop = open(disk)
	defer stop()
	expect(t, l, map[string]int64{"grows": 5, "again": 3, "old": 2})
	if len(l.table.All()) != 3 {
		t.Errorf("the catalog has %v", l.table.All())
	}
}

func TestTheOldestLossGivesWay(t *testing.T) {
	l, stop := open(memdisk.New(1))
	defer stop()
	l.Add(key("oldest"), 1)
	l.backdate("oldest", time.Hour)
	want := map[string]int64{}
	for i := range maxEntries {
		l.Add(key(fmt.Sprint(i)), 1)
		want[fmt.Sprint(i)] = 1
	}
	expect(t, l, want)
}

func TestTheStoredForm(t *testing.T) {
	e := entry{health.LossKey{Kind: health.DeletedUnsent, Subject: "1", Brokers: "centre:9092", Topic: "alarms"}, 3, 7}
	const want = `{"kind":"deleted_unsent","subject":"1","brokers":"centre:9092","topic":"alarms","records":3,"at":7}`
	if got := string(must(json.Marshal(e))); got != want {
		t.Errorf("got %s", got)
	}
}
