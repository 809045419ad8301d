//go:build conformance

package differential

import (
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// afterwards begins the steps in which the super user looks at what a user's requests did.
const afterwards = "afterwards"

// An estate is what the super user has set up for another to try everything on.
// Each of its owners begins the names of a topic, a group of each kind and an open transaction.
type estate struct {
	*client
	trier   string
	owners  []string
	topics  []topic
	missing []topic
	open    []*transactor
}

// tryEveryAPI sends each API as a user. A new API needs a line in one of the methods that this calls.
func (c *client) tryEveryAPI(user string, owners ...string) {
	e := &estate{client: c, trier: user, owners: owners}
	c.asSuperUser(e.build)
	c.as(user)
	e.tryConnection()
	e.tryLookups()
	e.tryRecords()
	for i := range owners {
		e.tryGroup(owners[i])
		e.tryShareGroup(owners[i])
		e.tryTransaction(owners[i], e.open[i])
	}
	e.tryListings()
	e.tryConfigs()
	e.tryCluster()
	e.trySecurity()
	e.tryAbsentFeatures(" as " + user)
	e.tryChangingTopics()
	e.try("topics that may be created",
		with(metadata(e.names("-auto")...), func(r *kmsg.MetadataRequest) { r.AllowAutoTopicCreation = true }))
}

func (e *estate) try(name string, requests ...kmsg.Request) {
	for _, request := range requests {
		e.askInOrder(name+" as "+e.trier, request)
	}
}

func (e *estate) names(suffix string) []string {
	return each(e.owners, func(owner string) string { return e.name(owner + suffix) })
}

// partitions returns the first of each topic that exists, and of each that does not.
func (e *estate) partitions(at int64) []partition {
	return each(slices.Concat(e.topics, e.missing), func(t topic) partition { return t.at(0, at) })
}

func (e *estate) existing(index int32, at int64) []partition {
	return each(e.topics, func(t topic) partition { return t.at(index, at) })
}

func (e *estate) build() {
	versions := e.versions
	e.versions = map[kmsg.Key]int16{kmsg.TxnOffsetCommit: 3}
	e.quietly(createTopics(each(e.names(""), func(name string) kmsg.CreateTopicsRequestTopic {
		return newTopic(name, 2)
	})...))
	if e.broker.lags {
		e.settle()
	}
	for _, owner := range e.owners {
		e.topics, e.missing = append(e.topics, e.lookUp(owner)), append(e.missing, e.lookUp(owner+"-missing"))
		e.fill(e.lookUp(owner).p(0), values("a", "b"))
	}
	for _, owner := range e.owners {
		e.quietly(commit(e.name(owner), e.existing(0, 1)...))
		m := e.consumer("m", e.topics...)
		m.group = e.name(owner + "-consumers")
		e.must(kerr.ErrorForCode(e.quietly(m.join()).(*kmsg.ConsumerGroupHeartbeatResponse).ErrorCode))
		reader := e.sharerOf(owner, e.topics[len(e.topics)-1]).joined()
		e.until("the share partition is loaded", func() bool {
			reader.session = 0
			return len(e.quietly(reader.peek()).(*kmsg.ShareFetchResponse).Topics) > 0
		})
		x := e.transactor(owner)
		e.quietly(x.addPartitions(e.existing(1, 0)...))
		e.quietly(x.addOffsets(e.name(owner)))
		e.open = append(e.open, x)
		e.use(kmsg.Produce, 12)
	}
	e.steps, e.versions = nil, maps.Clone(versions)
}

func (e *estate) tryConnection() {
	e.try("versions", &kmsg.ApiVersionsRequest{
		ClientSoftwareName: "differential", ClientSoftwareVersion: "1", NodeID: -1,
	})
	e.use(kmsg.SASLHandshake, 1)
	for _, request := range []kmsg.Request{
		&kmsg.SASLAuthenticateRequest{SASLAuthBytes: []byte{}}, &kmsg.SASLHandshakeRequest{Mechanism: "PLAIN"},
	} {
		e.try("a second login", request)
		e.as(e.trier)
	}
}

func withOperations(r *kmsg.MetadataRequest) {
	r.IncludeTopicAuthorizedOperations, r.IncludeClusterAuthorizedOperations = true, true
}

func (e *estate) tryLookups() {
	names := e.names("")
	if e.version(kmsg.Metadata) >= 4 { // or they would be created
		names = slices.Concat(names, e.names("-missing"), []string{"__consumer_offsets"}, e.names(" invalid"))
	}
	e.try("by name", with(metadata(names...), withOperations))
	e.try("all", with(new(kmsg.MetadataRequest), withOperations))
	if e.version(kmsg.Metadata) >= 12 {
		byID := each(slices.Concat(e.topics, e.missing), func(t topic) kmsg.MetadataRequestTopic {
			return kmsg.MetadataRequestTopic{TopicID: t.id}
		})
		e.try("by id", with(&kmsg.MetadataRequest{Topics: byID}, withOperations))
	}
	e.try("by name", &kmsg.DescribeTopicPartitionsRequest{
		ResponsePartitionLimit: 100,
		Topics: each(slices.Concat(e.topics, e.missing), func(t topic) kmsg.DescribeTopicPartitionsRequestTopic {
			return kmsg.DescribeTopicPartitionsRequestTopic{Topic: t.name}
		}),
	})
	e.try("all", &kmsg.DescribeTopicPartitionsRequest{
		ResponsePartitionLimit: 2000, Cursor: &kmsg.DescribeTopicPartitionsRequestCursor{Topic: e.prefix},
	})
	e.try("offsets", listOffsets(e.partitions(latest)...), endOfEpoch(e.partitions(0)...),
		describeProducers(e.partitions(0)...))
}

func (e *estate) tryRecords() {
	e.try("records", fetch(e.partitions(0)...), produce(values("c").bytes(), e.partitions(0)...),
		deleteRecords(e.partitions(1)...))
	e.try("an idempotent producer", kmsg.NewPtrInitProducerIDRequest())
}

func (e *estate) tryGroup(owner string) {
	m, group := e.member(owner+"-classic", "m"), e.name(owner)
	// so that a client with the right is refused too, and the group stays empty
	m.id, m.sessionMillis, m.elected = "absent", 1, new("first")
	e.try(owner+" group", &kmsg.FindCoordinatorRequest{CoordinatorKey: group, CoordinatorKeys: e.names("")})
	e.try(owner+" group", m.join(), m.sync(), m.heartbeat(), m.leave())
	e.try(owner+" group", commit(group, e.partitions(2)...), fetchOffsets(group, e.partitions(0)...))
	if e.version(kmsg.OffsetFetch) >= 2 {
		e.try(owner+" group, all", fetchOffsets(group))
	}
	e.try(owner+" group", deleteOffsets(group, e.partitions(0)...))
	for _, t := range e.topics {
		joiner := e.consumer("m", t)
		joiner.group = e.name(owner + "-joined-" + e.normalText(t.name))
		e.try(e.normalText(joiner.group), joiner.join())
	}
}

// sharerOf returns the member of an owner's share group, which subscribes to the last topic.
func (e *estate) sharerOf(owner string, t topic) *sharer {
	m := e.sharer("m", t)
	m.group = e.name(owner + "-sharers")
	return m
}

func (e *estate) tryShareGroup(owner string) {
	m := e.sharerOf(owner, e.topics[len(e.topics)-1])
	e.try(owner+" share group", m.peek(), m.close(acks(2, 2, accept)))
	e.try(owner+" share group", &kmsg.ShareGroupDescribeRequest{
		GroupIDs: []string{m.group, e.name(owner + "-missing")}, IncludeAuthorizedOperations: true,
	})
	for _, t := range e.topics {
		absent := e.sharerOf(owner, t)
		absent.id = "absent"
		e.try(owner+" share group on "+e.normalText(t.name),
			with(absent.heartbeat(0), func(r *kmsg.ShareGroupHeartbeatRequest) { r.MemberEpoch = 1 }))
	}
	idle := e.name(owner + "-idle")
	e.try(owner+" idle group", describeShareOffsets(idle, e.partitions(0)...),
		alterShareOffsets(idle, e.partitions(1)...), deleteShareOffsets(idle, slices.Concat(e.topics, e.missing)...))
	settings := resource{kmsg.ConfigResourceTypeGroupConfig, idle}
	e.try(owner+" group's settings", settings.describe("share.isolation.level"),
		settings.alter(opSet, "share.isolation.level=read_committed"))
}

func (e *estate) tryTransaction(owner string, x *transactor) {
	name, fresh := owner+" transaction", e.name(owner+"-fresh")
	if e.version(kmsg.FindCoordinator) >= 1 {
		e.try(name, &kmsg.FindCoordinatorRequest{
			CoordinatorType: 1, CoordinatorKey: x.name, CoordinatorKeys: e.names(""),
		})
	}
	e.try(name, &kmsg.InitProducerIDRequest{
		TransactionalID: &fresh, TransactionTimeoutMillis: 120_000, ProducerID: -1, ProducerEpoch: -1,
	})
	e.try(name, x.addPartitions(e.existing(1, 0)...), x.describe())
	for i, t := range e.topics {
		e.try(name+" for "+e.owners[i], x.produce(t.p(1)), x.addOffsets(e.name(e.owners[i])),
			x.commit(commit(e.name(e.owners[i]), t.at(1, 1))))
	}
	e.try(name, x.commit(commit(e.name(owner), e.partitions(1)[len(e.topics):]...)))
}

func (e *estate) tryListings() {
	groups := slices.Concat(e.names(""), e.names("-missing"))
	e.try("groups", new(kmsg.ListGroupsRequest),
		&kmsg.DescribeGroupsRequest{Groups: groups, IncludeAuthorizedOperations: true})
	e.try("groups", &kmsg.ConsumerGroupDescribeRequest{
		Groups: slices.Concat(e.names("-consumers"), e.names("-missing")), IncludeAuthorizedOperations: true,
	})
	e.try("groups", &kmsg.DeleteGroupsRequest{Groups: slices.Concat(e.names("-consumers"), e.names("-missing"))})
	e.try("transactions", kmsg.NewPtrListTransactionsRequest(),
		&kmsg.DescribeTransactionsRequest{TransactionalIDs: e.names("-missing")})
	for i, x := range e.open {
		e.try(e.owners[i]+" transaction", x.endRequest(false))
	}
}

func (e *estate) tryConfigs() {
	for _, t := range slices.Concat(e.topics, e.missing) {
		r := t.resource()
		e.try(e.normalText(t.name), r.describe("retention.bytes"), r.replace("segment.ms=9999999"),
			r.alter(opSet, "retention.bytes=9999999"))
	}
	node := resource{kmsg.ConfigResourceTypeBroker, "1"}
	e.try("the broker", node.describe("num.partitions"),
		with(node.replace("log.retention.bytes=9999999"), func(r *kmsg.AlterConfigsRequest) { r.ValidateOnly = true }),
		with(node.alter(opSet, "log.retention.bytes=9999999"),
			func(r *kmsg.IncrementalAlterConfigsRequest) { r.ValidateOnly = true }))
	e.try("topics", &kmsg.ListConfigResourcesRequest{ResourceTypes: []int8{int8(kmsg.ConfigResourceTypeTopic)}})
}

func (e *estate) tryCluster() {
	t, first := e.topics[0].name, []int32{0}
	e.try("the cluster",
		&kmsg.DescribeClusterRequest{IncludeClusterAuthorizedOperations: true, EndpointType: 1},
		&kmsg.DescribeQuorumRequest{
			Topics: []kmsg.DescribeQuorumRequestTopic{
				{Topic: t, Partitions: []kmsg.DescribeQuorumRequestTopicPartition{{}}},
			},
		},
		&kmsg.DescribeLogDirsRequest{Topics: []kmsg.DescribeLogDirsRequestTopic{{Topic: t, Partitions: first}}},
		&kmsg.AlterReplicaLogDirsRequest{
			Dirs: []kmsg.AlterReplicaLogDirsRequestDir{
				{Dir: "/none", Topics: []kmsg.AlterReplicaLogDirsRequestDirTopic{{Topic: t, Partitions: first}}},
			},
		},
		&kmsg.ElectLeadersRequest{
			TimeoutMillis: timeoutMillis, Topics: []kmsg.ElectLeadersRequestTopic{{Topic: t, Partitions: first}},
		},
		&kmsg.ListPartitionReassignmentsRequest{
			TimeoutMillis: timeoutMillis,
			Topics:        []kmsg.ListPartitionReassignmentsRequestTopic{{Topic: t, Partitions: first}},
		},
		&kmsg.AlterPartitionAssignmentsRequest{TimeoutMillis: timeoutMillis, AllowReplicationFactorChange: true,
			Topics: []kmsg.AlterPartitionAssignmentsRequestTopic{
				{Topic: t, Partitions: []kmsg.AlterPartitionAssignmentsRequestTopicPartition{{}}},
			}},
		&kmsg.WriteTxnMarkersRequest{Markers: []kmsg.WriteTxnMarkersRequestMarker{
			{
				ProducerID: e.open[0].id,
				Topics:     []kmsg.WriteTxnMarkersRequestMarkerTopic{{Topic: t, Partitions: []int32{9}}},
			},
		}},
	)
	if e.version(kmsg.FindCoordinator) >= 6 {
		e.try("share state",
			&kmsg.FindCoordinatorRequest{CoordinatorType: 2, CoordinatorKeys: []string{"g:AAAAAAAAAAAAAAAAAAAAAQ:0"}})
	}
	e.try("all of the cluster", &kmsg.ElectLeadersRequest{TimeoutMillis: timeoutMillis})
}

func (e *estate) trySecurity() {
	name := e.name("somebody")
	e.try("ACLs", describeACLs(about(name)), deleteACLs(about(name)),
		&kmsg.CreateACLsRequest{Creations: []binding{allow(name, mayRead, onTopic, name)}})
	e.try("quotas", describeQuotas(false, exactly("user", name)),
		alterQuotas(entity("user", name), "producer_byte_rate=1000"))
	e.try("users", describeUsers(name))
	e.try("users", alterUsers(nil, upsertUser(name, 1, 4096)))
}

func (e *estate) tryChangingTopics() {
	all := slices.Concat(e.names(""), e.names("-missing"))
	e.try("new topics", createTopics(each(slices.Concat(e.names(""), e.names("-new")),
		func(name string) kmsg.CreateTopicsRequestTopic { return newTopic(name, 1) })...))
	e.try("more partitions",
		createPartitions(each(all, func(name string) kmsg.CreatePartitionsRequestTopic { return growTo(name, 3) })...))
	e.asSuperUser(e.inspect)
	if e.version(kmsg.DeleteTopics) >= 6 {
		byID := each(slices.Concat(e.topics, e.missing), func(t topic) kmsg.DeleteTopicsRequestTopic {
			return kmsg.DeleteTopicsRequestTopic{TopicID: t.id}
		})
		e.try("by id", &kmsg.DeleteTopicsRequest{TimeoutMillis: timeoutMillis, Topics: byID})
	}
	e.try("by name", deleteTopics(slices.Concat(all, e.names("-new"))...))
	e.asSuperUser(e.inspect)
}

// inspect shows that a refused request also did nothing.
func (e *estate) inspect() {
	versions := e.versions
	defer func() { e.versions = versions }()
	e.versions = map[kmsg.Key]int16{}
	if e.broker.lags {
		e.settle()
	}
	name := e.name("somebody")
	for _, request := range []kmsg.Request{
		metadata(slices.Concat(e.names(""), e.names("-new"))...),
		listOffsets(e.existing(0, latest)...), listOffsets(e.existing(0, earliest)...),
		e.topics[len(e.topics)-1].resource().describe("segment.ms", "retention.bytes"),
		describeACLs(about(name)), describeQuotas(false, exactly("user", name)),
		describeUsers(name),
	} {
		e.askInOrder(afterwards+" for "+e.trier, request)
	}
}
