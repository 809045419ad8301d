// Package tiering keeps a store's logs in an S3 bucket.
package tiering
