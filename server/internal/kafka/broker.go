// Package kafka answers Kafka's requests, with a file for each family of them.
package kafka

import (
	"log/slog"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/semaphore"

	"skerry/internal/auth/acl/authorizer"
	"skerry/internal/auth/audit"
	"skerry/internal/auth/quota"
	"skerry/internal/auth/sasl"
	"skerry/internal/auth/users"
	"skerry/internal/catalog"
	"skerry/internal/catalog/settings"
	"skerry/internal/coordinator/group"
	"skerry/internal/coordinator/share"
	"skerry/internal/coordinator/txn"
	"skerry/internal/health/makers"
	"skerry/internal/health/refusals"
	"skerry/storage"
)

// Broker is what the handlers work on.
type Broker struct {
	Store        *storage.Store
	Catalog      *catalog.Catalog
	Groups       *group.Coordinator
	Shares       *share.Coordinator
	Transactions *txn.Coordinator
	Authorizer   *authorizer.Authorizer // nil while ACLs are off
	Quotas       *quota.Quotas
	Users        *users.Registry
	Verifier     *sasl.Verifier
	Logins       *audit.Logins
	Refusals     *refusals.Tracker
	// Facts returns Kafka's settings for the rest of the configuration, given the host that a client is told.
	Facts   func(host string) settings.Values
	DataDir string
	Log     *slog.Logger

	fetchSessions fetchSessions
	answerTurns   answerTurns
	connections   atomic.Uint64
	traffic       trafficMeters
	makers        makers.Tally
}

// settings returns the configuration file's settings, which a reload replaces.
func (b *Broker) settings() *settings.Broker { return b.Catalog.Layers().Broker }

// Anonymous is the principal of a client that has not authenticated.
const Anonymous = "User:ANONYMOUS"

// Client is who sent a request.
type Client struct {
	ID   string
	Host string // its IP address
	// Principal is who the client has proved to be, such as "User:alice". It is fixed once the first request past SASL is served.
	Principal string
	// BrokerHost and BrokerPort are where it is told to find this broker.
	BrokerHost string
	BrokerPort int32

	// release frees the request's memory, for a handler that is about to wait for long.
	release    func()
	responded  func(kmsg.Response) // counts the errors in a part of an answer
	turn       *semaphore.Weighted // of answerTurns, if the request holds one
	connection uint64              // counts from 1
	// shutdown is set once it may have a share session, and closed when the broker stops.
	shutdown <-chan struct{}

	authorizer *authorizer.Authorizer // the broker's
	addr       netip.Addr
	api        kmsg.Key // of the request in hand
	grants     grants
	throttled  time.Duration // for how long the connection is muted after this request
}
