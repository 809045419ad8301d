package extent

import (
	"fmt"
	"strings"
)

// ObjectsFolder holds the objects, in the order of their manifests.
const ObjectsFolder = "objects/"

const keyFormat = ObjectsFolder + "%012d-%08x-%d"

// Object names an object by the manifest that is to name it first, and the writer
// that tries to publish that. If another wins the number, the object is an orphan.
type Object struct {
	Manifest int64
	Writer   uint32
	Number   int32
}

// Key is the object's key within a site's prefix.
func (o Object) Key() string { return fmt.Sprintf(keyFormat, o.Manifest, o.Writer, o.Number) }

// ParseKey is the inverse of Key. A key that Key would not give is not ours.
func ParseKey(key string) (o Object, ok bool) {
	_, err := fmt.Sscanf(key, ObjectsFolder+"%d-%x-%d", &o.Manifest, &o.Writer, &o.Number)
	return o, err == nil && o.Key() == key
}

// Prefix is what the object's key shares with those of the manifests whose numbers differ in so many last digits.
func (o Object) Prefix(digits int) string {
	manifest, _, _ := strings.Cut(o.Key(), "-")
	return manifest[:len(manifest)-digits]
}
