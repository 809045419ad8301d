// Package layout knows the shape of every request on the wire, in order to say
// what kmsg would allocate for a body before it does.
//
// kmsg publishes no schema, and a second copy of Kafka's would drift. So a
// shape is learnt from kmsg itself, on first use: change one field of a request,
// and see how its encoding changes.
package layout

import (
	"reflect"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"
)

type kind uint8

const (
	fixed     kind = iota // size bytes
	text                  // a string, which kmsg copies
	opaque                // bytes, which kmsg points at
	array                 // of parts[0]
	structure             // parts, and then tagged fields
	optional              // a marker byte, and parts[0] unless that is -1
)

type shape struct {
	kind  kind
	size  int // on the wire if fixed; in memory, of parts[0], for an array or an optional
	parts []shape
}

// Request is the shape of one version of one request.
type Request struct {
	body     shape
	flexible bool
	size     int // of the Go struct
}

// requests holds a lazy Request for each key and version.
var requests = func() (all [kmsg.MaxKey + 1][]func() *Request) {
	for key := range int16(len(all)) {
		request := kmsg.RequestForKey(key)
		for version := int16(0); request != nil && version <= request.MaxVersion(); version++ {
			all[key] = append(all[key], sync.OnceValue(func() *Request { return learn(key, version) }))
		}
	}
	return all
}()

// Of returns a request's shape, or nil if kmsg does not know the key and version.
func Of(key, version int16) *Request {
	if key < 0 || int(key) >= len(requests) || version < 0 || int(version) >= len(requests[key]) {
		return nil
	}
	return requests[key][version]()
}

func learn(key, version int16) *Request {
	request := kmsg.RequestForKey(key)
	request.SetVersion(version)
	value := reflect.ValueOf(request).Elem()
	body, _ := prober{request}.structure(value)
	return &Request{body: body, flexible: request.IsFlexible(), size: int(value.Type().Size())}
}

// prober changes the fields of a request, and puts each back afterwards.
type prober struct{ request kmsg.Request }

// field returns the shape of v, and whether v has a place of its own in the
// encoding. It has none if this version lacks it, or carries it in a tag.
func (p prober) field(v reflect.Value) (s shape, inline bool) {
	saved := reflect.New(v.Type()).Elem()
	saved.Set(v)
	defer v.Set(saved)

	switch kind := v.Kind(); {
	case kind == reflect.Struct:
		return p.structure(v)
	case kind == reflect.Pointer && v.Type().Elem().Kind() == reflect.Struct:
		v.Set(newDefault(v.Type().Elem()))
		s, inline = p.structure(v.Elem())
		return shape{kind: optional, size: int(v.Type().Elem().Size()), parts: []shape{s}}, inline
	case kind == reflect.Pointer:
		return shape{kind: text}, p.grows(1, func() { v.Set(reflect.ValueOf(new("x"))) })
	case kind == reflect.String:
		return shape{kind: text}, p.grows(1, func() { v.SetString(v.String() + "x") })
	case kind == reflect.Slice && v.Type().Elem().Kind() == reflect.Uint8:
		return shape{kind: opaque}, p.grows(1, func() { v.SetBytes([]byte("x")) })
	case kind == reflect.Slice:
		return p.array(v)
	default:
		return shape{kind: fixed, size: int(v.Type().Size())}, p.grows(0, func() { alter(v) })
	}
}

func (p prober) structure(v reflect.Value) (s shape, inline bool) {
	s.kind = structure
	isRequest := v.Type() == reflect.TypeOf(p.request).Elem()
	for field, value := range v.Fields() {
		if field.Name == "UnknownTags" || isRequest && field.Name == "Version" {
			continue
		}
		if part, inline := p.field(value); inline {
			s.parts = append(s.parts, part)
		}
	}
	return s, len(s.parts) > 0
}

// array detects a tagged array by its first element, which adds the tag too and so grows the encoding more than the
// second element does.
func (p prober) array(v reflect.Value) (shape, bool) {
	add := func() { v.Set(reflect.Append(v, newDefault(v.Type().Elem()).Elem())) }
	before := len(p.encode())
	add()
	if !p.grows(len(p.encode())-before, add) {
		return shape{}, false
	}
	element, _ := p.field(v.Index(0))
	return shape{kind: array, size: int(v.Type().Elem().Size()), parts: []shape{element}}, true
}

// grows reports whether change alters the encoding and lengthens it by exactly n bytes.
func (p prober) grows(n int, change func()) bool {
	before := p.encode()
	change()
	after := p.encode()
	return len(after) == len(before)+n && !slices.Equal(before, after)
}

func (p prober) encode() []byte { return p.request.AppendTo(nil) }

// newDefault returns a pointer to a value that, unlike the zero value, encodes no tags.
func newDefault(t reflect.Type) reflect.Value {
	pointer := reflect.New(t)
	if d, ok := reflect.TypeAssert[interface{ Default() }](pointer); ok {
		d.Default()
	}
	return pointer
}

func alter(v reflect.Value) {
	switch {
	case v.CanInt():
		v.SetInt(v.Int() ^ 1)
	case v.CanUint():
		v.SetUint(v.Uint() ^ 1)
	case v.CanFloat():
		v.SetFloat(v.Float() + 1)
	case v.Kind() == reflect.Array:
		alter(v.Index(0))
	default:
		v.SetBool(!v.Bool())
	}
}
