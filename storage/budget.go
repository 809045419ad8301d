package storage

import (
	"skerry/storage/internal/identity"
	"skerry/storage/internal/writer"
)

// LeastBudget is the smallest DiskBudget with which the store takes records.
func (s *Store) LeastBudget() int64 { return writer.LeastBudget(s.writer.Identity) }

// LeastBudgetOf is LeastBudget for a data directory that another process may have open. It is 0 if the directory is
// new or cannot be read.
func LeastBudgetOf(dir string) int64 {
	id, err := identity.Peek(dir)
	if err != nil {
		return 0
	}
	return writer.LeastBudget(id)
}
