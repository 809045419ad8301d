package broker

import (
	"net/netip"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/internal/auth/acl"
	"skerry/internal/auth/acl/authorizer"
	"skerry/internal/forward/setaside"
	"skerry/protocol"
)

// Anonymous is the principal of a client that has not authenticated.
const Anonymous = "User:ANONYMOUS"

// These limit the decisions that a Caller caches.
const (
	maxGrants         = 128
	maxGrantNameBytes = 249
)

var (
	readTopic        = acl.Right{Operation: acl.Read, Resource: acl.Topic}
	writeTopic       = acl.Right{Operation: acl.Write, Resource: acl.Topic}
	createTopic      = acl.Right{Operation: acl.Create, Resource: acl.Topic}
	writeTransaction = acl.Right{Operation: acl.Write, Resource: acl.TransactionalID}
	createInCluster  = acl.Right{Operation: acl.Create, Resource: acl.Cluster}
	alterCluster     = acl.Right{Operation: acl.Alter, Resource: acl.Cluster}
)

// denials have Kafka's words. None names the resource, because a request may have given only its id.
var denials = map[acl.Resource]error{
	acl.Topic:   protocol.Errorf(kerr.TopicAuthorizationFailed, "Topic authorization failed."),
	acl.Group:   protocol.Errorf(kerr.GroupAuthorizationFailed, "Group authorization failed."),
	acl.Cluster: protocol.Errorf(kerr.ClusterAuthorizationFailed, "Cluster authorization failed."),
	acl.TransactionalID: protocol.Errorf(kerr.TransactionalIDAuthorizationFailed,
		"Transactional Id authorization failed."),
}

// A Caller is one client of any front door. It is not safe for concurrent use.
type Caller struct {
	// ID is the name that the client gives itself. It proves nothing.
	ID string
	// Host is the client's IP address.
	Host string
	// Principal is who the client has proved to be, such as "User:alice".
	// It must not change once a right has been checked, because decisions are cached.
	Principal string
	// API names the request being served, for the log of denials.
	API string
	// Throttled is how long the client must wait because of its quota. The door enforces the wait, and resets this.
	Throttled time.Duration

	addr       netip.Addr
	authorizer *authorizer.Authorizer // nil while ACLs are off
	grants     grants
	prepaid    int  // the bytes that ChargeProduce has counted, and Append has not yet seen
	isBroker   bool // the broker itself, which has every right and no quota
}

// NewCaller returns an anonymous client at an address.
func (s *State) NewCaller(addr netip.Addr) Caller {
	return Caller{Host: addr.String(), Principal: Anonymous, addr: addr, authorizer: s.Authorizer}
}

// Subject returns the caller as ACLs see it.
func (c *Caller) Subject() acl.Subject { return acl.Subject{Principal: c.Principal, Addr: c.addr} }

// Unrestricted reports whether the caller has every right, because ACLs are off.
func (c *Caller) Unrestricted() bool { return c.authorizer == nil }

// May reports whether the caller has a right, and does not count a denial.
// Use it to filter a list, or to check a right that another right can replace.
func (c *Caller) May(right acl.Right, name string) bool {
	if c.authorizer == nil {
		return true
	}
	// The topic of refused records holds copies from every topic, and its records can be resent as any topic's.
	if name == setaside.Topic && (right == readTopic || right == writeTopic) {
		return c.authorizer.Policy().AllowsEvery(c.Subject(), right)
	}
	return c.authorizer.Policy().Allows(c.Subject(), right, name)
}

// MayAny reports whether the caller has a right to at least one resource.
func (c *Caller) MayAny(right acl.Right) bool {
	return c.authorizer == nil || c.authorizer.Policy().AllowsSome(c.Subject(), right)
}

// Need returns an error if the caller lacks a right, and counts and logs the denial.
func (c *Caller) Need(right acl.Right, name string) error {
	if c.May(right, name) {
		return nil
	}
	c.authorizer.Denied(c.Subject(), c.API, right, name)
	return denials[right.Resource]
}

// NeedToCreate is Need for creating a topic, which a right on the topic or on the cluster allows.
func (c *Caller) NeedToCreate(topic string) error {
	if c.May(createInCluster, acl.ClusterName) {
		return nil
	}
	return c.Need(createTopic, topic)
}

// grants caches what a caller has been allowed under one version of the ACLs.
type grants struct {
	policy  *acl.Policy
	allowed map[grant]struct{}
	last    grant // saves the map lookup for each further partition of a topic
}

type grant struct {
	right acl.Right
	name  string
}

// NeedCached is Need for the paths that ask the same on every request. It retains name.
func (c *Caller) NeedCached(right acl.Right, name string) error {
	if c.authorizer == nil {
		return nil
	}
	return c.needCached(grant{right, name})
}

func (c *Caller) needCached(wanted grant) error {
	g := &c.grants
	if policy := c.authorizer.Policy(); policy != g.policy {
		*g = grants{policy: policy, allowed: map[grant]struct{}{}}
	} else if wanted == g.last {
		return nil
	}
	if _, cached := g.allowed[wanted]; !cached {
		if err := c.Need(wanted.right, wanted.name); err != nil || len(wanted.name) > maxGrantNameBytes {
			return err
		}
		if len(g.allowed) < maxGrants {
			g.allowed[wanted] = struct{}{}
		}
	}
	g.last = wanted
	return nil
}
