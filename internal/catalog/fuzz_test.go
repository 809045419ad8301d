package catalog

import (
	"testing"

	"skerry/internal/catalog/settings"
	"skerry/internal/testkit/fuzztest"
	"skerry/storage"
)

type storedRecord struct{ record }

func (r storedRecord) Encode() (key, value []byte) {
	encoded := r.encode()
	return encoded.Key, encoded.Value
}

// FuzzCatalogRecord reaches the parsers of the settings' values too.
func FuzzCatalogRecord(f *testing.F) {
	values := settings.Values{
		"retention.ms": "1000", "cleanup.policy": "compact,delete", "min.cleanable.dirty.ratio": "0.5",
	}
	fuzztest.Records(f, func(key, value []byte) (storedRecord, error) {
		r, err := decode(string(key), value)
		return storedRecord{r}, err
	},
		storedRecord{record{"topic/t", &state{ID: topicID{1}, Logs: []storage.LogID{7, 8}, Settings: values}}},
		storedRecord{record{nodeKey, &state{Settings: settings.Values{"log.retention.ms": "1000"}}}},
		storedRecord{record{"user/u", &state{Value: []byte(`{"a":1}`)}}},
	)
}
