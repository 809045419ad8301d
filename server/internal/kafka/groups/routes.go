// Package groups serves classic and consumer groups, and their committed offsets. The handlers check rights and limits,
// and pass the request to the group coordinator, which has the state and its lock. FindCoordinator, ListGroups and
// DeleteGroups also cover the other coordinators.
package groups

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/broker"
	"skerry/internal/catalog"
	"skerry/internal/catalog/settings"
	"skerry/internal/coordinator/group"
	"skerry/internal/coordinator/share"
	"skerry/internal/coordinator/txn"
	"skerry/server/internal/kafka/api"
)

type handler struct {
	catalog      *catalog.Catalog
	groups       *group.Coordinator
	shares       *share.Coordinator
	transactions *txn.Coordinator
	settings     func() *settings.Broker
}

// Routes declares the APIs of this package.
func Routes(s *broker.State) []*api.Route {
	h := &handler{
		catalog: s.Catalog, groups: s.Groups, shares: s.Shares, transactions: s.Transactions,
		settings: s.Settings,
	}
	return api.Routes(
		api.Serve(0, 6, h.txnOffsetCommit, api.WriteTransaction, api.ReadGroup, api.ReadTopic).
			Entries(func(req *kmsg.TxnOffsetCommitRequest) int {
				return api.Sum(req.Topics, func(t kmsg.TxnOffsetCommitRequestTopic) int { return len(t.Partitions) })
			}),
		api.Serve(0, 6, h.findCoordinator, api.DescribeGroup, api.DescribeTransaction, api.ActAsBroker),
		api.Serve(0, 9, h.joinGroup, api.ReadGroup),
		api.Serve(0, 5, h.syncGroup, api.ReadGroup),
		api.Serve(0, 4, h.heartbeat, api.ReadGroup).Small(),
		api.Serve(0, 5, h.leaveGroup, api.ReadGroup),
		api.Serve(0, 10, h.offsetCommit, api.ReadGroup, api.ReadTopic),
		api.Serve(0, 10, h.offsetFetch, api.DescribeGroup, api.DescribeTopic).
			LargeAnswerIf(mayFetchManyOffsets),
		api.Serve(0, 0, h.offsetDelete, api.DeleteGroup, api.ReadTopic),
		api.Serve(0, 5, h.listGroups, api.DescribeCluster, api.DescribeGroup).Small().LargeAnswer(),
		api.Serve(0, 6, h.describeGroups, api.DescribeGroup).LargeAnswer(),
		api.Serve(0, 3, h.deleteGroups, api.DeleteGroup),
		api.Serve(0, 1, h.consumerGroupHeartbeat, api.ReadGroup, api.DescribeTopic),
		api.Serve(0, 1, h.consumerGroupDescribe, api.DescribeGroup, api.DescribeTopic).LargeAnswer(),
	)
}
