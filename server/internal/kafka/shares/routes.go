// Package shares serves share groups: membership, fetching, acknowledgements and start offsets. The share coordinator
// has the state. A ShareFetch response is encoded by hand, so that its records are sent without a copy.
package shares

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/broker"
	"skerry/internal/catalog"
	"skerry/internal/catalog/settings"
	"skerry/internal/coordinator/share"
	"skerry/server/internal/kafka/api"
)

type handler struct {
	catalog  *catalog.Catalog
	shares   *share.Coordinator
	settings func() *settings.Broker
}

// Routes declares the APIs of this package.
func Routes(s *broker.State) []*api.Route {
	h := &handler{catalog: s.Catalog, shares: s.Shares, settings: s.Settings}
	return api.Routes(
		api.Serve(1, 1, h.shareGroupHeartbeat, api.ReadGroup, api.DescribeTopic).
			Entries(func(req *kmsg.ShareGroupHeartbeatRequest) int { return len(req.SubscribedTopicNames) }),
		api.Serve(1, 1, h.shareGroupDescribe, api.DescribeGroup, api.DescribeTopic).LargeAnswer(),
		api.Serve(1, 2, h.shareFetch, api.ReadGroup, api.ReadTopic).
			Entries(func(req *kmsg.ShareFetchRequest) int {
				return api.Sum(req.Topics, func(t kmsg.ShareFetchRequestTopic) int { return len(t.Partitions) }) +
					api.Sum(req.ForgottenTopicsData, func(t kmsg.ShareFetchRequestForgottenTopicsData) int {
						return len(t.Partitions)
					})
			}),
		api.Serve(1, 2, h.shareAcknowledge, api.ReadGroup, api.ReadTopic).
			Entries(func(req *kmsg.ShareAcknowledgeRequest) int {
				return api.Sum(req.Topics, func(t kmsg.ShareAcknowledgeRequestTopic) int { return len(t.Partitions) })
			}),
		api.Serve(0, 1, h.describeShareGroupOffsets, api.DescribeGroup, api.DescribeTopic).LargeAnswer().
			Entries(func(req *kmsg.DescribeShareGroupOffsetsRequest) int {
				return api.Sum(req.Groups, func(g kmsg.DescribeShareGroupOffsetsRequestGroup) int {
					return api.Sum(g.Topics, func(t kmsg.DescribeShareGroupOffsetsRequestGroupTopic) int {
						return len(t.Partitions)
					})
				})
			}),
		api.Serve(0, 0, h.alterShareGroupOffsets, api.ReadGroup, api.ReadTopic).
			Entries(func(req *kmsg.AlterShareGroupOffsetsRequest) int {
				return api.Sum(req.Topics, func(t kmsg.AlterShareGroupOffsetsRequestTopic) int {
					return len(t.Partitions)
				})
			}),
		api.Serve(0, 0, h.deleteShareGroupOffsets, api.DeleteGroup, api.ReadTopic).
			Entries(func(req *kmsg.DeleteShareGroupOffsetsRequest) int { return len(req.Topics) }),
	)
}
