package catalog

import (
	"strings"

	"skerry/storage"
)

// replaceLostLogs gives an empty log to each partition whose own went with part of the
// journal or checkpoint. Without such damage, a missing log is an error that deletes nothing.
func (c *Catalog) replaceLostLogs(records []record) error {
	if c.store.Ledger().SalvagedBoot == 0 {
		return nil
	}
	for _, r := range records {
		for partition, id := range r.state.Logs {
			if c.store.Log(id) != nil {
				continue
			}
			c.logger.Error("nothing is left of a partition after damage, so it begins again at offset 0", "record",
				r.key, "partition", partition)
			if err := c.createLog(id, storage.LogConfig{}); err != nil {
				return err
			}
		}
	}
	return nil
}

// Place is a partition of a topic.
type Place struct {
	Topic     string
	Partition int32
}

// Places returns the partition that each log belongs to. It reads the store's catalog, which need not be open.
func Places(store *storage.Store) (map[storage.LogID]Place, error) {
	places := map[storage.LogID]Place{}
	log := store.Log(storage.CatalogLog)
	if log == nil {
		return places, nil
	}
	records, err := readLatest(log)
	for _, r := range records {
		for i, id := range r.state.Logs {
			places[id] = Place{strings.TrimPrefix(r.key, topicPrefix), int32(i)}
		}
	}
	return places, err
}

// Locate fills in the places of the logs that are partitions.
func (c *Catalog) Locate(places map[storage.LogID]Place) {
	if len(places) == 0 {
		return
	}
	for _, topic := range c.Topics() {
		for i, log := range topic.Partitions {
			if _, wanted := places[log.ID()]; wanted {
				places[log.ID()] = Place{topic.Name, int32(i)}
			}
		}
	}
}
