// Package configs serves the APIs that describe and alter the settings of topics, groups and the broker. It translates
// between Kafka's resources and the catalog's layers of settings.
package configs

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
	facts    func(host string) settings.Values
}

// Routes declares the APIs of this package.
// facts returns Kafka's settings for the rest of the configuration, given the host that a client is told.
func Routes(s *broker.State, facts func(host string) settings.Values) []*api.Route {
	h := &handler{
		store: s.Store, catalog: s.Catalog, settings: s.Settings, logDir: api.LogDir(s.DataDir),
		facts: facts,
	}
	return api.Routes(
		api.Serve(0, 4, h.describeConfigs, api.DescribeTopicConfigs, api.DescribeGroupConfigs,
			api.DescribeClusterConfigs).LargeAnswer().
			Entries(func(req *kmsg.DescribeConfigsRequest) int { return len(req.Resources) }),
		api.Serve(0, 2, h.alterConfigs, api.AlterTopicConfigs, api.AlterGroupConfigs, api.AlterClusterConfigs,
			api.WriteTopic).
			Entries(func(req *kmsg.AlterConfigsRequest) int { return len(req.Resources) }),
		api.Serve(0, 1, h.incrementalAlterConfigs, api.AlterTopicConfigs, api.AlterGroupConfigs,
			api.AlterClusterConfigs, api.WriteTopic).
			Entries(func(req *kmsg.IncrementalAlterConfigsRequest) int { return len(req.Resources) }),
		api.Serve(0, 1, h.listConfigResources, api.DescribeClusterConfigs).Small().LargeAnswer(),
	)
}
