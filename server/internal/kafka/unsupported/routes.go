// Package unsupported answers the APIs of features that Skerry lacks, as a Kafka does that has them turned off. Tools
// infer a broker's release from its set of APIs, and they hide features that work here if any of these is missing.
package unsupported

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/broker"
	"skerry/internal/catalog/settings"
	"skerry/server/internal/kafka/api"
)

type handler struct {
	settings func() *settings.Broker
}

// Routes declares the APIs of this package.
func Routes(s *broker.State) []*api.Route {
	h := &handler{settings: s.Settings}
	return api.Routes(
		api.Serve(0, 3, h.createToken, api.NoRight),
		api.Serve(0, 2, h.renewToken, api.NoRight),
		api.Serve(0, 2, h.expireToken, api.NoRight),
		api.Serve(0, 3, h.describeTokens, api.NoRight),
		api.Serve(0, 0, h.unregisterBroker, api.AlterCluster),
		api.Serve(0, 0, h.unregisterController, api.AlterCluster),
		api.Serve(0, 1, h.addVoter, api.AlterCluster),
		api.Serve(0, 0, h.removeVoter, api.AlterCluster),
		api.Serve(0, 1, h.streamsHeartbeat, api.NoRight),
		api.Serve(0, 1, h.describeStreamsGroups, api.NoRight),
		api.Serve(0, 0, h.updateStreamsTopology, api.NoRight),
		api.Serve(0, 0, refuseShareState[*kmsg.InitializeShareGroupStateRequest], api.NoRight),
		api.Serve(0, 0, refuseShareState[*kmsg.ReadShareGroupStateRequest], api.NoRight),
		api.Serve(0, 1, refuseShareState[*kmsg.WriteShareGroupStateRequest], api.NoRight),
		api.Serve(0, 0, refuseShareState[*kmsg.DeleteShareGroupStateRequest], api.NoRight),
		api.Serve(0, 1, refuseShareState[*kmsg.ReadShareGroupStateSummaryRequest], api.NoRight),
	)
}
