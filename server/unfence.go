package server

import (
	"context"
	"errors"
	"fmt"
	"net/url"

	"skerry/internal/catalog"
	"skerry/internal/health"
	"skerry/storage"
	"skerry/tiering"
)

// unfence is the action that takes the site's prefix back from another box.
func (b *Broker) unfence(ctx context.Context, query url.Values, _ health.Progress) (any, error) {
	if b.tier == nil {
		return nil, errors.New("the configuration has no [tiering] section, so this box cannot be fenced")
	}
	result, err := b.tier.Unfence(ctx, query.Get("force") == "true")
	dropped := b.byTopic(result.Dropped)
	if errors.Is(err, tiering.ErrWouldDrop) {
		return nil, fmt.Errorf("%w: %v\nthe other box wrote them, and they would be deleted from the bucket: "+
			"copy them with a read-only broker if they matter, and then add --force", err, dropped)
	}
	return health.Unfenced{WasFenced: result.WasFenced, Dropped: dropped, Missing: b.byTopic(result.Missing)}, err
}

func (b *Broker) byTopic(byLog map[storage.LogID]int64) health.TopicBytes {
	places, byTopic := map[storage.LogID]catalog.Place{}, health.TopicBytes{}
	for id := range byLog {
		places[id] = catalog.Place{}
	}
	b.catalog.Locate(places)
	for id, bytes := range byLog {
		byTopic[places[id].Topic] += bytes
	}
	return byTopic
}
