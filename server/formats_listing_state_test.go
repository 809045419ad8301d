package server_test

import (
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func (l *listing) cluster() {
	l.addf("cluster %s", *request[*kmsg.MetadataResponse](l.operator, 13, &kmsg.MetadataRequest{}).ClusterID)
	l.addf("settings of all brokers %v",
		l.ownSettings(kmsg.ConfigResourceTypeBroker, "", kmsg.ConfigSourceDynamicDefaultBrokerConfig))
	l.addf("settings of this broker %v",
		l.ownSettings(kmsg.ConfigResourceTypeBroker, "1", kmsg.ConfigSourceDynamicBrokerConfig))
}

func (l *listing) access() {
	var lines []string
	for _, user := range request[*kmsg.DescribeUserSCRAMCredentialsResponse](l.operator, 0,
		&kmsg.DescribeUserSCRAMCredentialsRequest{}).Results {
		for _, c := range user.CredentialInfos {
			lines = append(lines,
				fmt.Sprintf("user %s has mechanism %d with %d iterations", user.User, c.Mechanism, c.Iterations))
		}
	}
	acls := request[*kmsg.DescribeACLsResponse](l.operator, 3, &kmsg.DescribeACLsRequest{
		ResourceType: kmsg.ACLResourceTypeAny, ResourcePatternType: kmsg.ACLResourcePatternTypeAny,
		Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny,
	})
	for _, r := range acls.Resources {
		for _, a := range r.ACLs {
			lines = append(lines, fmt.Sprintf("acl %s %s from %s to %s %s %s %s", a.PermissionType, a.Principal, a.Host,
				a.Operation, r.ResourcePatternType, r.ResourceType, r.ResourceName))
		}
	}
	for _, quota := range request[*kmsg.DescribeClientQuotasResponse](l.operator, 1,
		new(kmsg.DescribeClientQuotasRequest)).Entries {
		var entity []string
		for _, part := range quota.Entity {
			entity = append(entity, part.Type+"="+textOr(part.Name, "(default)"))
		}
		for _, rate := range quota.Values {
			lines = append(lines,
				fmt.Sprintf("quota %v %s=%.0f", slices.Sorted(slices.Values(entity)), rate.Key, rate.Value))
		}
	}
	l.lines = append(l.lines, slices.Sorted(slices.Values(lines))...)
	l.addf("an unknown user is shown %s", l.atLogins().shownSalt("nobody"))
}

func (l *listing) groups() {
	all := request[*kmsg.ListGroupsResponse](l.operator, 5, new(kmsg.ListGroupsRequest)).Groups
	for _, g := range sortedBy(all, func(g kmsg.ListGroupsResponseGroup) string { return g.Group }) {
		l.addf("\n%s group %s, %s %v", g.GroupType, g.Group, g.GroupState,
			l.ownSettings(kmsg.ConfigResourceTypeGroupConfig, g.Group, kmsg.ConfigSourceGroupConfig))
		switch g.GroupType {
		case "share":
			l.shareGroup(g.Group)
			continue
		case "consumer":
			l.consumerGroup(g.Group)
		default:
			l.classicGroup(g.Group)
		}
		l.offsets(g.Group)
	}
}

func (l *listing) classicGroup(name string) {
	g := request[*kmsg.DescribeGroupsResponse](l.operator, 5,
		&kmsg.DescribeGroupsRequest{Groups: []string{name}}).Groups[0]
	l.ok(g.ErrorCode)
	for _, m := range g.Members {
		l.addf("  member %s, instance %s, at %s, of %s by %s, asked for %x and has %q",
			m.MemberID, textOr(m.InstanceID, "none"), m.ClientHost, g.ProtocolType, g.Protocol, m.ProtocolMetadata,
			m.MemberAssignment)
	}
}

func (l *listing) consumerGroup(name string) {
	g := request[*kmsg.ConsumerGroupDescribeResponse](l.operator, 1,
		&kmsg.ConsumerGroupDescribeRequest{Groups: []string{name}}).Groups[0]
	l.ok(g.ErrorCode)
	l.addf("  epoch %d, assigned at epoch %d by %s", g.Epoch, g.AssignmentEpoch, g.AssignorName)
	partitions := func(a kmsg.Assignment) (all []string) {
		for _, t := range a.TopicPartitions {
			all = append(all, fmt.Sprint(t.Topic, t.Partitions))
		}
		return slices.Sorted(slices.Values(all))
	}
	for _, m := range sortedBy(g.Members,
		func(m kmsg.ConsumerGroupDescribeResponseGroupMember) string { return m.MemberID }) {
		l.addf("  member %s of type %d, instance %s, rack %s, at %s, epoch %d, asked for %v and %q, has %v and is "+
			"to have %v",
			m.MemberID, m.MemberType, textOr(m.InstanceID, "none"), textOr(m.RackID, "none"), m.ClientHost,
			m.MemberEpoch,
			m.SubscribedTopics, textOr(m.SubscribedTopicRegex, ""), partitions(m.Assignment),
			partitions(m.TargetAssignment))
	}
}

func (l *listing) offsets(group string) {
	g := request[*kmsg.OffsetFetchResponse](l.operator, 7, &kmsg.OffsetFetchRequest{Group: group})
	l.ok(g.ErrorCode)
	var lines []string
	for _, t := range g.Topics {
		for _, p := range t.Partitions {
			lines = append(lines, fmt.Sprintf("  %s %d: offset %d, epoch %d, %q",
				t.Topic, p.Partition, p.Offset, p.LeaderEpoch, textOr(p.Metadata, "")))
		}
	}
	l.lines = append(l.lines, slices.Sorted(slices.Values(lines))...)
}

func (l *listing) shareGroup(name string) {
	g := request[*kmsg.DescribeShareGroupOffsetsResponse](l.operator, 1, &kmsg.DescribeShareGroupOffsetsRequest{
		Groups: []kmsg.DescribeShareGroupOffsetsRequestGroup{{GroupID: name}},
	}).Groups[0]
	l.ok(g.ErrorCode)
	for _, t := range sortedBy(g.Topics,
		func(t kmsg.DescribeShareGroupOffsetsResponseGroupTopic) string { return t.Topic }) {
		for _, p := range t.Partitions {
			l.addf("  %s %d: starts at %d, %d unfinished", t.Topic, p.Partition, p.StartOffset, p.Lag)
		}
	}
}

func (l *listing) transactions() {
	all := request[*kmsg.ListTransactionsResponse](l.operator, 0, new(kmsg.ListTransactionsRequest)).TransactionStates
	l.addf("")
	for _, listed := range sortedBy(all, func(s kmsg.ListTransactionsResponseTransactionState) string {
		return s.TransactionalID
	}) {
		s := (&transactor{o: l.operator, id: listed.TransactionalID}).describe()
		l.ok(s.ErrorCode)
		var partitions []string
		for _, t := range s.Topics {
			partitions = append(partitions, fmt.Sprint(t.Topic, t.Partitions))
		}
		l.addf("transactional id %s, %s, timeout %d ms, in %v",
			s.TransactionalID, s.State, s.TimeoutMillis, slices.Sorted(slices.Values(partitions)))
	}
}
