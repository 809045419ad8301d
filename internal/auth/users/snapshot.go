package users

import (
	"maps"
	"slices"

	"skerry/internal/auth/sasl"
)

// snapshot is the users at one moment. It never changes.
type snapshot struct {
	users, declared map[string][]sasl.Credential
	// models are what decoys imitate: for each mechanism, a credential of the commonest shape.
	models map[sasl.Mechanism]sasl.Credential
}

func newSnapshot(stored map[string]record, declared map[string][]sasl.Credential) *snapshot {
	s := &snapshot{
		users: map[string][]sasl.Credential{}, declared: declared, models: map[sasl.Mechanism]sasl.Credential{},
	}
	for name, r := range stored {
		if name != secretName {
			s.users[name] = r.Credentials
		}
	}
	maps.Copy(s.users, declared)
	names := slices.Sorted(maps.Keys(s.users)) // so that a tie has the same winner after a restart
	for _, m := range sasl.Mechanisms {
		s.models[m] = s.commonest(names, m)
	}
	return s
}

func (s *snapshot) commonest(names []string, m sasl.Mechanism) sasl.Credential {
	type shape struct {
		mechanism             sasl.Mechanism
		iterations, saltBytes int
	}
	model := sasl.Credential{Mechanism: m, Iterations: sasl.MinIterations, Salt: make([]byte, sasl.SaltBytes)}
	if m == sasl.Plain {
		model.Mechanism = sasl.SCRAM256
	}
	counts, most := map[shape]int{}, 0
	for _, name := range names {
		if c, ok := pick(s.users[name], m); ok {
			key := shape{c.Mechanism, c.Iterations, len(c.Salt)}
			if counts[key]++; counts[key] > most {
				model, most = c, counts[key]
			}
		}
	}
	return model
}

// pick returns the credential that a login by a mechanism is checked against.
func pick(credentials []sasl.Credential, m sasl.Mechanism) (sasl.Credential, bool) {
	for _, c := range credentials {
		if c.Mechanism == m || m == sasl.Plain {
			return c, true
		}
	}
	return sasl.Credential{}, false
}
