package space

// Plan is what to do about the room that there is. The actions are in the order of what they cost: nothing, a
// download, a round of compaction, the records. Whoever carries one out plans again before the next.
type Plan struct {
	// Goal is the room that the store should have.
	Goal int64
	// Reclaim says that the room is low enough to act at all, and to apply retention early.
	Reclaim bool
	// EvictTo, if above 0, is the Expected room up to which local copies of uploaded segments should go.
	EvictTo int64
	// ReturnKeys says that compaction should give back the space that its sorted keys have borrowed.
	ReturnKeys bool
	// DropTo, if above 0, is the Expected room up to which logs that allow it should drop their oldest records.
	DropTo int64
	// Compact says that compaction could help now.
	Compact bool

	// Resume says that a full disk has room for producers again.
	Resume bool
	// Exhausted says that the room is below the goal, and that none is on its way.
	Exhausted bool
}

// Plan decides what to do. Wanted is the largest allocation that has failed since the last round, or 0.
func (s *State) Plan(wanted int64) Plan {
	goal := max(s.Headroom, wanted)
	// Eviction costs least, so it starts well before the room is short.
	ample := 2*goal + s.Workspace.Wanted
	p := Plan{
		Goal:       goal,
		Reclaim:    s.Room() < ample,
		ReturnKeys: s.Expected() < goal/2,
		DropTo:     s.target(goal - s.Workspace.BorrowedForKeys()),
		Compact:    s.Short() && s.Workspace.Active(),
		Resume:     s.Full && wanted == 0 && s.Room() >= min(s.Headroom/2, ResumeBytes),
		Exhausted:  s.Room() < goal && s.Leaving == 0,
	}
	if s.Eviction == EvictionAllowed {
		p.EvictTo = s.target(ample)
	}
	if s.NoRoomInBudget {
		p.DropTo = 0 // The records would be lost, and producers still refused.
	}
	return p
}

// target goes a little past a goal that is not met, so that one checkpoint frees enough for a while.
func (s *State) target(goal int64) int64 {
	if s.Expected() >= goal {
		return 0
	}
	return max(goal+goal/4, 1)
}
