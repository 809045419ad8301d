package upstream

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// permanentErrors are the errors that blame the records, so that sending them again would not help.
var permanentErrors = []error{kerr.MessageTooLarge, kerr.RecordListTooLarge, kerr.InvalidRecord, kerr.InvalidTimestamp}

var ErrNoKey = fmt.Errorf("%w (it has no key, and the topic is compacted)", kerr.InvalidRecord)

func IsPermanent(err error) bool {
	return slices.ContainsFunc(permanentErrors, func(kind error) bool { return errors.Is(err, kind) })
}

func RefusalReason(upstreamTopic string, err error) string {
	return fmt.Sprintf("upstream topic %q refuses it: %v", upstreamTopic, err)
}

// A Batch is records, and the place for the first error among them.
type Batch struct {
	Records []*kgo.Record
	Err     *error
}

func (u *Client) Send(ctx context.Context, patience time.Duration, shipments ...Batch) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var answers sync.WaitGroup
	for _, sh := range shipments {
		answered := func(_ *kgo.Record, err error) {
			if *sh.Err == nil {
				*sh.Err = err
			}
			answers.Done()
		}
		answers.Add(len(sh.Records))
		for _, r := range sh.Records {
			r.Context = ctx // or one that is sent again would keep that of its last try
			u.Produce(ctx, r, answered)
		}
	}
	if err := u.Flush(ctx); err != nil {
		return err
	}
	answers.Wait()
	return ctx.Err()
}

// A record and a header take about this much memory in the client, beside their bytes.
const RecordOverhead, HeaderOverhead = 256, 48
