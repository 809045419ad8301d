package s3

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/minio/minio-go/v7"

	"skerry/internal/base/bucket"
)

// TryWriting makes each kind of request that uploading needs, with a key that nothing
// else uses. It deletes what it has written, if the keys allow that.
func (s *Bucket) TryWriting(ctx context.Context, key string) (err error) {
	const text = "a trial by skerry check"
	// A deletion comes first, so that keys that may not delete write nothing.
	if err := s.Delete(ctx, key); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.erase(context.WithoutCancel(ctx), key)) }()
	if err := s.Put(ctx, key, []byte(text)); err != nil {
		return err
	}
	if err := s.tryReading(ctx, key, text); err != nil {
		return err
	}
	if err := bucket.CheckFencing(ctx, s, key); err != nil {
		return err
	}
	m, err := s.resume(ctx, key)
	if err != nil {
		return err
	}
	_, err = s.sendParts(ctx, m, strings.NewReader(text), int64(len(text)))
	return errors.Join(err, s.Abort(context.WithoutCancel(ctx), bucket.Unfinished{Key: key, ID: m.id}))
}

func (s *Bucket) tryReading(ctx context.Context, key, want string) error {
	body, err := s.GetRange(ctx, key, 1, int64(len(want)-1))
	if err != nil {
		return err
	}
	defer body.Close()
	got, err := io.ReadAll(body)
	if err != nil {
		return err
	}
	if string(got) != want[1:] {
		return errors.New("an object that was just written came back changed")
	}
	listed, err := s.List(ctx, key, "")
	if err == nil && !slices.ContainsFunc(listed, func(o bucket.Object) bool { return o.Key == key }) {
		return errors.New("an object that was just written is not listed, so a box could miss another's takeover")
	}
	return err
}

// erase deletes an object, and its versions if the credentials allow that. Otherwise the lifecycle rule deletes them.
func (s *Bucket) erase(ctx context.Context, key string) error {
	if err := s.Delete(ctx, key); err != nil || !s.SawVersion() {
		return err
	}
	c := s.session.Load()
	for o := range c.ListObjectsIter(ctx, s.settings.Bucket,
		minio.ListObjectsOptions{Prefix: key, WithVersions: true}) {
		if o.Err == nil && o.Key == key {
			_ = c.RemoveObject(ctx, s.settings.Bucket, key, minio.RemoveObjectOptions{VersionID: o.VersionID})
		}
	}
	return nil
}
