package admin

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"sync"

	"skerry/internal/broker"
	"skerry/internal/health"
	"skerry/storage"
	"skerry/tiering"
)

// actions runs the POST routes on one State.
type actions struct {
	state     *broker.State
	verifying sync.Mutex // one verification runs at a time, because each can download the whole history
}

func newActions(state *broker.State) map[string]Action {
	a := &actions{state: state}
	return map[string]Action{
		"/api/accept-gaps":    {Changes: true, Run: a.acceptGaps},
		"/api/release-unsent": {Changes: true, Run: a.releaseUnsent},
		"/api/resend":         {Changes: true, Run: a.resend},
		"/api/unfence":        {Changes: true, Run: a.unfence},
		"/api/verify":         {Run: a.verify},
	}
}

func (a *actions) resend(ctx context.Context, _ url.Values, progress health.Progress) (any, error) {
	return a.state.Forwarder.Resend(ctx, progress)
}

func (a *actions) releaseUnsent(ctx context.Context, _ url.Values, _ health.Progress) (any, error) {
	return a.state.Forwarder.ReleaseUnsent(ctx)
}

// acceptGaps is the action that gives up the records that the bucket has lost.
func (a *actions) acceptGaps(ctx context.Context, query url.Values, progress health.Progress) (any, error) {
	if a.state.Tier == nil {
		return nil, errors.New("the configuration has no [tiering] section, so there is no bucket that could have gaps")
	}
	for _, name := range query["topic"] {
		if a.state.Catalog.Topic(name) == nil {
			return nil, fmt.Errorf("there is no topic %q", name)
		}
	}
	accepted, err := a.state.Tier.AcceptGaps(ctx, query["topic"], progress)
	for _, gap := range accepted {
		a.state.Log.Warn("gave up records that the bucket had lost",
			"topic", gap.Topic, "partition", gap.Partition, "first_offset", gap.FirstOffset, "last_offset",
			gap.LastOffset)
	}
	if err != nil && len(accepted) > 0 {
		err = fmt.Errorf("%w\nthe broker's log lists what was given up before that; run the command again for the rest",
			err)
	}
	return append([]health.Unproven{}, accepted...), err
}

// unfence is the action that takes the site's prefix back from another box.
func (a *actions) unfence(ctx context.Context, query url.Values, _ health.Progress) (any, error) {
	if a.state.Tier == nil {
		return nil, errors.New("the configuration has no [tiering] section, so this box cannot be fenced")
	}
	result, err := a.state.Tier.Unfence(ctx, query.Get("force") == "true")
	dropped := a.byTopic(result.Dropped)
	if errors.Is(err, tiering.ErrWouldDrop) {
		return nil, fmt.Errorf("%w: %v\nthe other box wrote them, and they would be deleted from the bucket: "+
			"copy them with a read-only broker if they matter, and then add --force", err, dropped)
	}
	return health.Unfenced{WasFenced: result.WasFenced, Dropped: dropped, Missing: a.byTopic(result.Missing)}, err
}

func (a *actions) byTopic(byLog map[storage.LogID]int64) health.TopicBytes {
	places, byTopic := a.state.Locate(slices.Collect(maps.Keys(byLog))...), health.TopicBytes{}
	for id, bytes := range byLog {
		byTopic[places[id].Topic] += bytes
	}
	return byTopic
}
