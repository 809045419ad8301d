package consumer

// A claim is what a member says that it owns.
type claim struct {
	partitions
	stated bool // false if the request left it out
}

// mayOwn reports whether the member has yet to show that it owns none of these.
func (c claim) mayOwn(s partitions) bool { return !c.stated || c.overlaps(s) }

// reconcile takes a member one move towards its target. It gives up what is no
// longer its own before its epoch advances, and gets a partition only once the
// last holder has let go. So no partition ever has two owners.
func (d *draft) reconcile(id string, owned claim, resubscribed bool) *member {
	m := *d.member(id)
	before := m.progress
	switch stillRevoking := m.phase == revoking && owned.mayOwn(m.revoking); {
	case !stillRevoking && !d.isReconciled(&m):
		d.advance(&m, owned)
	case resubscribed:
		d.dropUnsubscribed(&m, owned)
	}
	if m.isModern() && !m.progress.equal(&before) {
		if m.phase == revoking {
			d.setDeadline(id, revokeDeadline, millis(m.rebalanceTimeoutMillis))
		} else {
			d.cancelDeadline(id, revokeDeadline)
		}
	}
	d.put(m)
	return &m
}

func (d *draft) advance(m *member, owned claim) {
	target, _ := m.target.split(d.subscribedBy(m))
	kept, lost := m.assigned.split(target.has)
	if len(lost) > 0 && owned.mayOwn(lost) {
		m.progress = progress{epoch: m.epoch, previousEpoch: m.epoch, phase: revoking, assigned: kept, revoking: lost}
		return
	}
	missing := target.minus(kept)
	taken := d.heldByOthers(m, missing)
	m.progress = progress{
		epoch: d.targetEpoch.epoch, previousEpoch: m.epoch,
		assigned: kept.plus(missing.minus(taken).givenAt(d.targetEpoch.epoch)),
	}
	if len(taken) > 0 {
		m.phase = waiting
	}
}

// dropUnsubscribed revokes what a member no longer wants, without waiting for a new target.
func (d *draft) dropUnsubscribed(m *member, owned claim) {
	kept, lost := m.assigned.split(d.subscribedBy(m))
	if len(lost) == 0 {
		return
	}
	m.previousEpoch, m.assigned = m.epoch, kept
	if lost = lost.plus(m.revoking); owned.mayOwn(lost) {
		m.phase, m.revoking = revoking, lost
	}
}

func (d *draft) subscribedBy(m *member) func(partition) bool {
	wants, subscribed := d.subscription(m), map[topicID]bool{}
	return func(p partition) bool {
		if _, known := subscribed[p.topic]; !known {
			name, found := d.config.Topics.Name(p.topic)
			subscribed[p.topic] = found && wants.has(name)
		}
		return subscribed[p.topic]
	}
}

// heldByOthers returns those of wanted that another member has.
func (s *state) heldByOthers(m *member, wanted partitions) partitions {
	if len(wanted) == 0 {
		return nil
	}
	var taken []partition
	for _, other := range s.members {
		if other.id == m.id {
			continue
		}
		for _, held := range []partitions{other.assigned, other.revoking} {
			for _, p := range held {
				if wanted.has(p) {
					taken = append(taken, p)
				}
			}
		}
	}
	return setOf(taken)
}
