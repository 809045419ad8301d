//go:build conformance

package differential

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

var aclAPIs = apis(kmsg.CreateACLs, kmsg.DescribeACLs, kmsg.DeleteACLs)

type filter = kmsg.DeleteACLsRequestFilter

// about selects all the ACLs of a user.
func about(user string) filter {
	return filter{
		ResourceType: kmsg.ACLResourceTypeAny, ResourcePatternType: kmsg.ACLResourcePatternTypeAny,
		Principal: new("User:" + user),
		Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny,
	}
}

func describeACLs(f filter) *kmsg.DescribeACLsRequest {
	return &kmsg.DescribeACLsRequest{
		ResourceType: f.ResourceType, ResourceName: f.ResourceName, ResourcePatternType: f.ResourcePatternType,
		Principal: f.Principal, Host: f.Host, Operation: f.Operation, PermissionType: f.PermissionType,
	}
}

func deleteACLs(filters ...filter) *kmsg.DeleteACLsRequest {
	return &kmsg.DeleteACLsRequest{Filters: filters}
}

// askInOrder is ask that also sorts the lists of ACLs and quotas, whose elements have no key.
func (c *client) askInOrder(name string, request kmsg.Request) {
	p := c.connection().send(request)
	response, closed := p.receive()
	switch r := response.(type) {
	case *kmsg.DescribeACLsResponse:
		for _, resource := range r.Resources {
			sortAsSeen(c, resource.ACLs)
		}
		sortAsSeen(c, r.Resources)
	case *kmsg.DeleteACLsResponse:
		for _, result := range r.Results {
			sortAsSeen(c, result.MatchingACLs)
		}
	case *kmsg.DescribeClientQuotasResponse:
		slices.SortFunc(r.Entries, func(a, b kmsg.DescribeClientQuotasResponseEntry) int {
			return cmp.Compare(c.text(a.Entity), c.text(b.Entity))
		})
	case *kmsg.AlterClientQuotasResponse:
		slices.SortFunc(r.Entries, func(a, b kmsg.AlterClientQuotasResponseEntry) int {
			return cmp.Compare(c.text(a.Entity), c.text(b.Entity))
		})
	}
	seen := &node{value: "closed"}
	if !closed {
		seen = c.describe(response)
	}
	c.steps = append(c.steps, step{name, p.api, seen})
}

func sortAsSeen[T any](c *client, list []T) {
	slices.SortFunc(list, func(a, b T) int { return cmp.Compare(c.text(a), c.text(b)) })
}

// text is a value as it is compared.
func (c *client) text(value any) string { return c.describe(value).String() }

func (n *node) String() string { return fmt.Sprint(n.value, n.children) }

func TestACLsWithoutAnAuthorizer(t *testing.T) {
	compare(t, aclAPIs, func(c *client) {
		c.ask("create", &kmsg.CreateACLsRequest{
			Creations: []binding{allow("a", mayRead, onTopic, "t"), allow("b", mayRead, onTopic, "t")},
		})
		c.ask("describe", describeACLs(about("a")))
		c.ask("delete", deleteACLs(about("a"), about("b")))
	})
}

func testManagingACLs(t *testing.T) {
	compare(t, aclAPIs, func(c *client) {
		user, name := c.name("u"), c.name("logs")
		change := func(what string, request kmsg.Request) {
			c.askInOrder(what, request)
			if c.broker.lags {
				c.settle()
			}
			c.askInOrder("after "+what, describeACLs(about(user)))
		}
		read := allow(user, mayRead, onTopic, name)
		change("create", &kmsg.CreateACLsRequest{Creations: []binding{
			read, read, denied(read), from("10.0.0.1", read), from("10.0.0.0/8", read), from("2001:db8::/32", read),
			from("a.name", read),
			prefixed(read), prefixed(allow(user, mayWrite, onTopic, c.name("lo"))), allow(user, mayAll, onTopic, "*"),
			allow(user, mayRead, onGroup, name), allow(user, mayAlter, onCluster, ""),
			allow(user, 15, onTransaction, name),
			allow(user, mayDescribe, kmsg.ACLResourceTypeDelegationToken, name),
		}})
		for i, spoil := range []func(*binding){
			func(b *binding) { b.ResourceName = "" },
			func(b *binding) { b.ResourceType = onCluster },
			func(b *binding) { b.Principal = user },
			func(b *binding) { b.Host = "" },
			func(b *binding) { b.Host = "10.0.0.0/33" },
		} {
			bad := with(new(read), spoil)
			change(fmt.Sprint("invalid ACL ", i),
				&kmsg.CreateACLsRequest{Creations: []binding{*bad, allow(user, mayDelete, onTopic, name)}})
		}
		narrowings := []func(*filter){
			func(f *filter) { f.ResourceType = onGroup },
			func(f *filter) { f.Host = new("10.0.0.1") },
			func(f *filter) { f.PermissionType = kmsg.ACLPermissionTypeDeny },
			func(f *filter) { f.Operation = mayDescribe },
			func(f *filter) { f.ResourceName, f.ResourcePatternType = &name, kmsg.ACLResourcePatternTypePrefixed },
			func(f *filter) { f.ResourceName, f.ResourcePatternType = &name, kmsg.ACLResourcePatternTypeLiteral },
			func(f *filter) { f.ResourceName = &name },
			func(f *filter) { f.ResourceName, f.ResourcePatternType = &name, kmsg.ACLResourcePatternTypeMatch },
			func(f *filter) { f.ResourcePatternType = kmsg.ACLResourcePatternTypeMatch },
		}
		filters := each(narrowings, func(narrow func(*filter)) filter { return *with(new(about(user)), narrow) })
		for i, f := range filters {
			c.askInOrder(fmt.Sprint("filter ", i), describeACLs(f))
		}
		change("overlapping deletions", deleteACLs(filters[0], filters[1], filters[1]))
		for i, f := range filters {
			change(fmt.Sprint("deletion ", i), deleteACLs(f))
		}
	})
}

