//go:build conformance

package conformance

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"skerry/internal/health"
	"skerry/internal/testkit/s3test"
)

func testRestore(t *testing.T, s *site) {
	s.more = "allow.everyone.if.no.acl.found = true\n[security]\nacls = true\n"
	b := s.start(t)
	admin, client, ctx := newAdmin(t, b), newClient(t, b), stepContext(t)
	createTopic(t, b, "events", 3, map[string]*string{"retention.ms": new("86400001")})
	createTopic(t, b, "state", 1, map[string]*string{"cleanup.policy": new("compact"), "segment.ms": new("50")})
	createTopic(t, b, "orders", 1, nil)
	createTopic(t, b, "deleted", 1, nil)
	readInGroup := func() []string {
		return strings.Fields(output(t,
			kcat(t, b, "-G", "readers", "-X", "auto.offset.reset=earliest", "-e", "events")))
	}
	produce(t, client, textRecords("events", "trimmed", "a", "b")...)
	produce(t, client, textRecords("deleted", "x")...)
	wantEqual(t, "first read", readInGroup(), []string{"trimmed", "a", "b"})
	produce(t, client, textRecords("events", "c")...)
	for round := range 3 {
		for key := range 20 {
			produce(t, client, &kgo.Record{
				Topic: "state", Key: []byte(strconv.Itoa(key)), Value: []byte(strconv.Itoa(round)),
			})
		}
		awaitUploaded(t, b)
	}
	writer := newClient(t, b, kgo.TransactionalID("writer"))
	transact(t, writer, new(kgo.TryCommit), "orders", "committed")
	transact(t, writer, new(kgo.TryAbort), "orders", "aborted")
	transact(t, writer, nil, "orders", "open")
	_, err := admin.DeleteTopic(ctx, "deleted")
	check(t, err)
	_, err = admin.DeleteRecords(ctx, kadm.OffsetsList{{Topic: "events", At: 1}}.Offsets())
	check(t, err)
	altered, err := admin.AlterUserSCRAMs(ctx, nil,
		[]kadm.UpsertSCRAM{{User: "ada", Mechanism: kadm.ScramSha256, Iterations: 4096, Password: "lovelace"}})
	check(t, errors.Join(err, altered.Error()))
	acl := kadm.NewACLs().Topics("secret").ResourcePatternType(kadm.ACLPatternLiteral).Allow("User:ada").
		AllowHosts("*").
		Operations(kadm.OpRead)
	_, err = admin.CreateACLs(ctx, acl)
	check(t, err)
	before, err := admin.Metadata(ctx)
	check(t, err)
	awaitUploaded(t, b)

	printed := s.replace(t, b)
	wantMatch(t, printed, `100%`, `reaches up to \d{4}-\d\d-\d\dT`, `1 open transaction`)
	admin = newAdmin(t, b)
	after, err := admin.Metadata(ctx)
	check(t, err)
	wantEqual(t, "cluster id", after.Cluster, before.Cluster)
	wantEqual(t, "topics", after.Topics.Names(), before.Topics.Names())
	wantEqual(t, "topic id", after.Topics["events"].ID, before.Topics["events"].ID)
	wantEqual(t, "partitions", len(after.Topics["events"].Partitions), 3)
	was, is := before.Topics["events"].Partitions[0].LeaderEpoch, after.Topics["events"].Partitions[0].LeaderEpoch
	if is <= was {
		t.Errorf("the leader epoch went from %d to %d", was, is)
	}
	configs, err := admin.DescribeTopicConfigs(ctx, "events")
	check(t, err)
	for _, config := range configs[0].Configs {
		if want, ok := map[string]string{"retention.ms": "86400001", "remote.storage.enable": "true"}[config.Key]; ok {
			wantEqual(t, config.Key, config.MaybeValue(), want)
		}
	}
	users, err := admin.DescribeUserSCRAMs(ctx, "ada")
	check(t, errors.Join(err, users.Error()))

	acls, err := admin.DescribeACLs(ctx, acl)
	check(t, err)
	wantEqual(t, "ACLs", len(acls[0].Described), 1)

	// The producer from before carries on.
	produce(t, client, textRecords("events", "d")...)
	wantEqual(t, "the group resumes", readInGroup(), []string{"c", "d"})
	wantEqual(t, "from the start", output(t, kcat(t, b, "-C", "-t", "events", "-e")), "a\nb\nc\nd\n")
	latest := map[string]string{}
	for _, r := range readCommitted(t, b, "state") {
		latest[string(r.Key)] = string(r.Value)
	}
	for key := range 20 {
		wantEqual(t, "latest value", latest[strconv.Itoa(key)], "2")
	}
	if err := writer.EndTransaction(ctx, kgo.TryCommit); err == nil {
		t.Error("a transaction that was open when the box died could be committed")
	}
	transact(t, newClient(t, b, kgo.TransactionalID("writer")), new(kgo.TryCommit), "orders", "after")
	wantEqual(t, "committed", valuesOf(readCommitted(t, b, "orders")), []string{"committed", "after"})

	// The restored box is as good a source as the first.
	awaitUploaded(t, b)
	s.replace(t, b)
	wantEqual(t, "committed, a box later", valuesOf(readCommitted(t, b, "orders")), []string{"committed", "after"})
}

