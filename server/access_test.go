package server_test

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// guarded has root as its super user, and alice with no rights. Both have alice's password.
const guarded = allMechanisms + aliceDeclared + "[[user]]\nname = 'root'\npassword_file = 'alice.password'\n" +
	"[security]\nacls = true\n[kafka]\nsuper.users = 'root'\n"

func aliceMay(operations, resources string) string {
	return "[[acl]]\nprincipal = 'alice'\nallow = '" + operations + "'\n" + resources + "\n"
}

func (b *lockedBox) reload(config string) {
	b.t.Helper()
	b.configure(config)
	b.must(b.broker.Reload())
}

// nameEverything gives each list of a request one entry, and names a topic wherever there is room for a name.
func nameEverything(v reflect.Value, name string, id [16]byte) {
	switch v.Kind() {
	case reflect.String:
		v.SetString(name)
	case reflect.Pointer:
		if v.Type().Elem().Kind() == reflect.String {
			v.Set(reflect.ValueOf(&name))
		}
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		nameEverything(v.Index(0), name, id)
	case reflect.Struct:
		for field, value := range v.Fields() {
			switch {
			case field.Name == "TopicID":
				value.Set(reflect.ValueOf(id))
			case field.Type == reflect.TypeFor[kmsg.ConfigResourceType]():
				value.SetInt(int64(kmsg.ConfigResourceTypeTopic))
			case field.IsExported():
				nameEverything(value, name, id)
			}
		}
	default:
	}
}

func isDenial(v reflect.Value) bool {
	return hasError(v, kerr.TopicAuthorizationFailed, kerr.GroupAuthorizationFailed, kerr.ClusterAuthorizationFailed,
		kerr.TransactionalIDAuthorizationFailed)
}

func hasError(v reflect.Value, wanted ...error) bool {
	switch v.Kind() {
	case reflect.Slice:
		return v.Len() > 0 && hasError(v.Index(0), wanted...)
	case reflect.Struct:
		for field, value := range v.Fields() {
			if field.Name == "ErrorCode" && slices.Contains(wanted, kerr.ErrorForCode(int16(value.Int()))) ||
				hasError(value, wanted...) {
				return true
			}
		}
	default:
	}
	return false
}

// This finds a new handler that forgets to ask, without a line being added for it.
func TestEveryAPIDeniesAClientWithNoRights(t *testing.T) {
	b := newLockedBox(t, guarded)
	id := b.as("root", alicePassword).create(topicSpec("t", 1))[0].TopicID
	alice := b.as("alice", alicePassword)
	openToAll := []kmsg.Key{kmsg.ApiVersions, kmsg.SASLHandshake, kmsg.SASLAuthenticate, kmsg.DescribeCluster}
	filtered := []kmsg.Key{kmsg.ListGroups, kmsg.ListTransactions}
	for _, api := range request[*kmsg.ApiVersionsResponse](alice, 0, new(kmsg.ApiVersionsRequest)).ApiKeys {
		key := kmsg.Key(api.ApiKey)
		if slices.Contains(openToAll, key) || slices.Contains(filtered, key) {
			continue
		}
		req := key.Request()
		nameEverything(reflect.ValueOf(req).Elem(), "t", id)
		switch req := req.(type) {
		case *kmsg.ProduceRequest:
			req.Acks, req.TransactionID = -1, nil
		case *kmsg.FetchRequest:
			req.ForgottenTopics = nil
		case *kmsg.DeleteTopicsRequest:
			req.Topics[0].Topic = nil
		}
		refused := isDenial
		// Nobody is served.
		if strings.HasSuffix(key.Name(), "DelegationToken") || strings.HasPrefix(key.Name(), "StreamsGroup") {
			refused = func(v reflect.Value) bool {
				return hasError(v, kerr.DelegationTokenAuthDisabled, kerr.UnsupportedVersion)
			}
		}
		if resp, err := alice.try(api.MaxVersion, req); err != nil || !refused(reflect.ValueOf(resp).Elem()) {
			t.Errorf("%s: got %+v, %v", key.Name(), resp, err)
		}
	}
}

func TestReloadChangesWhatAnOpenConnectionMayDo(t *testing.T) {
	b := newLockedBox(t, guarded+aliceMay("write", "topic = 't'"))
	b.as("root", alicePassword).create(topicSpec("t", 1))
	alice := b.as("alice", alicePassword)
	b.expect("declared", alice.produce("t", 1), nil)
	b.reload(allMechanisms + aliceDeclared)
	b.expect("until the restart that turns ACLs off", alice.produce("t", 1), nil)
	b.expectLogged("security.acls")
	b.reload(guarded)
	b.expect("no longer declared", alice.produce("t", 1), kerr.TopicAuthorizationFailed)
	b.expectLogged(
		`msg="access denied" principal=User:alice host=127.0.0.1 api=Produce operation=write resource=topic name=t`)
	b.reload(guarded + "allow.everyone.if.no.acl.found = true\n")
	b.expect("with no ACL about it", alice.produce("t", 1), nil)
}