// testDecisions gives random ACLs, and compares all that they let a user do to each name.
func testDecisions(t *testing.T) {
	compare(t, nil, func(c *client) {
		rng := rand.New(rand.NewPCG(1, 1))
		pick := func(choices ...string) string { return choices[rng.IntN(len(choices))] }
		var bindings []binding
		var names []string
		for family := range 100 {
			stem := c.name(fmt.Sprint(family, "."))
			names = append(names, stem, stem+"a", stem+"ab", stem+"abc", stem+"b")
			for range 8 {
				b := allow(pick(tenant, tenant, "*", "another"), mayAll+kmsg.ACLOperation(rng.IntN(10)), onTopic,
					stem+pick("", "a", "ab", "b", "*"))
				b.Host = pick("*", "*", "127.0.0.1", "127.0.0.2", "127.0.0.0/8", "10.0.0.0/8", "::/0")
				if rng.IntN(2) == 0 {
					b = prefixed(b)
				}
				if rng.IntN(4) == 0 {
					b = denied(b)
				}
				bindings = append(bindings, b)
			}
		}
		c.grant(bindings...)
		c.as(tenant)
		c.ask("operations", with(metadata(names...), withOperations))
	})
}

func testRevokingOnAnOpenConnection(t *testing.T) {
	compare(t, apis(kmsg.Produce, kmsg.Fetch), func(c *client) {
		t, s := c.topic("t", 1), session{c: c}
		c.as(tenant)
		use := func(when string) {
			c.ask(when, produce(values(when).bytes(), t.p(0)))
			s.read(when, fetch(t.p(0)))
		}
		use("before")
		c.grant(allow(tenant, mayAll, onTopic, t.name))
		use("granted")
		c.grant(denied(allow(tenant, mayRead, onTopic, t.name)))
		use("reading revoked")
		c.grant(denied(allow(tenant, mayWrite, onTopic, t.name)))
		use("writing revoked")
		c.ask("without a reply",
			with(produce(values("a").bytes(), t.p(0)), func(r *kmsg.ProduceRequest) { r.Acks = 0 }))
	})
}

func testPatternsMatchWhatMayBeDescribed(t *testing.T) {
	compare(t, nil, func(c *client) {
		seen := c.topic("seen", 1)
		c.topic("secret", 1)
		m := c.consumer("m")
		c.grant(allow(tenant, mayRead, onGroup, m.group), allow(tenant, mayDescribe, onTopic, seen.name))
		c.as(tenant)
		request := with(m.join(), func(r *kmsg.ConsumerGroupHeartbeatRequest) {
			r.SubscribedTopicRegex = new(c.prefix + ".*")
		})
		var response *kmsg.ConsumerGroupHeartbeatResponse
		c.until("the pattern is matched", func() bool {
			response = c.quietly(request).(*kmsg.ConsumerGroupHeartbeatResponse)
			m.epoch = response.MemberEpoch
			request = m.heartbeat()
			return response.Assignment != nil && len(response.Assignment.Topics) > 0
		})
		c.observe("the assignment", c.text(response.Assignment))
	})
}

func testAccessDifferences(t *testing.T) {
	compare(t, nil, func(c *client) {
		t, s := c.topic("t", 1), session{c: c}
		c.grant(allow(tenant, mayAll, onTopic, t.name))
		s.read("open", fetch(t.p(0)))
		c.as(tenant)
		c.ask("on purpose: another's session",
			with(fetch(), func(r *kmsg.FetchRequest) { r.SessionID, r.SessionEpoch = s.id, s.epoch }))
		c.ask("on purpose: a replica's fetch",
			with(fetch(t.p(0)), func(r *kmsg.FetchRequest) { r.ReplicaState.ID = 2 }))
		c.ask("on purpose: an id without a transaction",
			with(produce(values("a").bytes(), t.p(0)), func(r *kmsg.ProduceRequest) { r.TransactionID = &t.name }))
	})
}
