package transactions

import (
	"context"
	"regexp"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/base/pattern"
	"skerry/internal/coordinator/txn"
	"skerry/internal/coordinator/txn/state"
	"skerry/protocol"
	"skerry/server/internal/kafka/api"
)

// These limit the regular expression that is tried on every transactional id.
const (
	maxPatternBytes = 1024
	maxPatternSteps = 2048
)

func (h *handler) describeTransactions(
	ctx context.Context, c *api.Client, req *kmsg.DescribeTransactionsRequest,
) *kmsg.DescribeTransactionsResponse {
	records, err := h.transactions.Describe(ctx, req.TransactionalIDs)
	resp := kmsg.NewPtrDescribeTransactionsResponse()
	budget := c.NewBudget()
	for i, r := range records {
		described := kmsg.DescribeTransactionsResponseTransactionState{TransactionalID: req.TransactionalIDs[i]}
		switch denial := c.Need(api.DescribeTransaction, described.TransactionalID); {
		case denial != nil:
			described.ErrorCode = protocol.ErrorCode(denial)
		case err != nil:
			described.ErrorCode = protocol.ErrorCode(err)
		case described.TransactionalID == "", r != nil && !budget.Spend(api.AnswerEntryBytes*len(r.Partitions)):
			described.ErrorCode = kerr.InvalidRequest.Code
		case r == nil:
			described.ErrorCode = kerr.TransactionalIDNotFound.Code
		default:
			described.State, described.TimeoutMillis, described.StartTimestamp =
				r.Phase.String(), r.TimeoutMillis, r.StartedAt
			described.ProducerID, described.ProducerEpoch = r.Producer.ID, r.Producer.Epoch
			for _, t := range r.Topics() {
				if c.May(api.DescribeTopic, t.Topic) {
					described.Topics = append(described.Topics,
						kmsg.DescribeTransactionsResponseTransactionStateTopic(t))
				}
			}
		}
		resp.TransactionStates = append(resp.TransactionStates, described)
	}
	return resp
}

func (h *handler) listTransactions(
	ctx context.Context, c *api.Client, req *kmsg.ListTransactionsRequest,
) kmsg.Response {
	matching, err := idPattern(req.TransactionalIDPattern)
	if err != nil {
		return &kmsg.ListTransactionsResponse{ErrorCode: protocol.ErrorCode(err)}
	}
	resp := &kmsg.ListTransactionsResponse{Version: req.Version}
	var phases []state.Phase
	for _, name := range slices.Compact(slices.Sorted(slices.Values(req.StateFilters))) {
		if phase, err := kmsg.ParseTransactionState(name); err == nil && phase.String() == name {
			phases = append(phases, phase)
		} else {
			resp.UnknownStateFilters = append(resp.UnknownStateFilters, name)
		}
	}
	slices.Sort(req.ProducerIDFilters)
	now := h.store.Clock().Read()
	openOnly := len(req.StateFilters) > 0 && !slices.ContainsFunc(phases, isSettled)
	list := c.NewList(resp)
	err = h.transactions.List(ctx, openOnly, func(r *state.Record) error {
		if ctx.Err() != nil { // a pattern can take long
			return kerr.CoordinatorNotAvailable
		}
		_, named := slices.BinarySearch(req.ProducerIDFilters, r.Producer.ID)
		switch {
		case len(req.ProducerIDFilters) > 0 && !named:
		case len(req.StateFilters) > 0 && !slices.Contains(phases, r.Phase):
		case req.DurationFilterMillis >= 0 && now.Age(r.StartedAt) <= req.DurationFilterMillis:
		case !c.May(api.DescribeTransaction, r.ID):
		case matching != nil && !matching.MatchString(r.ID):
		case list.Full():
			return kerr.InvalidRequest
		default:
			list.Add(&kmsg.ListTransactionsResponse{TransactionStates: []kmsg.ListTransactionsResponseTransactionState{
				{TransactionalID: r.ID, ProducerID: r.Producer.ID, TransactionState: r.Phase.String()},
			}}, 1)
		}
		return nil
	})
	if err != nil {
		return &kmsg.ListTransactionsResponse{ErrorCode: protocol.ErrorCode(err)}
	}
	return list
}

// isSettled reports whether a phase means that no transaction is open or ending.
func isSettled(phase state.Phase) bool {
	return phase == state.Empty || phase == state.Committed || phase == state.Aborted
}

// idPattern compiles the filter on transactional ids. It returns nil if the request has no filter.
func idPattern(expression *string) (*regexp.Regexp, error) {
	if expression == nil || *expression == "" {
		return nil, nil
	}
	if len(*expression) > maxPatternBytes {
		return nil, kerr.InvalidRegularExpression
	}
	whole, err := pattern.Whole(*expression, maxPatternSteps)
	if err != nil {
		return nil, kerr.InvalidRegularExpression
	}
	return whole, nil
}

// writeTxnMarkers serves the abort command of kafka-transactions.sh. It refuses to commit, which only the coordinator
// may do.
func (h *handler) writeTxnMarkers(
	ctx context.Context, c *api.Client, req *kmsg.WriteTxnMarkersRequest,
) *kmsg.WriteTxnMarkersResponse {
	resp := kmsg.NewPtrWriteTxnMarkersResponse()
	allowed := c.May(api.ActAsBroker, api.TheCluster) || c.Need(api.AlterCluster, api.TheCluster) == nil
	for _, m := range req.Markers {
		marker := kmsg.WriteTxnMarkersResponseMarker{ProducerID: m.ProducerID}
		order := txn.Abort{
			Producer: state.Producer{ID: m.ProducerID, Epoch: m.ProducerEpoch}, CoordinatorEpoch: m.CoordinatorEpoch,
			Flow: state.Flow(m.TransactionVersion),
		}
		for _, t := range m.Topics {
			topic := kmsg.WriteTxnMarkersResponseMarkerTopic{Topic: t.Topic}
			for _, index := range t.Partitions {
				var err error = kerr.ClusterAuthorizationFailed
				order.Partition = state.Partition{Topic: t.Topic, Index: index}
				if allowed && !m.Committed {
					err = h.transactions.Abort(ctx, order)
				}
				topic.Partitions = append(topic.Partitions, kmsg.WriteTxnMarkersResponseMarkerTopicPartition{
					Partition: index, ErrorCode: protocol.ErrorCode(err),
				})
			}
			marker.Topics = append(marker.Topics, topic)
		}
		resp.Markers = append(resp.Markers, marker)
	}
	return resp
}
