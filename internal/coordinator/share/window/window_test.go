package window

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
)

// modelled is one record, kept the slow and obvious way.
type modelled struct {
	deliveries     int16
	member         string
	until          time.Time
	dead, finished bool
}

type world struct {
	*testing.T
	random  *rand.Rand
	policy  Policy
	now     time.Time
	w       Window
	records []modelled
}

const batchRecords = 7

func (x *world) acquire(member string) {
	g := Grant{
		Now: x.now, Policy: x.policy, Member: member, Room: 1 + x.random.Int64N(12), Strict: x.random.IntN(2) == 0,
	}
	room := g.Room
	for offset, ok := x.w.Wanted(&g); ok; offset, ok = x.w.Wanted(&g) {
		x.w.Offer(&g, [][]Range{{{offset, offset - offset%batchRecords + batchRecords - 1, Deliver}}})
	}
	for _, a := range g.Acquired {
		for offset := a.First; offset <= a.Last; offset++ {
			room--
			if offset == int64(len(x.records)) {
				x.records = append(x.records, modelled{})
			}
			r := &x.records[offset]
			r.deliveries++
			if *r != (modelled{deliveries: a.Deliveries}) {
				x.Fatalf("offset %d was acquired for time %d, but is %+v", offset, a.Deliveries, *r)
			}
			r.member, r.until = member, x.now.Add(x.policy.LockDuration)
		}
	}
	if g.Strict && room < 0 || room <= -batchRecords {
		x.Fatalf("%d more were acquired than wanted", -room)
	}
}

func (x *world) fail(r *modelled) {
	r.member, r.until = "", time.Time{}
	if r.dead = r.deliveries == x.policy.DeliveryLimit; !r.dead {
		r.until = x.now.Add(time.Second << (r.deliveries - 1))
	}
}

func (x *world) acknowledge(member string) {
	first := x.w.Next
	if spans := x.w.Spans(); len(spans) > 0 {
		s := spans[x.random.IntN(len(spans))]
		first = s.First + x.random.Int64N(s.len())
	}
	ack, held := Ack{First: first, Last: first + x.random.Int64N(4)}, true
	for offset := ack.First; offset <= ack.Last; offset++ {
		ack.Types = append(ack.Types, int8(x.random.IntN(5)))
		held = held && offset < int64(len(x.records)) && x.records[offset].member == member
	}
	next := x.w.Clone()
	if err := next.Acknowledge(x.now, x.policy, member, []Ack{ack}); (err == nil) != held {
		x.Fatalf("%s acknowledged %+v, got %v, and holds it all: %v", member, ack, err, held)
	}
	if !held {
		return
	}
	x.w = next
	for i, kind := range ack.Types {
		r := &x.records[first+int64(i)]
		switch kind {
		case Release:
			x.fail(r)
		case Renew:
			r.until = x.now.Add(x.policy.LockDuration)
		default:
			*r = modelled{deliveries: r.deliveries, dead: kind == Reject, finished: kind != Reject}
		}
	}
}

func (x *world) each(change func(*modelled)) {
	for i := range x.records {
		change(&x.records[i])
	}
}

func (x *world) tick() {
	x.now = x.now.Add(time.Second)
	x.w.Tick(x.now, x.policy)
	x.each(func(r *modelled) {
		if ended := !r.until.After(x.now); ended && r.member != "" {
			x.fail(r)
		} else if ended {
			r.until = time.Time{}
		}
	})
}

func (x *world) restart() {
	x.w = Read(&kbin.Reader{Src: x.w.AppendTo(nil)})
	x.w.Resume(x.now, x.policy)
	x.each(func(r *modelled) {
		if r.member != "" {
			r.member, r.until, r.deliveries = "", time.Time{}, r.deliveries-1
		}
		if r.deliveries > 0 && !r.dead && !r.finished {
			x.fail(r)
		}
	})
}

func (x *world) compare() {
	spans := x.w.Spans()
	for offset, r := range x.records {
		got := modelled{deliveries: r.deliveries, finished: true}
		if i := x.w.search(int64(offset)); i < len(spans) && spans[i].First <= int64(offset) {
			got = modelled{
				deliveries: spans[i].Deliveries, member: spans[i].member, until: spans[i].until,
				dead: spans[i].Cause != alive,
			}
		}
		if got != r {
			x.Fatalf("offset %d is %+v; want %+v", offset, got, r)
		}
	}
	if c := x.w.Count(); c.Available+c.InFlight+c.BackingOff >= x.policy.MaxLocks+batchRecords {
		x.Fatalf("the window holds %+v", c)
	}
}

func TestWindowAgreesWithAModel(t *testing.T) {
	for seed := range uint64(10) {
		x := &world{T: t, random: rand.New(rand.NewPCG(seed, 0)), now: time.Unix(1, 0), policy: Policy{
			LockDuration: 9 * time.Second, DeliveryLimit: 3, MaxLocks: 30, Backoff: time.Second, MaxBackoff: time.Hour,
			Renewable: true, DeadLetters: true,
		}}
		for range 2000 {
			switch member, n := string(rune('a'+x.random.IntN(2))), x.random.IntN(100); {
			case n < 15:
				x.acquire(member)
			case n < 85:
				x.acknowledge(member)
			case n < 93:
				x.tick()
			case n < 98:
				x.w.FinishDead(0, x.w.Next)
				x.each(func(r *modelled) { r.dead, r.finished = false, r.finished || r.dead })
			default:
				x.restart()
			}
			x.compare()
		}
		if x.w.Next < 100 {
			t.Errorf("seed %d got only to offset %d", seed, x.w.Next)
		}
	}
}
