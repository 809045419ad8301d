package quota

import (
	"hash/maphash"
	"maps"
	"math"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// maxMeters limits the clients that are measured separately at one time. Further clients share a meter for each quota.
const maxMeters = 10_000

// A Throttle measures the clients that have a quota in one direction.
type Throttle struct {
	rates  atomic.Pointer[map[Entity]float64]
	window func() Window
	counts throttledCounts
	seed   maphash.Seed

	mu     sync.Mutex
	meters map[uint64]*meter // by a hash, since a client id can be long
	swept  time.Time
}

func (t *Throttle) init(window func() Window) {
	t.window, t.seed, t.meters = window, maphash.MakeSeed(), map[uint64]*meter{}
}

// An Allowance is the quota that applies to a client. The zero value is none, and never throttles.
type Allowance struct {
	throttle      *Throttle
	rate          float64
	own, overflow uint64 // keys of meters
}

// For finds a client's quota. It takes no lock, and while there are no quotas it looks nothing up.
func (t *Throttle) For(principal, clientID string) Allowance {
	rates := *t.rates.Load()
	if len(rates) == 0 {
		return Allowance{}
	}
	user := strings.TrimPrefix(principal, "User:")
	for _, e := range candidates(user, clientID) {
		rate, found := rates[e]
		if !found {
			continue
		}
		// Clients share a rate if they agree in the parts that the quota's entity has.
		var sharers [2]string
		if e.User.Present {
			sharers[0] = user
		}
		if e.ClientID.Present {
			sharers[1] = clientID
		}
		return Allowance{t, rate, maphash.Comparable(t.seed, sharers), maphash.Comparable(t.seed, e)}
	}
	return Allowance{}
}

// Burst is the most bytes that an idle client can take at once without being throttled.
func (a Allowance) Burst() int {
	if a.throttle == nil {
		return math.MaxInt32
	}
	return int(min(a.rate*a.throttle.window().least().Seconds(), math.MaxInt32))
}

// Spend counts bytes that have been transferred, and returns for how long to throttle the client.
func (a Allowance) Spend(now time.Time, bytes int) time.Duration {
	delay, _ := a.measure(now, bytes, false)
	return delay
}

// Offer is like Spend, for bytes that have not been sent yet. If they are not granted, they are not counted, and the
// caller should hold them back. A client that is within its quota is granted even more than a Burst, or it could never
// fetch a large batch.
func (a Allowance) Offer(now time.Time, bytes int) (delay time.Duration, granted bool) {
	return a.measure(now, bytes, true)
}

func (a Allowance) measure(now time.Time, bytes int, optional bool) (delay time.Duration, granted bool) {
	t := a.throttle
	if t == nil {
		return 0, true
	}
	w := t.window()
	t.mu.Lock()
	defer t.mu.Unlock()
	m := t.meter(now, w, a)
	m.expire(now, w)
	optional = optional && (bytes <= a.Burst() || m.delay(now, w, a.rate) > 0)
	m.add(now, w, bytes)
	if delay = m.delay(now, w, a.rate); delay == 0 {
		return 0, true
	}
	if optional {
		m.add(now, w, -bytes)
	}
	t.counts.requests.Add(1)
	t.counts.millis.Add(delay.Milliseconds())
	return delay, !optional
}

func (t *Throttle) meter(now time.Time, w Window, a Allowance) *meter {
	if now.Sub(t.swept) >= w.span() {
		t.swept = now
		maps.DeleteFunc(t.meters, func(_ uint64, m *meter) bool {
			m.expire(now, w)
			return len(m.samples) == 0
		})
	}
	key := a.own
	if t.meters[key] == nil && len(t.meters) >= maxMeters {
		key = a.overflow
	}
	if t.meters[key] == nil {
		t.meters[key] = new(meter)
	}
	return t.meters[key]
}