func TestAutoCreationNeedsTheRight(t *testing.T) {
	b := newLockedBox(t, guarded+aliceMay("write", "topic = '*'")+aliceMay("create", "topic = 'hers'"))
	request[*kmsg.MetadataResponse](b.as("alice", alicePassword), 12, &kmsg.MetadataRequest{
		AllowAutoTopicCreation: true, Topics: []kmsg.MetadataRequestTopic{
			{Topic: new("hers")}, {Topic: new("other")}, {Topic: new("__consumer_offsets")},
		},
	})
	b.expectEqual("topics", b.as("root", alicePassword).partitionCounts(), map[string]int{"hers": 1})
}

func fetchInSession(id, epoch int32, topics ...string) *kmsg.FetchRequest {
	req := &kmsg.FetchRequest{MaxBytes: 1 << 20, SessionID: id, SessionEpoch: epoch}
	for _, topic := range topics {
		req.Topics = append(req.Topics, kmsg.FetchRequestTopic{
			Topic: topic, Partitions: []kmsg.FetchRequestTopicPartition{kmsg.NewFetchRequestTopicPartition()},
		})
	}
	return req
}

func TestFetchSessionBelongsToItsPrincipal(t *testing.T) {
	b := newLockedBox(t, guarded)
	root, alice := b.as("root", alicePassword), b.as("alice", alicePassword)
	root.create(topicSpec("secret", 1))
	id := request[*kmsg.FetchResponse](root, 12, fetchInSession(0, 0, "secret")).SessionID
	b.expect("another's", request[*kmsg.FetchResponse](alice, 12, fetchInSession(id, 1)).ErrorCode,
		kerr.FetchSessionIDNotFound)
	request[*kmsg.FetchResponse](alice, 12, fetchInSession(id, -1))
	b.expect("one's own, on a new connection",
		request[*kmsg.FetchResponse](b.as("root", alicePassword), 12, fetchInSession(id, 1)).ErrorCode, nil)
}

func TestPatternFollowsTheACLs(t *testing.T) {
	b := newLockedBox(t, guarded)
	b.as("root", alicePassword).create(topicSpec("a", 1), topicSpec("b", 1))
	alice := b.as("alice", alicePassword)
	req := &kmsg.ConsumerGroupHeartbeatRequest{
		Group: "g", MemberID: "m", RebalanceTimeoutMillis: 60_000, SubscribedTopicRegex: new(".*"),
		Topics: []kmsg.ConsumerGroupHeartbeatRequestTopic{},
	}
	for topics, names := range []string{"'c'", "'a'", "['a', 'b']"} {
		b.reload(guarded + "group.consumer.assignment.interval.ms = 0\n" + aliceMay("read",
			"group = 'g'\ntopic = "+names))
		resp := request[*kmsg.ConsumerGroupHeartbeatResponse](alice, 1, req)
		b.expect(names, resp.ErrorCode, nil)
		b.expectEqual("assigned topics", len(resp.Assignment.Topics), topics)
		req.MemberEpoch = resp.MemberEpoch
	}
}

// limitProducers gives every user a quota.
func (o *operator) limitProducers(rate float64) {
	set := request[*kmsg.AlterClientQuotasResponse](o, 1,
		&kmsg.AlterClientQuotasRequest{Entries: []kmsg.AlterClientQuotasRequestEntry{{
			Entity: []kmsg.AlterClientQuotasRequestEntryEntity{{Type: "user"}},
			Ops:    []kmsg.AlterClientQuotasRequestEntryOp{{Key: "producer_byte_rate", Value: rate}},
		}}})
	o.expect("the quota", set.Entries[0].ErrorCode, nil)
}

func TestMutedConnectionHoldsUpNeitherOthersNorShutdown(t *testing.T) {
	o := newOperator(t, "")
	o.create(topicSpec("t", 1))
	o.limitProducers(1)
	o.restart()
	// Together these are more than the memory for large frames, and each is muted for hours.
	for range 40 {
		o.expect("a throttled request", o.another().produce("t", 60_000), nil)
	}
	throttled := request[*kmsg.ProduceResponse](o, 9, &kmsg.ProduceRequest{Acks: -1}).ThrottleMillis
	o.expectEqual("throttled after the restart", throttled > 0, true)
}
