package state

import "time"

// Disown is Abort for an id whose producer may have gone further than its record
// says. A higher epoch might be one that it already has, so the id gets a new producer id.
func (m *Machine) Disown(now time.Time, id string) Step {
	r := m.records[id]
	if r == nil {
		return Step{}
	}
	step := m.Abort(now, id)
	step.Record = &Record{
		ID: id, Producer: Producer{ID: m.config.NewProducerID()}, Previous: Nobody,
		Phase: Empty, TimeoutMillis: r.TimeoutMillis, StartedAt: -1, UpdatedAt: m.config.Stamp(now),
	}
	return step
}
