package api

import (
	"context"
	"math"

	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/semaphore"

	"skerry/internal/auth/acl"
	"skerry/internal/base/memory"
)

// A Route declares everything about one API apart from its logic. Requests are admitted and dispatched by their
// route, and ApiVersions and the manual's table of rights are derived from the routes.
type Route struct {
	Key                    kmsg.Key
	Name                   string // set by Routes
	MinVersion, MaxVersion int16
	// Rights are the only rights that the handler may ask for. An API that any client may use has NoRight.
	Rights []acl.Right
	Size   SizeClass
	// FirstWithStorageError is the first version whose clients know KAFKA_STORAGE_ERROR. See [Client.RefusePartition].
	FirstWithStorageError int16

	// handle is nil for Produce and Fetch, which are not decoded by kmsg.
	handle  func(context.Context, *Client, kmsg.Request) kmsg.Response
	entries func(kmsg.Request) int
	isLarge func(request kmsg.Request, bodyBytes int) bool
	// largeAnswers is held while a large answer is built.
	largeAnswers *semaphore.Weighted
}

// A SizeClass limits the size of an API's requests. No request may exceed socket.request.max.bytes either.
type SizeClass int

const (
	// ListSize is for a request that lists topics, partitions, groups or ACLs. It can name every topic, each with the
	// longest name. The limit follows the memory limit.
	ListSize SizeClass = iota
	// SmallSize is for a request with a few names, each of up to 32,767 bytes.
	SmallSize
	// StreamedSize is for a request that its handler reads as it arrives, so it needs no limit of its own.
	StreamedSize
)

const (
	listRequestBytes, minListRequestBytes = 6 << 20, 4 << 20
	smallRequestBytes                     = 256 << 10
)

// MaxBytes returns the limit on the size of the API's requests.
func (r *Route) MaxBytes(scale memory.Scale) int {
	switch r.Size {
	case SmallSize:
		return smallRequestBytes
	case StreamedSize:
		return math.MaxInt32
	}
	return max(minListRequestBytes, min(scale.Of(listRequestBytes>>10), maxFrameBytes>>10)<<10)
}

// Serves reports whether a version is in the route's range.
func (r *Route) Serves(version int16) bool { return version >= r.MinVersion && version <= r.MaxVersion }

// A Declaration is a *Route, or a Builder of one.
type Declaration interface{ declared() *Route }

func (r *Route) declared() *Route { return r }

// Routes completes the declarations of a family of APIs.
func Routes(declarations ...Declaration) []*Route {
	routes := make([]*Route, len(declarations))
	for i, d := range declarations {
		routes[i] = d.declared()
		routes[i].Name = routes[i].Key.Name()
	}
	return routes
}

// A Builder adds limits to a route. It keeps the request's type, so that the compiler checks each limit's function.
type Builder[Request kmsg.Request] struct{ *Route }

// Serve declares the API that a handler's request type belongs to. The handler may block until its context ends
// at shutdown. The byte slices in its request are reused once it returns.
func Serve[Request kmsg.Request, Response kmsg.Response](
	minVersion, maxVersion int16, handler func(context.Context, *Client, Request) Response, rights ...acl.Right,
) Builder[Request] {
	var request Request
	return Builder[Request]{&Route{
		Key: kmsg.Key(request.Key()), MinVersion: minVersion, MaxVersion: maxVersion, Rights: rights,
		handle: func(ctx context.Context, c *Client, request kmsg.Request) kmsg.Response {
			return handler(ctx, c, request.(Request))
		},
	}}
}

// Small gives the API's requests SmallSize.
func (b Builder[Request]) Small() Builder[Request] {
	b.Size = SmallSize
	return b
}

// Entries sets how to count the topics, partitions or resources in a request. A request with more than MaxEntries,
// once scaled, closes its connection.
func (b Builder[Request]) Entries(count func(Request) int) Builder[Request] {
	b.entries = func(request kmsg.Request) int { return count(request.(Request)) }
	return b
}

// LargeAnswer declares that a small request can have an answer as large as the broker's state. The size is not known
// beforehand, so the API builds only one such answer at a time.
func (b Builder[Request]) LargeAnswer() Builder[Request] {
	return b.LargeAnswerIf(func(Request, int) bool { return true })
}

// LargeAnswerIf is LargeAnswer for only some of the API's requests.
func (b Builder[Request]) LargeAnswerIf(isLarge func(request Request, bodyBytes int) bool) Builder[Request] {
	b.largeAnswers = semaphore.NewWeighted(1)
	b.isLarge = func(request kmsg.Request, bodyBytes int) bool { return isLarge(request.(Request), bodyBytes) }
	return b
}

// Sum adds up the partitions of a list of topics. A topic without partitions counts as one entry.
func Sum[T any](topics []T, partitions func(T) int) (n int) {
	for _, topic := range topics {
		n += max(1, partitions(topic))
	}
	return n
}
