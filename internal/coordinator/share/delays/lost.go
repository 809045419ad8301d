package delays

// Lost returns entries in place of those of a level, from one offset up to another, that
// damage has taken. They are due at once, have no batch, and are not merged.
func Lost(level uint8, from, to int64) (entries []Entry) {
	const most = 1024
	for offset := from; offset < min(to, from+most); offset++ {
		entries = append(entries, Entry{Level: level, Offset: offset})
	}
	return entries
}

// IsLost reports whether Lost made the entry.
func (e Entry) IsLost() bool { return e.Batch == nil }

// EndAtLeast notes that a level's log reaches an offset, and returns how far the index takes it to reach.
func (x *Index) EndAtLeast(level uint8, end int64) int64 {
	x.levels[level].end = max(x.levels[level].end, end)
	return x.levels[level].end
}
