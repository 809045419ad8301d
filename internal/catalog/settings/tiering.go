package settings

import "errors"

const remoteStorage = "remote.storage.enable"

// checkTiering is not part of CheckEach, so that a broker still starts once its [tiering] section is removed.
func (b *Broker) checkTiering(own Values) error {
	if !b.Tiered && (Layers{Broker: b}).value(remoteStorage, own) == "true" {
		//nolint:staticcheck // Kafka's wording
		return errors.New("Tiered Storage functionality is disabled in the broker. " +
			"Topic cannot be configured with remote log storage.")
	}
	return nil
}

// localBound converts to storage's terms, in which 0 is no bound. Kafka's -2,
// the same as retention, needs none: retention applies to both tiers.
func localBound(setting int64) int64 {
	if setting < 0 {
		return 0
	}
	return max(setting, 1)
}
