package api

import (
	"context"
	"regexp"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

var softwareName = regexp.MustCompile(`^[a-zA-Z0-9](?:[a-zA-Z0-9\-.]*[a-zA-Z0-9])?$`)

func (b *Broker) apiVersions(_ context.Context, _ *Client, req *kmsg.ApiVersionsRequest) *kmsg.ApiVersionsResponse {
	resp := kmsg.NewPtrApiVersionsResponse()
	namesBroker := req.Version >= 5 && req.ClusterID != nil
	switch {
	case req.Version >= 3 && (!softwareName.MatchString(req.ClientSoftwareName) || !softwareName.MatchString(req.ClientSoftwareVersion)),
		req.Version >= 5 && namesBroker != (req.NodeID != -1):
		resp.ErrorCode = kerr.InvalidRequest.Code
	case namesBroker && (*req.ClusterID != b.Store.ClusterID() || req.NodeID != b.Settings.NodeID):
		resp.ErrorCode = kerr.RebootstrapRequired.Code
	default:
		for i := range routes {
			resp.ApiKeys = append(resp.ApiKeys, routes[i].advertised())
		}
	}
	return resp
}

// unsupportedAPIVersions answers a version that is too new, in the layout that every client reads.
func unsupportedAPIVersions(r *route) *kmsg.ApiVersionsResponse {
	resp := kmsg.NewPtrApiVersionsResponse()
	resp.ErrorCode, resp.ApiKeys = kerr.UnsupportedVersion.Code, []kmsg.ApiVersionsResponseApiKey{r.advertised()}
	return resp
}

func (r *route) advertised() kmsg.ApiVersionsResponseApiKey {
	key := kmsg.ApiVersionsResponseApiKey{ApiKey: int16(r.key), MinVersion: r.min, MaxVersion: r.max}
	if r.key == kmsg.Produce {
		key.MinVersion = 0 // as Kafka does, or librdkafka before 2.11.1 would not compress
	}
	return key
}
