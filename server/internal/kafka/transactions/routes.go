// Package transactions serves producer ids and the APIs of the transaction coordinator, which has the state.
// Transactional batches arrive in package produce, and transactional offsets in package groups.
package transactions

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/broker"
	"skerry/internal/catalog"
	"skerry/internal/coordinator/txn"
	"skerry/server/internal/kafka/api"
	"skerry/storage"
)

type handler struct {
	store        *storage.Store
	catalog      *catalog.Catalog
	transactions *txn.Coordinator
}

// Routes declares the APIs of this package.
func Routes(s *broker.State) []*api.Route {
	h := &handler{store: s.Store, catalog: s.Catalog, transactions: s.Transactions}
	return api.Routes(
		api.Serve(0, 5, h.initProducerID, api.WriteTransaction, api.WriteTopic, api.WriteIdempotently).Small(),
		api.Serve(0, 5, h.addPartitionsToTxn, api.WriteTransaction, api.WriteTopic, api.ActAsBroker).
			Entries(func(req *kmsg.AddPartitionsToTxnRequest) (n int) {
				n = api.Sum(req.Topics, func(t kmsg.AddPartitionsToTxnRequestTopic) int { return len(t.Partitions) })
				return n + api.Sum(req.Transactions, func(t kmsg.AddPartitionsToTxnRequestTransaction) int {
					return api.Sum(t.Topics, func(t kmsg.AddPartitionsToTxnRequestTransactionTopic) int {
						return len(t.Partitions)
					})
				})
			}),
		api.Serve(0, 4, h.addOffsetsToTxn, api.WriteTransaction, api.ReadGroup).Small(),
		api.Serve(0, 5, h.endTxn, api.WriteTransaction).Small(),
		api.Serve(0, 2, h.writeTxnMarkers, api.AlterCluster, api.ActAsBroker).
			Entries(func(req *kmsg.WriteTxnMarkersRequest) int {
				return api.Sum(req.Markers, func(m kmsg.WriteTxnMarkersRequestMarker) int {
					return api.Sum(m.Topics, func(t kmsg.WriteTxnMarkersRequestMarkerTopic) int {
						return len(t.Partitions)
					})
				})
			}),
		api.Serve(0, 0, h.describeTransactions, api.DescribeTransaction, api.DescribeTopic).LargeAnswer().
			Entries(func(req *kmsg.DescribeTransactionsRequest) int { return len(req.TransactionalIDs) }),
		api.Serve(0, 2, h.listTransactions, api.DescribeTransaction).LargeAnswer(),
	)
}
