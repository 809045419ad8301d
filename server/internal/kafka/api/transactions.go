package api

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/internal/coordinator/txn/state"
)

// TxnVersions holds the first version of an API that has each change to transactions.
type TxnVersions struct {
	Fenced    int16 // knows PRODUCER_FENCED
	Abortable int16 // knows TRANSACTION_ABORTABLE
	Implicit  int16 // follows KIP-890
}

// Never is a version that no API has.
const Never = 1<<15 - 1

// Claim returns who a request says that it is from, and which flow its version follows.
func (v TxnVersions) Claim(version int16, id string, producerID int64, epoch int16) state.Claim {
	claim := state.Claim{ID: id, Producer: state.Producer{ID: producerID, Epoch: epoch}}
	if version >= v.Implicit {
		claim.Flow = state.Implicit
	}
	return claim
}

// Translate replaces an error that a version does not know.
func (v TxnVersions) Translate(version int16, err error) error {
	switch {
	case version < v.Fenced && errors.Is(err, kerr.ProducerFenced):
		return kerr.InvalidProducerEpoch
	case version < v.Abortable && errors.Is(err, kerr.TransactionAbortable):
		return kerr.InvalidTxnState
	}
	return err
}

// NeedToCommit checks the rights to commit offsets in a transaction.
func (c *Client) NeedToCommit(transactionalID, group string) error {
	if err := c.Need(WriteTransaction, transactionalID); err != nil {
		return err
	}
	return c.Need(ReadGroup, group)
}
