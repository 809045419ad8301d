package admin

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"skerry/internal/health"
)

const (
	// stepInterval is the time between two lines of an answer, so that a client can tell a long action from a hang.
	stepInterval = 250 * time.Millisecond
	writeTimeout = time.Minute
)

// An Action is a POST route: work that changes the broker, or costs too much for a GET.
type Action struct {
	// Changes means that only an administrator may ask for it.
	Changes bool
	// Run returns a value for JSON, or an error in words for the operator. Its context ends when the client leaves.
	Run func(ctx context.Context, query url.Values, progress health.Progress) (any, error)
}

// serveAction answers with a line of JSON for each step. A page of another origin is refused.
func serveAction(action Action) http.Handler {
	return http.NewCrossOriginProtection().Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var done, total atomic.Int64
		finished := make(chan health.Step, 1)
		go func() {
			finished <- lastStep(action.Run(r.Context(), r.URL.Query(), func(d, t int64) {
				total.Store(t)
				done.Store(d)
			}))
		}()

		setType(w, "application/x-ndjson")
		control := http.NewResponseController(w)
		send := func(step health.Step) {
			step.Done, step.Total = done.Load(), total.Load()
			// A write fails only if the client has left, which ends the request's context.
			_ = control.SetWriteDeadline(time.Now().Add(writeTimeout))
			_ = json.NewEncoder(w).Encode(step)
			_ = control.Flush()
		}
		for ticks := time.Tick(stepInterval); ; {
			select {
			case step := <-finished:
				send(step)
				return
			case <-ticks:
				send(health.Step{})
			}
		}
	}))
}

func lastStep(result any, err error) (step health.Step) {
	if err == nil {
		step.Result, err = json.Marshal(result)
	}
	if err != nil {
		step.Error = err.Error()
	}
	return step
}