func testLostTail(t *testing.T, s *site) {
	b := s.start(t)
	createTopic(t, b, "events", 1, nil)
	produce(t, newClient(t, b), textRecords("events", "kept")...)
	awaitUploaded(t, b)
	s.Inject(always(s3test.Unavailable))
	produce(t, newClient(t, b), textRecords("events", "lost", "lost too")...)
	consumer := newClient(t, b, kgo.ConsumeTopics("events"))
	poll(t, consumer, 3)
	consumer.PauseFetchTopics("events") // until other records have taken the lost offsets

	b.Kill()
	s.Inject(nil)
	s.replace(t, b)
	produce(t, newClient(t, b), textRecords("events", "new 1", "new 2", "new 3")...)
	consumer.ResumeFetchTopics("events")
	fetches := consumer.PollFetches(stepContext(t))
	if loss, ok := errors.AsType[*kgo.ErrDataLoss](fetches.Err()); !ok || loss.ConsumedTo != 3 || loss.ResetTo != 1 {
		t.Fatalf("the consumer got %q and the error %v", valuesOf(fetches.Records()), fetches.Err())
	}
	got := fetches.Records()
	wantEqual(t, "after the loss", valuesOf(append(got, poll(t, consumer, 3-len(got))...)),
		[]string{"new 1", "new 2", "new 3"})
}

func testOneWriter(t *testing.T, s *site) {
	old := s.start(t)
	createTopic(t, old, "events", 1, leavesTheDisk)
	oldClient := newClient(t, old)
	produce(t, oldClient, textRecords("events", "shared")...)
	awaitRemote(t, old, "events")
	awaitUploaded(t, old)

	// An empty box does not take the prefix.
	empty := s.start(t)
	createTopic(t, empty, "stray", 1, nil)
	awaitTiering(t, empty, "refused", func(s *health.Tiering) bool { return s.Fenced })
	wantMatch(t, empty.LogText(), `skerry restore`)
	empty.Kill()

	// A restored one does, while the old one runs on.
	spare := s.restore(t)
	produce(t, newClient(t, spare), textRecords("events", "from the spare")...)
	produce(t, oldClient, textRecords("events", "from the old box")...)
	awaitTiering(t, old, "fenced", func(s *health.Tiering) bool { return s.Fenced })
	found := tieringReport(t, old).Findings
	if !slices.ContainsFunc(found, func(f health.Finding) bool { return f.Rule == "bucket-fenced" }) {
		t.Errorf("the old box's findings are %+v", found)
	}
	awaitRemote(t, spare, "events")
	awaitUploaded(t, spare)
	check(t, spare.Stop())

	before := s.objects(t)
	check(t, old.Restart(t.Context()))
	produce(t, oldClient, textRecords("events", "again")...)
	awaitTiering(t, old, "fenced after a restart", func(s *health.Tiering) bool { return s.Fenced })
	wantEqual(t, "the old box keeps its records", valuesOf(readAll(t, old, "events")),
		[]string{"shared", "from the old box", "again"})
	check(t, old.Stop())
	wantEqual(t, "objects", s.objects(t), before)

	third := s.restore(t)
	wantEqual(t, "what the bucket holds", valuesOf(readAll(t, third, "events")), []string{"shared", "from the spare"})
	topics, err := newAdmin(t, third).ListTopics(stepContext(t))
	check(t, err)
	wantEqual(t, "topics", topics.Names(), []string{"events"})
}

func testSites(t *testing.T, s *site) {
	for _, s.name = range []string{"north", "north-7"} {
		last := s.start(t)
		createTopic(t, last, "events", 1, nil)
		produce(t, newClient(t, last), textRecords("events", s.name)...)
		awaitUploaded(t, last)
		check(t, last.Stop())
	}
	dir := t.TempDir()
	refused := func(pattern string, args ...string) {
		t.Helper()
		printed, err := s.restoreCommand(t, dir, args...).CombinedOutput()
		if err == nil {
			t.Fatalf("restore %s succeeded:\n%s", args, printed)
		}
		wantMatch(t, string(printed), pattern)
	}
	s.name = "" // as in a configuration that many sites share
	writes := s.Counts().Writes
	wantMatch(t, output(t, s.restoreCommand(t, dir, "--list")), `(?m)^north\s`, `(?m)^north-7\s`)
	refused(`--site`)
	refused(`--list`, "--site", "south")
	wantEqual(t, "writes before a site is chosen", s.Counts().Writes, writes)
	output(t, s.restoreCommand(t, dir, "--site", "north", "--force"))
	refused(`not empty|already`, "--site", "north-7")

	b := s.serve(t, dir)
	produce(t, newClient(t, b), textRecords("events", "more")...)
	awaitUploaded(t, b)
	s.name = "north"
	wantEqual(t, "records", valuesOf(readAll(t, s.restore(t), "events")), []string{"north", "more"})
}
