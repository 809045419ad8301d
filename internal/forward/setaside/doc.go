// Package setaside keeps the records that an upstream will never accept, so that they do not block their partition.
//
// Each such record is stored as a [Copy] in the local [Topic], with headers that name its origin, the section and the
// reason. The copy is durable before the position passes the record. It stays until it is sent again or an operator
// deletes it. A [Store] has no state but that topic.
package setaside
