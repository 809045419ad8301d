package authorizer

import (
	"fmt"
	"sync/atomic"
	"time"

	"skerry/internal/auth/acl"
	"skerry/internal/base/loglimit"
)

// The log takes a burst of denials, and then one in each interval.
const (
	logBurst    = 20
	logInterval = time.Second
)

// A Denial is a request, or a part of one, that was refused.
type Denial struct {
	At        time.Time
	Principal string
	Host      string
	API       string
	Operation acl.Operation
	Resource  acl.Resource
	Name      string
}

type denials struct {
	limiter loglimit.Limiter
	counts  [acl.User + 1]atomic.Int64
	last    atomic.Pointer[Denial]
}

func newDenials() *denials {
	return &denials{limiter: loglimit.Limiter{Interval: logInterval, Burst: logBurst}}
}

// Denied counts a refusal, and logs it unless there have been too many.
func (a *Authorizer) Denied(who acl.Subject, api string, right acl.Right, name string) {
	d := a.denials
	d.counts[right.Resource].Add(1)
	now := time.Now()
	skipped, due := d.limiter.AllowAt(now)
	if !due {
		return
	}
	denial := &Denial{
		now, who.Principal, who.Addr.String(), api, right.Operation, right.Resource, fmt.Sprintf("%.249s", name),
	}
	d.last.Store(denial)
	args := []any{
		"principal", denial.Principal, "host", denial.Host, "api", api, "operation", right.Operation, "resource",
		right.Resource, "name", denial.Name,
	}
	if skipped > 0 {
		args = append(args, "not_logged", skipped)
	}
	a.log.Warn("access denied", args...)
}

// Status is what an operator is shown.
type Status struct {
	Stored     int
	Declared   int
	SuperUsers int
	LockedDown bool
	Denials    map[acl.Resource]int64 // since the start, by type of resource
	LastDenial *Denial                // of those that were logged
}

// Status returns the counts. It is cheap enough for every scrape.
func (a *Authorizer) Status() Status {
	s := a.current.Load()
	status := Status{
		Stored: len(s.stored), Declared: len(s.declared), SuperUsers: len(s.SuperUsers), LockedDown: s.lockedDown,
		Denials: map[acl.Resource]int64{}, LastDenial: a.denials.last.Load(),
	}
	for resource := acl.Topic; resource <= acl.TransactionalID; resource++ {
		status.Denials[resource] = a.denials.counts[resource].Load()
	}
	return status
}
