package server_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/config"
	"skerry/internal/datadir/fsck"
	"skerry/internal/health"
	"skerry/server"
)

// A harm returns what is left of a file that is damaged at a position, or nil for no file.
var harms = map[string]func(data []byte, at int) []byte{
	"flip":     func(data []byte, at int) []byte { data[at] ^= 1; return data },
	"truncate": func(data []byte, at int) []byte { return data[:at] },
	"zero":     func(data []byte, at int) []byte { clear(data[at:]); return data },
	"delete":   func([]byte, int) []byte { return nil },
}

// harm damages, at a text, each file that matches a pattern and has that text.
func (o *operator) harm(pattern, text, how string) {
	o.t.Helper()
	paths, err := filepath.Glob(filepath.Join(o.options.DataDir, pattern))
	o.must(err)
	harmed := 0
	for _, path := range paths {
		data, err := os.ReadFile(path)
		o.must(err)
		at := bytes.Index(data, []byte(text))
		if at < 0 {
			continue
		}
		random := rand.New(rand.NewPCG(uint64(at), uint64(len(how))))
		harmed, data = harmed+1, harms[how](data, at+random.IntN(len(text)))
		if data == nil {
			o.must(os.Remove(path))
		} else {
			o.must(os.WriteFile(path, data, 0o600))
		}
	}
	if harmed == 0 {
		o.t.Fatalf("no %s has %q", pattern, text)
	}
}

func (o *operator) damageReport() health.Report { return adminJSON[health.Report](o, "/api/status") }

func (o *operator) tryFsck(how fsck.Options) (*fsck.Result, error) {
	cfg, err := config.Parse(o.options.Config, config.Overrides{DataDir: o.options.DataDir})
	o.must(err)
	return fsck.Run(o.t.Context(), cfg, how)
}

func (o *operator) fsck(how fsck.Options) *fsck.Result {
	o.t.Helper()
	result, err := o.tryFsck(how)
	o.must(err)
	return result
}

func (o *operator) groupNames() (names []string) {
	for _, g := range request[*kmsg.ListGroupsResponse](o, 5, new(kmsg.ListGroupsRequest)).Groups {
		names = append(names, g.Group)
	}
	slices.Sort(names)
	return names
}

// fillOwnLogs leaves a mark in each of the broker's own logs, and a transaction open.
func (o *operator) fillOwnLogs() *transactor {
	o.create(topicSpec("t", 2))
	o.create(topicSpec("mark-in-catalog", 1))
	o.commitAt("mark-in-offsets", "t", 0, 0)
	joined := request[*kmsg.ShareGroupHeartbeatResponse](o, 1,
		&kmsg.ShareGroupHeartbeatRequest{GroupID: "mark-in-shares", MemberID: "m", SubscribedTopicNames: []string{"t"}})
	o.expect("join", joined.ErrorCode, nil)
	x := o.transactor("mark-in-transactions", 600_000)
	o.expectEqual("enrol", x.enrol(3, 0, 1), []int16{0, 0})
	o.expect("produce", x.produce(9, 0), nil)
	return x
}

func TestTheBrokersOwnLogsSurviveDamage(t *testing.T) {
	o := newOperator(t, "")
	x := o.fillOwnLogs()
	topics, groups := o.partitionCounts(), o.groupNames()
	for how := range harms {
		o.stop()
		for _, log := range []string{"catalog", "offsets", "shares", "transactions"} {
			o.harm("logs/*/*.log", "mark-in-"+log, how)
		}
		o.start()
		o.expectEqual(how+": topics", o.partitionCounts(), topics)
		o.expectEqual(how+": groups", o.groupNames(), groups)
		o.expectEqual(how+": the transaction", x.describe().State, "Ongoing")
	}
	d := o.damageReport().Damage
	o.expectEqual("repairs and losses", [2]int64{d.Repairs, d.Losses}, [2]int64{int64(4 * len(harms)), 0})
}

func TestTheBrokerStartsWithoutPartOfItsOwnLogs(t *testing.T) {
	for how := range harms {
		t.Run(how, func(t *testing.T) {
			o := newOperator(t, "")
			x := o.fillOwnLogs()
			o.stop()
			for _, log := range []string{"offsets", "shares", "transactions"} {
				o.harm("logs/*/*", "mark-in-"+log, how)
			}
			o.start()
			o.expectEqual("the stable offset and the end, after an abort", o.ends(), [2]int64{2, 2})
			if x.end(3, true) == 0 {
				t.Error("a transaction committed after its state was damaged")
			}
			var named []string
			for _, i := range o.damageReport().Damage.Incidents {
				named = append(named, i.Topic)
			}
			o.expectEqual("the losses", named,
				[]string{"__consumer_offsets", "__transaction_state", "__share_group_state"})
		})
	}
}

