package quota

import (
	"errors"
	"fmt"
	"math"
)

// maxNameBytes limits the name of a user or a client id that has a quota.
const maxNameBytes = 512

// An Entity is who a quota is for: a user, a client id, or a user's client id.
type Entity struct {
	User     Part `json:"user,omitzero"`
	ClientID Part `json:"client_id,omitzero"`
}

// A Part of an Entity is absent, a name, or else the default for every name that has no quota of its own.
type Part struct {
	Present bool   `json:"present"`
	Name    string `json:"name,omitempty"`
}

var (
	absent    = Part{}
	byDefault = Part{Present: true}
)

func (p Part) String() string {
	switch p {
	case absent:
		return "any"
	case byDefault:
		return "default"
	}
	return fmt.Sprintf("%q", p.Name)
}

func (e Entity) String() string { return fmt.Sprintf("user=%s client-id=%s", e.User, e.ClientID) }

// A Direction is what a quota limits.
type Direction int

// The directions, which index Rates.
const (
	Produce Direction = iota
	Fetch
	directions
)

// Keys are Kafka's names for the rates.
var Keys = [directions]string{"producer_byte_rate", "consumer_byte_rate"}

// A Quota is an entity's bytes a second in each direction. 0 is no quota.
type Quota struct {
	Entity
	Rates [directions]float64 `json:"rates"`
}

func (q Quota) check() error {
	if q.Entity == (Entity{}) {
		return errors.New("a quota needs a user or a client id")
	}
	if max(len(q.User.Name), len(q.ClientID.Name)) > maxNameBytes {
		return fmt.Errorf("the name of a user or client id may be %d bytes long", maxNameBytes)
	}
	for _, rate := range q.Rates {
		if rate != 0 {
			if err := CheckRate(rate); err != nil {
				return err
			}
		}
	}
	return nil
}

// CheckRate refuses what Kafka does not take as a byte rate.
func CheckRate(rate float64) error {
	if rate < 1 || rate > math.MaxInt64 || rate != math.Trunc(rate) {
		return fmt.Errorf("a byte rate must be a whole number above 0, and %v is not", rate)
	}
	return nil
}

// candidates returns the entities whose quota could be a client's, in Kafka's order of precedence.
func candidates(user, clientID string) [8]Entity {
	u, c := Part{true, user}, Part{true, clientID}
	return [...]Entity{
		{u, c}, {u, byDefault}, {u, absent},
		{byDefault, c}, {byDefault, byDefault}, {byDefault, absent},
		{absent, c}, {absent, byDefault},
	}
}
