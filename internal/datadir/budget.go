package datadir

import (
	"fmt"

	"skerry/internal/health"
)

// CheckBudget refuses a disk_budget that is below the least that a data directory needs.
func CheckBudget(budget, least int64) error {
	if budget == 0 || budget >= least {
		return nil
	}
	return fmt.Errorf("disk_budget of %s leaves no room for records beside the journal and the reserve, "+
		"whose sizes were fixed at the data directory's first start: set it to at least %s",
		health.Bytes(budget), health.Mebibytes(least))
}
