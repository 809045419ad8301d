// Package kafka serves Kafka's protocol on top of package broker.
//
// This package does what concerns a whole connection: it reads frames (frames.go), logs the client in (login.go),
// admits each request by its route, dispatches it, and enforces throttling (session.go). The handlers are in one
// package for each family of requests, and package api has what they share.
//
// To add an API, write its handler in its family's package, and declare it in that package's Routes. [NewServer] joins
// the families' routes in one table, from which ApiVersions is derived.
//
// A connection's requests are served one at a time, on the connection's goroutine. A Server belongs to one
// broker.State, and its table does not change.
package kafka

import (
	"slices"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/broker"
	"skerry/internal/catalog/settings"
	"skerry/server/internal/kafka/api"
	"skerry/server/internal/kafka/cluster"
	"skerry/server/internal/kafka/configs"
	"skerry/server/internal/kafka/fetch"
	"skerry/server/internal/kafka/groups"
	"skerry/server/internal/kafka/produce"
	"skerry/server/internal/kafka/security"
	"skerry/server/internal/kafka/shares"
	"skerry/server/internal/kafka/topics"
	"skerry/server/internal/kafka/transactions"
	"skerry/server/internal/kafka/unsupported"
)

// Server is what all Kafka connections share.
type Server struct {
	state         *broker.State
	routes        []*api.Route // in order of key
	byKey         [kmsg.MaxKey + 1]*api.Route
	meters        api.Meters
	fetchSessions fetch.Sessions
	connections   atomic.Uint64
}

// NewServer returns a server for a state.
// facts returns Kafka's settings for the rest of the configuration, given the host that a client is told.
func NewServer(state *broker.State, facts func(host string) settings.Values) *Server {
	s := &Server{state: state}
	s.routes = slices.Concat(
		api.Routes(api.Serve(0, 5, s.apiVersions, api.NoRight).Small()),
		produce.Routes(),
		fetch.Routes(state),
		topics.Routes(state),
		configs.Routes(state, facts),
		groups.Routes(state),
		transactions.Routes(state),
		shares.Routes(state),
		security.Routes(state),
		cluster.Routes(state),
		unsupported.Routes(state),
	)
	slices.SortFunc(s.routes, func(a, b *api.Route) int { return int(a.Key - b.Key) })
	for _, r := range s.routes {
		s.byKey[r.Key] = r
	}
	return s
}

// route returns nil for an API that is not served.
func (s *Server) route(key int16) *api.Route {
	if key < 0 || int(key) >= len(s.byKey) {
		return nil
	}
	return s.byKey[key]
}

// Traffic is what clients have asked for, and how much of it failed.
type Traffic struct {
	// Requests has every API that is served.
	Requests map[kmsg.Key]uint64
	// Errors counts the error codes in responses, including those of single partitions and other entries.
	Errors                         map[api.Failure]uint64
	ProducedRecords, ProducedBytes uint64
}

// Traffic returns the counts so far.
func (s *Server) Traffic() Traffic {
	t := Traffic{Requests: make(map[kmsg.Key]uint64, len(s.routes)), Errors: s.meters.Errors()}
	t.ProducedRecords, t.ProducedBytes = s.state.Produced()
	for _, r := range s.routes {
		t.Requests[r.Key] = s.meters.Requests(r.Key)
	}
	return t
}