func TestALostACLLocksTheBrokerDownUntilThatIsAccepted(t *testing.T) {
	t.Parallel()
	o := startWith(t, server.Options{
		Config:  "[security]\nacls = true\n[kafka]\nallow.everyone.if.no.acl.found = true\n",
		DataDir: t.TempDir(), Listen: "127.0.0.1:0", Admin: "127.0.0.1:0",
	})
	o.create(topicSpec("closed", 1))
	request[*kmsg.CreateACLsResponse](o, 3, &kmsg.CreateACLsRequest{Creations: []kmsg.CreateACLsRequestCreation{{
		ResourceType: kmsg.ACLResourceTypeTopic, ResourceName: "closed",
		ResourcePatternType: kmsg.ACLResourcePatternTypeLiteral,
		Principal:           "User:*", Host: "*", Operation: kmsg.ACLOperationWrite,
		PermissionType: kmsg.ACLPermissionTypeDeny,
	}}})
	o.stop()
	o.harm("logs/1/*", "deny", "flip")
	for range 2 {
		o.start()
		o.expect("produce", o.produce("closed", 1), kerr.TopicAuthorizationFailed)
		r := o.damageReport()
		o.expectEqual("locked down and in doubt", r.Access.LockedDown && r.Damage.CatalogInDoubt, true)
		o.expectEqual("a finding",
			slices.ContainsFunc(r.Findings, func(f health.Finding) bool { return f.Rule == "data-lost" }), true)
		o.expectSeries(map[string]float64{"damage_unaccepted_losses": 1, "damage_lost_offsets_total": 1})
		o.stop()
	}
	result := o.fsck(fsck.Options{Accept: true})
	o.expectEqual("accepted", result.Accepted && !result.Precautions && len(result.Earlier) == 1, true)
	o.start()
	o.expect("produce", o.produce("closed", 1), nil)
}

func TestFsckSaysWhichOffsetsAreGone(t *testing.T) {
	o := newOperator(t, "")
	o.create(topicSpec("t", 1))
	for i := range 3 {
		o.store(produceTo("t", -1, batchOf(fmt.Append(nil, "record number ", i))))
	}
	if _, err := o.tryFsck(fsck.Options{}); err == nil {
		t.Error("a running broker's directory was checked")
	}
	o.stop()
	o.harm("logs/*/*.log", "record number 1", "flip")
	outline := func(all []health.Incident) (lines []string) {
		for _, i := range all {
			lines = append(lines, i.Topic+" "+i.Offsets())
		}
		return lines
	}
	before := o.inventory(o.options.DataDir)
	o.expectEqual("damaged", outline(o.fsck(fsck.Options{}).Damaged), []string{"t 1"})
	o.expectEqual("the directory", o.inventory(o.options.DataDir), before)

	result := o.fsck(fsck.Options{Accept: true})
	o.expectEqual("mended", outline(result.Fixed), []string{"t 1"})
	o.expectEqual("a new loss is accepted unseen", result.Accepted, false)
	kept, err := os.ReadFile(filepath.Join(o.options.DataDir, result.Fixed[0].Kept))
	o.must(err)
	o.expectEqual("the bytes are kept", bytes.Contains(kept, []byte("record number 2")), true)
	o.expectEqual("left", len(o.fsck(fsck.Options{}).Damaged), 0)
	o.start()
	o.expectEqual("later records",
		bytes.Contains(o.fetch(fetchFrom("t", 1))[0].RecordBatches, []byte("record number 2")), true)
}

func TestTheBrokerStartsWithoutCheckpoints(t *testing.T) {
	o := newOperator(t, "")
	o.fillOwnLogs()
	topics, groups := o.partitionCounts(), o.groupNames()
	o.stop()
	o.must(os.RemoveAll(filepath.Join(o.options.DataDir, "checkpoints")))
	o.must(os.RemoveAll(filepath.Join(o.options.DataDir, "journal")))
	o.start()
	o.expectEqual("topics", o.partitionCounts(), topics)
	o.expectEqual("groups", o.groupNames(), groups)
	o.expectEqual("the stable offset and the end, after an abort", o.ends(), [2]int64{2, 2})
	o.expect("a partition that had no file", o.produce("mark-in-catalog", 1), nil)
}
