package tiering

import (
	"slices"

	"skerry/storage"
	"skerry/tiering/internal/reader"
)

// reconstruct works out the state of each log whose state the manifest lacks, from the log's records.
func (c *Claim) reconstruct(store *storage.Store, logs []storage.LogImage) (err error) {
	torn := c.manifest.TornSegments()
	for i, image := range logs {
		lacksSegment := slices.ContainsFunc(torn, func(id storage.SegmentID) bool { return id.Log == image.ID })
		if len(image.State) > 0 && !lacksSegment {
			continue
		}
		c.Incomplete = append(c.Incomplete, image.ID)
		earlier := image.State
		image.Producers, logs[i].Producers = nil, nil // The new state includes the producers.
		if len(earlier) == 0 {
			earlier = c.manifest.EarlierState(image.ID)
		}
		if logs[i].State, err = store.Tier().ReconstructState(image, earlier, reader.IsDataLoss); err != nil {
			return err
		}
	}
	return nil
}
