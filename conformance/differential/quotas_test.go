//go:build conformance

package differential

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// byDefault stands for the null name of a default quota.
const byDefault = "<default>"

type (
	quotaEntity = []kmsg.AlterClientQuotasRequestEntryEntity
	component   = kmsg.DescribeClientQuotasRequestComponent
)

// entity takes pairs of a type and a name.
func entity(pairs ...string) (parts quotaEntity) {
	for ; len(pairs) > 0; pairs = pairs[2:] {
		part := kmsg.AlterClientQuotasRequestEntryEntity{Type: pairs[0]}
		if pairs[1] != byDefault {
			part.Name = &pairs[1]
		}
		parts = append(parts, part)
	}
	return parts
}

// alterQuotas takes "key=value" to set a quota, and a bare key to remove it.
func alterQuotas(of quotaEntity, changes ...string) *kmsg.AlterClientQuotasRequest {
	ops := each(changes, func(text string) kmsg.AlterClientQuotasRequestEntryOp {
		key, text, set := strings.Cut(text, "=")
		value, _ := strconv.ParseFloat(text, 64)
		return kmsg.AlterClientQuotasRequestEntryOp{Key: key, Value: value, Remove: !set}
	})
	return &kmsg.AlterClientQuotasRequest{Entries: []kmsg.AlterClientQuotasRequestEntry{{Entity: of, Ops: ops}}}
}

func exactly(entityType, name string) component {
	return component{EntityType: entityType, Match: &name}
}

func describeQuotas(strict bool, components ...component) *kmsg.DescribeClientQuotasRequest {
	return &kmsg.DescribeClientQuotasRequest{Strict: strict, Components: components}
}

func (c *client) setQuota(of quotaEntity, changes ...string) {
	c.asSuperUser(func() {
		c.must(kerr.ErrorForCode(
			c.quietly(alterQuotas(of, changes...)).(*kmsg.AlterClientQuotasResponse).Entries[0].ErrorCode))
		if c.broker.lags {
			c.settle()
		}
	})
}

func TestManagingQuotas(t *testing.T) {
	compare(t, apis(kmsg.AlterClientQuotas, kmsg.DescribeClientQuotas), func(c *client) {
		user, id := c.name("u"), c.name("c")
		alter := func(name string, request *kmsg.AlterClientQuotasRequest) {
			c.askInOrder(name, request)
			if c.broker.lags {
				c.settle()
			}
			c.askInOrder("after "+name, describeQuotas(false, exactly("user", user)))
		}
		alter("a user", alterQuotas(entity("user", user), "producer_byte_rate=1000", "consumer_byte_rate=2000"))
		alter("a user's client", alterQuotas(entity("user", user, "client-id", id), "producer_byte_rate=3000"))
		alter("a user's default", alterQuotas(entity("client-id", byDefault, "user", user), "consumer_byte_rate=4000"))
		alter("a client", alterQuotas(entity("client-id", id), "consumer_byte_rate=5000"))
		alter("only checked", with(alterQuotas(entity("user", user), "producer_byte_rate=1"),
			func(r *kmsg.AlterClientQuotasRequest) { r.ValidateOnly = true }))
		for _, change := range []string{
			"producer_byte_rate=0", "producer_byte_rate=-1", "producer_byte_rate=1.5", "producer_byte_rate=1e19",
			"producer_byte_rate=NaN", "colour=1", "colour",
		} {
			alter(change, alterQuotas(entity("user", user), "consumer_byte_rate=7", change))
		}
		alter("a key twice", alterQuotas(entity("user", user), "producer_byte_rate=1", "producer_byte_rate=2"))
		for _, bad := range []quotaEntity{
			nil, entity("user", ""), entity("planet", id), entity("user", user, "ip", "127.0.0.9"),
		} {
			alter("the entity "+c.text(bad), alterQuotas(bad, "producer_byte_rate=1"))
		}

		ofUser := exactly("user", user)
		for i, components := range [][]component{
			{ofUser}, {exactly("client-id", id)}, {ofUser, exactly("client-id", id)},
			{ofUser, exactly("client-id", "")},
			{ofUser, {EntityType: "client-id", MatchType: kmsg.QuotasMatchTypeDefault}},
			{ofUser, {EntityType: "client-id", MatchType: kmsg.QuotasMatchTypeAny}},
			{exactly("ip", "127.0.0.9")}, {ofUser, exactly("ip", "127.0.0.9")}, {ofUser, ofUser},
			{exactly("planet", id)}, {exactly("", id)},
			{{EntityType: "user"}}, {{EntityType: "user", MatchType: kmsg.QuotasMatchTypeAny, Match: &user}},
			{{EntityType: "user", MatchType: 3}},
		} {
			c.askInOrder(fmt.Sprint("filter ", i), describeQuotas(false, components...))
			c.askInOrder(fmt.Sprint("strict filter ", i), describeQuotas(true, components...))
		}
		alter("one rate removed", alterQuotas(entity("user", user), "producer_byte_rate"))
		alter("the last rate removed", alterQuotas(entity("user", user), "consumer_byte_rate"))
		c.ask("on purpose: a quota that only Kafka has",
			alterQuotas(entity("user", c.name("other")), "request_percentage=50"))
	})
}

// sendAs sends a request under a client id, on a new connection because a throttled one is muted.
func (c *client) sendAs(clientID string, request kmsg.Request) pending {
	key := kmsg.Key(request.Key())
	request.SetVersion(c.version(key))
	frame := kmsg.NewRequestFormatter(kmsg.FormatterClientID(clientID)).AppendRequest(nil, request, 0)
	return c.dial().sendFrame(frame, api{key, c.version(key)}, request.ResponseKind())
}

