package api

import (
	"maps"
	"reflect"
	"sync"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/protocol"
)

// Traffic is what clients have asked for, and how much of it failed.
type Traffic struct {
	// Requests has every API that is served.
	Requests map[kmsg.Key]uint64
	// Errors counts error codes in responses, each partition's or other entry's too.
	Errors                         map[Failure]uint64
	ProducedRecords, ProducedBytes uint64
}

// Failure is an error code in the response of an API.
type Failure struct {
	API  kmsg.Key
	Code int16
}

type trafficMeters struct {
	requests                       [kmsg.MaxKey + 1]atomic.Uint64
	producedRecords, producedBytes atomic.Uint64

	mu     sync.Mutex
	errors map[Failure]uint64
}

// Traffic returns the counts so far.
func (b *Broker) Traffic() Traffic {
	m := &b.traffic
	t := Traffic{Requests: make(map[kmsg.Key]uint64, len(routes)), ProducedRecords: m.producedRecords.Load(), ProducedBytes: m.producedBytes.Load()}
	for i := range routes {
		t.Requests[routes[i].key] = m.requests[routes[i].key].Load()
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	t.Errors = maps.Clone(m.errors)
	return t
}

func (m *trafficMeters) produced(batch protocol.Batch) {
	m.producedRecords.Add(uint64(batch.Count()))
	m.producedBytes.Add(uint64(len(batch)))
}

// answered counts a code, unless it means success.
func (m *trafficMeters) answered(api kmsg.Key, code int16) {
	if code == 0 {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.errors == nil {
		m.errors = map[Failure]uint64{}
	}
	m.errors[Failure{api, code}]++
}

// responded counts the codes anywhere in a response, so that no handler has to.
func (m *trafficMeters) responded(response kmsg.Response) {
	value := reflect.ValueOf(response).Elem()
	m.walk(kmsg.Key(response.Key()), value, codePlacesOf(value.Type()))
}

func (m *trafficMeters) walk(api kmsg.Key, value reflect.Value, places []codePlace) {
	for _, place := range places {
		field := value.Field(place.field)
		if place.inner == nil {
			m.answered(api, int16(field.Int()))
			continue
		}
		for i := range field.Len() {
			m.walk(api, field.Index(i), place.inner)
		}
	}
}

// codePlace is a field of a struct: an error code, or a list of structs that have inner ones.
type codePlace struct {
	field int
	inner []codePlace
}

var codePlaces sync.Map // reflect.Type to []codePlace

func codePlacesOf(t reflect.Type) (places []codePlace) {
	if known, found := codePlaces.Load(t); found {
		return known.([]codePlace)
	}
	for i := range t.NumField() {
		switch field := t.Field(i); {
		case field.Name == "ErrorCode" || field.Name == "AcknowledgeErrorCode":
			places = append(places, codePlace{field: i})
		case field.Type.Kind() == reflect.Slice && field.Type.Elem().Kind() == reflect.Struct:
			if inner := codePlacesOf(field.Type.Elem()); inner != nil {
				places = append(places, codePlace{i, inner})
			}
		}
	}
	codePlaces.Store(t, places)
	return places
}
