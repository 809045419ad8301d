package kafka

import (
	"context"
	"regexp"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/server/internal/kafka/api"
)

var softwareName = regexp.MustCompile(`^[a-zA-Z0-9](?:[a-zA-Z0-9\-.]*[a-zA-Z0-9])?$`)

func (s *Server) apiVersions(_ context.Context, _ *api.Client, req *kmsg.ApiVersionsRequest) *kmsg.ApiVersionsResponse {
	resp := kmsg.NewPtrApiVersionsResponse()
	namesBroker := req.Version >= 5 && req.ClusterID != nil
	switch {
	case req.Version >= 3 &&
		(!softwareName.MatchString(req.ClientSoftwareName) || !softwareName.MatchString(req.ClientSoftwareVersion)),
		req.Version >= 5 && namesBroker != (req.NodeID != -1):
		resp.ErrorCode = kerr.InvalidRequest.Code
	case namesBroker && (*req.ClusterID != s.state.Store.ClusterID() || req.NodeID != s.state.Settings().NodeID):
		resp.ErrorCode = kerr.RebootstrapRequired.Code
	default:
		for _, r := range s.routes {
			resp.ApiKeys = append(resp.ApiKeys, advertised(r))
		}
		addFeatures(resp, req.Version)
	}
	return resp
}

// features are fixed at these levels. Clients use KIP-848 and KIP-890 because of them, and tools infer the release.
var features = []struct {
	name          string
	lowest, level int16
}{
	{"group.version", 0, 1},
	{"metadata.version", 7, 33}, // From 3.3-IV3 to 4.4-IV2, as in Kafka 4.4.
	{"share.version", 0, 2},
	{"transaction.version", 0, 2},
}

func addFeatures(resp *kmsg.ApiVersionsResponse, version int16) {
	resp.FinalizedFeaturesEpoch = 0
	for _, f := range features {
		if version >= 4 || f.lowest > 0 { // older clients fail on a range that starts at 0
			supported := kmsg.ApiVersionsResponseSupportedFeature{
				Name: f.name, MinVersion: f.lowest, MaxVersion: f.level,
			}
			resp.SupportedFeatures = append(resp.SupportedFeatures, supported)
		}
		resp.FinalizedFeatures = append(resp.FinalizedFeatures,
			kmsg.ApiVersionsResponseFinalizedFeature{Name: f.name, MinVersionLevel: f.level, MaxVersionLevel: f.level})
	}
}

// unsupportedAPIVersions answers a version that is too new, in the layout that every client reads.
func unsupportedAPIVersions(r *api.Route) *kmsg.ApiVersionsResponse {
	resp := kmsg.NewPtrApiVersionsResponse()
	resp.ErrorCode, resp.ApiKeys = kerr.UnsupportedVersion.Code, []kmsg.ApiVersionsResponseApiKey{advertised(r)}
	return resp
}

func advertised(r *api.Route) kmsg.ApiVersionsResponseApiKey {
	key := kmsg.ApiVersionsResponseApiKey{ApiKey: int16(r.Key), MinVersion: r.MinVersion, MaxVersion: r.MaxVersion}
	if r.Key == kmsg.Produce {
		key.MinVersion = 0 // as Kafka does, or librdkafka before 2.11.1 would not compress
	}
	return key
}
