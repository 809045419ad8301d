package kafka

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/auth/acl"
)

// route serves a range of versions of one API.
type route struct {
	key      kmsg.Key
	min, max int16
	// rule is the rights that the handler asks for, or noRight. Tests fail if it is empty, or differs from the manual.
	rule []acl.Right
	// handle is nil for Produce and Fetch, which do not go through kmsg.
	handle func(*Broker, context.Context, *Client, kmsg.Request) kmsg.Response
}

// routes is all that is served, in order of key. ApiVersions is derived from it.
var routes []route

// The table is filled late because it holds the handler that reads it.
func init() {
	routes = slices.Concat(coreRoutes, topicRoutes, configRoutes, clusterRoutes, groupRoutes, shareRoutes, transactionRoutes,
		userRoutes, accessRoutes, absentRoutes)
	slices.SortFunc(routes, func(a, b route) int { return int(a.key - b.key) })
}

// serve makes a route of a handler. It may block, until ctx ends at shutdown.
// The byte slices in its request are reused once it returns.
func serve[Request kmsg.Request, Response kmsg.Response](minVersion, maxVersion int16, handler func(*Broker, context.Context, *Client, Request) Response, rule ...acl.Right) route {
	var request Request
	return route{
		key: kmsg.Key(request.Key()), min: minVersion, max: maxVersion, rule: rule,
		handle: func(b *Broker, ctx context.Context, c *Client, request kmsg.Request) kmsg.Response {
			return handler(b, ctx, c, request.(Request))
		},
	}
}

func findRoute(key int16) *route {
	for i := range routes {
		if int16(routes[i].key) == key {
			return &routes[i]
		}
	}
	return nil
}
