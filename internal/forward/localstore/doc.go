// Package localstore is the catalog table in which forwarding keeps its history and its hints.
//
// As part of the catalog, the table is copied, uploaded and restored together with the topics that it describes.
package localstore
