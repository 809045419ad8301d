package extent

import (
	"fmt"
	"strings"
)

// ObjectsFolder holds the objects, in the order of their manifests.
const ObjectsFolder = "objects/"

const keyFormat = ObjectsFolder + "%012d-%08x-%d"

// Object identifies an object by the first manifest that is to list it, and the writer that tries to publish that
// manifest. If another writer gets the number, the object is an orphan.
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

// Prefix returns the start of the key that the object shares with the objects of all manifests whose numbers differ
// only in the given number of final digits.
func (o Object) Prefix(digits int) string {
	manifest, _, _ := strings.Cut(o.Key(), "-")
	return manifest[:len(manifest)-digits]
}
