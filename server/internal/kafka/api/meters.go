package kafka

import (
	"maps"
	"reflect"
	"sync"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/health/refusals"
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
	requests [kmsg.MaxKey + 1]atomic.Uint64

	mu     sync.Mutex
	errors map[Failure]uint64
}

// Traffic returns the counts so far.
func (b *Broker) Traffic() Traffic {
	m := &b.traffic
	t := Traffic{Requests: make(map[kmsg.Key]uint64, len(routes))}
	t.ProducedRecords, t.ProducedBytes = b.Produced()
	for i := range routes {
		t.Requests[routes[i].key] = m.requests[routes[i].key].Load()
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	t.Errors = maps.Clone(m.errors)
	return t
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

// answered counts a code in the answer to the request in hand, and tells doctor of it.
func (s *session) answered(code int16, message *string) {
	if code != 0 {
		s.traffic.answered(s.client.api, code)
		s.Refusals.Answered(s.client.name(), s.client.api, code, message)
	}
}

// noteRefusal tells doctor of an error before an old version's code hides its cause.
func (s *session) noteRefusal(err error) {
	s.Refusals.Answered(s.client.name(), s.client.api, protocol.ErrorCode(err), protocol.ErrorMessage(err))
}

func (c *Client) name() refusals.Client { return refusals.Client{ID: c.ID, Host: c.Host} }

// responded passes on the codes anywhere in a response, so that no handler has to.
func (s *session) responded(response kmsg.Response) { eachError(response, s.answered) }

// eachError visits each code that is not 0, with the message beside it if there is one.
func eachError(response kmsg.Response, visit func(code int16, message *string)) {
	value := reflect.ValueOf(response).Elem()
	walk(value, codePlacesOf(value.Type()), visit)
}

func walk(value reflect.Value, places []codePlace, visit func(code int16, message *string)) {
	for _, place := range places {
		switch field := value.Field(place.field); {
		case place.inner != nil:
			for i := range field.Len() {
				walk(field.Index(i), place.inner, visit)
			}
		case field.Int() != 0:
			var message *string
			if text := value.FieldByName("ErrorMessage"); text.IsValid() {
				message, _ = reflect.TypeAssert[*string](text)
			}
			visit(int16(field.Int()), message)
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
