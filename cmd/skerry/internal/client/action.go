package client

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"

	"skerry/internal/health"
)

// Act has the broker run one of the admin port's actions, and decodes its result.
// It waits for as long as the broker reports progress. The progress may be nil.
func (t Target) Act(ctx context.Context, path string, query url.Values, progress health.Progress, result any) error {
	return t.callAdmin(ctx, adminCall{
		method: http.MethodPost, path: path + "?" + query.Encode(),
		read: func(body io.Reader, alive func()) error {
			for lines := json.NewDecoder(body); ; alive() {
				var step health.Step
				if err := lines.Decode(&step); err != nil {
					return brokerError("the broker stopped answering before it had finished")
				}
				if progress != nil {
					progress(step.Done, step.Total)
				}
				switch {
				case step.Error != "":
					return brokerError(step.Error)
				case step.Result != nil:
					return json.Unmarshal(step.Result, result)
				}
			}
		},
		missing: errors.New("the broker is older than this command, or is another program; check `skerry status`"),
	})
}
