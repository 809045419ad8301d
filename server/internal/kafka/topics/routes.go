// Package topics serves the APIs that describe, create, grow, trim and delete topics, and those that place their
// replicas. The catalog makes each change durable; the handlers check requests in the same order as Kafka, so that a
// request with several faults gets the same error.
package topics

import (
	"context"
	"log/slog"

	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/broker"
	"skerry/internal/catalog"
	"skerry/internal/catalog/settings"
	"skerry/server/internal/kafka/api"
	"skerry/storage"
)

type handler struct {
	store         *storage.Store
	catalog       *catalog.Catalog
	log           *slog.Logger
	settings      func() *settings.Broker
	createMissing func(context.Context, *broker.Caller, ...string) []error
}

// Routes declares the APIs of this package.
func Routes(s *broker.State) []*api.Route {
	h := &handler{store: s.Store, catalog: s.Catalog, log: s.Log, settings: s.Settings, createMissing: s.AutoCreate}
	return api.Routes(
		api.Serve(0, 13, h.metadata, api.DescribeTopic, api.CreateTopic, api.CreateInCluster).LargeAnswer().
			Entries(func(req *kmsg.MetadataRequest) int { return len(req.Topics) }),
		api.Serve(0, 7, h.createTopics, api.CreateTopic, api.CreateInCluster, api.DescribeTopicConfigs).
			Entries(func(req *kmsg.CreateTopicsRequest) int { return len(req.Topics) }),
		api.Serve(0, 6, h.deleteTopics, api.DeleteTopic, api.DescribeTopic, api.DeleteInCluster).
			Entries(func(req *kmsg.DeleteTopicsRequest) int { return len(req.Topics) + len(req.TopicNames) }),
		api.Serve(0, 3, h.createPartitions, api.AlterTopic).
			Entries(func(req *kmsg.CreatePartitionsRequest) int { return len(req.Topics) }),
		api.Serve(0, 2, h.deleteRecords, api.DeleteTopic).
			Entries(func(req *kmsg.DeleteRecordsRequest) int {
				return api.Sum(req.Topics, func(t kmsg.DeleteRecordsRequestTopic) int { return len(t.Partitions) })
			}),
		api.Serve(0, 0, h.describeTopicPartitions, api.DescribeTopic).LargeAnswer().
			Entries(func(req *kmsg.DescribeTopicPartitionsRequest) int { return len(req.Topics) }),
		api.Serve(0, 2, h.electLeaders, api.AlterCluster).LargeAnswer().
			Entries(func(req *kmsg.ElectLeadersRequest) int {
				return api.Sum(req.Topics, func(t kmsg.ElectLeadersRequestTopic) int { return len(t.Partitions) })
			}),
		api.Serve(0, 1, h.alterPartitionReassignments, api.AlterCluster).
			Entries(func(req *kmsg.AlterPartitionAssignmentsRequest) int {
				return api.Sum(req.Topics, func(t kmsg.AlterPartitionAssignmentsRequestTopic) int {
					return len(t.Partitions)
				})
			}),
		api.Serve(0, 0, h.listPartitionReassignments, api.DescribeCluster).
			Entries(func(req *kmsg.ListPartitionReassignmentsRequest) int {
				return api.Sum(req.Topics, func(t kmsg.ListPartitionReassignmentsRequestTopic) int {
					return len(t.Partitions)
				})
			}),
	)
}