// A client is throttled for bytes/rate, less the window. That is 10 to 11 seconds, depending on when its
// earlier requests came. So the scenarios leave whole hundreds of seconds, and compare only those.
func hundreds(throttleMillis int32) int { return int(math.Ceil(float64(throttleMillis) / 100_000)) }

func (c *client) produceAs(clientID string, bytes int, p partition) (throttleMillis int32) {
	response, _ := c.sendAs(clientID, produce(values(strings.Repeat("x", bytes)).bytes(), p)).receive()
	produced := response.(*kmsg.ProduceResponse)
	c.must(kerr.ErrorForCode(produced.Topics[0].Partitions[0].ErrorCode))
	return produced.ThrottleMillis
}

func TestProducerIsThrottledAndMuted(t *testing.T) {
	compare(t, apis(kmsg.Produce), func(c *client) {
		t, id := c.topic("t", 1), c.name("c")
		c.setQuota(entity("client-id", id), "producer_byte_rate=100")
		c.observe("the first throttle time is exact", c.produceAs(id, 20_000, t.p(0)))
		c.observe("connections share the quota", hundreds(c.produceAs(id, 20_000, t.p(0))))
		c.observe("another client", c.produceAs(c.name("other"), 20_000, t.p(0)))

		brief := c.name("brief")
		c.setQuota(entity("client-id", brief), "producer_byte_rate=1000")
		began := time.Now()
		p := c.sendAs(brief, produce(values(strings.Repeat("x", 10_200)).bytes(), t.p(0)))
		throttle := p.note("briefly throttled").(*kmsg.ProduceResponse).ThrottleMillis
		p.conn.send(metadata(t.name)).note("the next request")
		c.observe("it had to wait", throttle > 0 && time.Since(began).Milliseconds() >= int64(throttle-1))
	})
}

func TestThrottledFetchIsEmpty(t *testing.T) {
	compare(t, apis(kmsg.Fetch), func(c *client) {
		t := c.topic("t", 1)
		large := values(strings.Repeat("x", 60_000))
		c.fill(t.p(0), large, large)
		for _, epoch := range []int32{-1, 0} { // without a session, and with one
			id := c.name(fmt.Sprint("c", epoch))
			c.setQuota(entity("client-id", id), "consumer_byte_rate=10000")
			var session int32
			read := func(name string, offset int64, epoch int32) {
				p := c.sendAs(id, with(fetch(t.at(0, offset)), func(r *kmsg.FetchRequest) {
					r.SessionID, r.SessionEpoch, r.MaxBytes = session, epoch, 1
				}))
				response, _ := p.receive()
				fetched := response.(*kmsg.FetchResponse)
				session, fetched.ThrottleMillis = fetched.SessionID, int32(hundreds(fetched.ThrottleMillis))
				c.steps = append(c.steps, step{name, p.api, c.describe(fetched)})
			}
			read("within the quota", 0, epoch)
			read("past the quota", 1, 2*epoch+1)
			read("past the quota, starting over", 1, epoch)
		}
	})
}

func TestBatchLargerThanTheQuotaWindow(t *testing.T) {
	compare(t, nil, func(c *client) {
		t, id := c.topic("t", 1), c.name("c")
		c.fill(t.p(0), values(strings.Repeat("x", 2000)))
		c.setQuota(entity("client-id", id), "consumer_byte_rate=100")
		response, _ := c.sendAs(id, fetch(t.p(0))).receive()
		c.observe("on purpose: an oversized batch is sent", len(response.(*kmsg.FetchResponse).Topics) > 0)
	})
}

func TestShareFetchCountsAgainstTheQuota(t *testing.T) {
	compare(t, nil, func(c *client) {
		t, id := c.topic("t", 1), c.name("c")
		c.fill(t.p(0), values(strings.Repeat("x", 2000)))
		m := c.queue(t)
		c.setQuota(entity("client-id", id), "consumer_byte_rate=100")
		response, _ := c.sendAs(id, m.fetch()).receive()
		fetched := response.(*kmsg.ShareFetchResponse)
		c.observe("the throttle time", hundreds(fetched.ThrottleMillis))
		c.observe("on purpose: acquired records are sent", len(fetched.Topics) > 0)
	})
}

// testQuotaPrecedence takes the quotas that apply to a client in their order. It runs alone, since defaults apply to
// all.
func testQuotaPrecedence(t *testing.T) {
	compare(t, nil, func(c *client) {
		const tight, ample = "producer_byte_rate=1", "producer_byte_rate=1000000000"
		t, id := c.topic("t", 1), c.name("c")
		c.grant(allow(tenant, mayWrite, onTopic, t.name))
		entities := []quotaEntity{
			entity("user", tenant, "client-id", id), entity("user", tenant, "client-id", byDefault),
			entity("user", tenant),
			entity("user", byDefault, "client-id", id), entity("user", byDefault, "client-id", byDefault),
			entity("user", byDefault),
			entity("client-id", id), entity("client-id", byDefault),
		}
		for _, e := range entities {
			c.setQuota(e, ample)
		}
		c.as(tenant)
		for _, e := range entities {
			c.setQuota(e, tight)
			c.observe("throttled under "+c.text(e), c.produceAs(id, 100, t.p(0)) > 0)
			c.setQuota(e, "producer_byte_rate")
			c.observe("throttled without "+c.text(e), c.produceAs(id, 100, t.p(0)) > 0)
		}
	})
}
