// Package cluster serves the APIs that describe the cluster, its quorum, its log directory and its producers. It shows
// one broker as a cluster of one.
package cluster

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/broker"
	"skerry/internal/catalog"
	"skerry/internal/catalog/settings"
	"skerry/server/internal/kafka/api"
	"skerry/storage"
)

type handler struct {
	store    *storage.Store
	catalog  *catalog.Catalog
	settings func() *settings.Broker
	logDir   string
}

// Routes declares the APIs of this package.
func Routes(s *broker.State) []*api.Route {
	h := &handler{store: s.Store, catalog: s.Catalog, settings: s.Settings, logDir: api.LogDir(s.DataDir)}
	return api.Routes(
		api.Serve(0, 2, h.describeCluster, api.NoRight).Small(),
		api.Serve(0, 2, h.describeQuorum, api.DescribeCluster).
			Entries(func(req *kmsg.DescribeQuorumRequest) int {
				return api.Sum(req.Topics, func(t kmsg.DescribeQuorumRequestTopic) int { return len(t.Partitions) })
			}),
		api.Serve(0, 5, h.describeLogDirs, api.DescribeCluster).LargeAnswer(),
		api.Serve(0, 2, h.alterReplicaLogDirs, api.AlterCluster).
			Entries(func(req *kmsg.AlterReplicaLogDirsRequest) (n int) {
				for _, dir := range req.Dirs {
					n += api.Sum(dir.Topics, func(t kmsg.AlterReplicaLogDirsRequestDirTopic) int {
						return len(t.Partitions)
					})
				}
				return n
			}),
		api.Serve(0, 0, h.describeProducers, api.ReadTopic).LargeAnswer().
			Entries(func(req *kmsg.DescribeProducersRequest) int {
				return api.Sum(req.Topics, func(t kmsg.DescribeProducersRequestTopic) int { return len(t.Partitions) })
			}),
	)
}
