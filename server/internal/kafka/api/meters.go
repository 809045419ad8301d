package api

import (
	"errors"
	"maps"
	"reflect"
	"sync"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/health/refusals"
	"skerry/protocol"
)

// Failure is an error code in the response of an API.
type Failure struct {
	API  kmsg.Key
	Code int16
}

// Meters count the requests and the error codes of all connections. The zero value is ready.
type Meters struct {
	requests [kmsg.MaxKey + 1]atomic.Uint64

	mu     sync.Mutex
	errors map[Failure]uint64
}

// Requests returns how many requests of an API have arrived.
func (m *Meters) Requests(api kmsg.Key) uint64 { return m.requests[api].Load() }

// Errors returns how often each error code has been sent.
func (m *Meters) Errors() map[Failure]uint64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	return maps.Clone(m.errors)
}

// CountLogin counts a SASL request and its response. Doctor learns of failed logins from the audit, not from here.
func (m *Meters) CountLogin(response kmsg.Response) {
	m.requests[response.Key()].Add(1)
	eachError(response, func(code int16, _ *string) { m.countError(kmsg.Key(response.Key()), code) })
}

func (m *Meters) countError(api kmsg.Key, code int16) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.errors == nil {
		m.errors = map[Failure]uint64{}
	}
	m.errors[Failure{api, code}]++
}

// CountError counts a code in the current response, unless the code means success.
func (c *Client) CountError(code int16) {
	if code != 0 {
		c.meters.countError(c.route.Key, code)
	}
}

// NoteError counts a code in the current response and reports it to doctor, unless the code means success.
func (c *Client) NoteError(code int16, message *string) {
	if code != 0 {
		c.CountError(code)
		c.report(code, message)
	}
}

// RefusePartition reports a partition's error to doctor, and returns the error to send. A client that is too old to
// know KAFKA_STORAGE_ERROR gets another code that it retries.
func (c *Client) RefusePartition(err error, version int16) error {
	c.report(protocol.ErrorCode(err), protocol.ErrorMessage(err))
	if version < c.route.FirstWithStorageError && errors.Is(err, kerr.KafkaStorageError) {
		return kerr.NotLeaderForPartition
	}
	return err
}

func (c *Client) report(code int16, message *string) {
	c.state.Refusals.Answered(refusals.Client{ID: c.ID, Host: c.Host}, c.route.Key, code, message)
}

// noteErrors notes every error code in a response, so that no handler has to.
func (c *Client) noteErrors(response kmsg.Response) { eachError(response, c.NoteError) }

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
