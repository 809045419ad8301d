package tiering

import (
	"slices"

	"skerry/storage"
	"skerry/tiering/internal/reader"
)

// reconstruct gives a state to each log that the manifest has without one.
func (c *Claim) reconstruct(store *storage.Store, logs []storage.LogImage) (err error) {
	torn := c.manifest.TornSegments()
	for i, image := range logs {
		lacksSegment := slices.ContainsFunc(torn, func(id storage.SegmentID) bool { return id.Log == image.ID })
		if len(image.State) > 0 && !lacksSegment {
			continue
		}
		c.Incomplete = append(c.Incomplete, image.ID)
		earlier := image.State
		image.Producers, logs[i].Producers = nil, nil // The new state has them.
		if len(earlier) == 0 {
			earlier = c.manifest.EarlierState(image.ID)
		}
		if logs[i].State, err = store.ReconstructState(image, earlier, reader.LostForGood); err != nil {
			return err
		}
	}
	return nil
}
