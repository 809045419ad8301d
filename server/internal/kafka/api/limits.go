package kafka

// An answer takes many times the memory of the request that names its parts.
// These limits lie at or above what the coordinator can hold, so only a request
// that repeats itself or names what does not exist can exceed them.
const (
	// maxNamedGroups limits one request. Past it, the first group alone is
	// answered, with INVALID_REQUEST.
	maxNamedGroups = 20_000
	// maxCommitPartitions limits one OffsetCommit request.
	maxCommitPartitions = 50_000
	// maxAnswerBytes limits the members or offsets in one response, each
	// counted as answerEntryBytes and its variable parts.
	maxAnswerBytes   = 16 << 20
	answerEntryBytes = 64
)

// An answerBudget counts the stored bytes that one response repeats.
type answerBudget struct{ spent, limit int }

func (b *Broker) newBudget() answerBudget { return answerBudget{limit: b.scaled(maxAnswerBytes)} }

func (a *answerBudget) exceeded() bool { return a.spent > a.limit }

func (a *answerBudget) spend(bytes int) (ok bool) {
	a.spent += bytes
	return !a.exceeded()
}
