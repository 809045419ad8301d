package scenario

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"skerry/bench/internal/load"
	"skerry/bench/internal/report"
	"skerry/internal/testkit/launch"
	"skerry/internal/testkit/s3test"
)

const (
	bucketName  = "edge"
	bucketDelay = 50 * time.Millisecond
	// limitedReplay is in bytes a second: 200 Mbit/s, or a hundred times a poor site's uplink.
	limitedReplay = 25e6
	// recordObjectBytes tells the objects that hold records from manifests.
	recordObjectBytes = 1e6
)

var bucketKeys = []string{"AWS_ACCESS_KEY_ID=" + launch.AccessKey, "AWS_SECRET_ACCESS_KEY=" + launch.SecretKey}

// A tieredBroker is a Skerry whose records for replay are only in MinIO.
type tieredBroker struct {
	*broker
	store   *launch.ObjectStore
	distant *s3test.Proxy
	archive *load.Receipt
	objects []minio.ObjectInfo
}

func (b *bench) bucketReplay(ctx context.Context) error {
	contenders := b.selected(report.Skerry)
	if len(contenders) == 0 {
		return nil
	}
	dir, err := os.MkdirTemp(b.dir, "bucket-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	s := &tieredBroker{broker: &broker{owner: report.Skerry, dir: filepath.Join(dir, "skerry"), born: time.Now()}}
	if s.store, err = launch.MinIO(ctx, filepath.Join(dir, "minio")); err != nil {
		return err
	}
	defer s.store.Kill()
	if s.distant, err = s3test.NewProxy(s.store.Endpoint); err != nil {
		return err
	}
	defer s.distant.Close()
	s.distant.Delay(bucketDelay)
	if s.Broker, err = launch.Skerry(ctx, launch.SkerryOptions{
		Binary: b.Binary, Dir: s.dir, Config: b.tieredConfig(s.store.Endpoint, "1s"),
		Env: append([]string{"SKERRY_PPROF=1"}, bucketKeys...),
	}); err != nil {
		return err
	}
	b.brokers = append(b.brokers, s.broker)
	defer b.discard(s.broker)
	if err := b.fillBucket(ctx, s); err != nil {
		return s.withLog(err)
	}
	live, err := b.newTopic(ctx, s.broker, report.Skerry, pacedPartitions)
	if err != nil {
		return err
	}
	return b.runTrials(ctx, contenders, noWarmUp, func(t *trial) error {
		t.broker = s.broker
		if err := t.runBucket(ctx, s, s.distant.Endpoint, report.DistantDownload, report.DistantReplay); err != nil {
			return err
		}
		if err := t.runBucket(ctx, s, s.store.Endpoint, report.BucketDownload, report.BucketReplay); err != nil {
			return err
		}
		return t.runBucketBesideLive(ctx, s, live)
	})
}

func (b *bench) tieredConfig(endpoint, uploadInterval string) string {
	return fmt.Sprintf("%s\n[tiering]\nendpoint = %q\nbucket = %q\nupload_interval = %q\n",
		b.Config, endpoint, bucketName, uploadInterval)
}

// fillBucket writes a third of what Bulk does, with a partition for each reader.
func (b *bench) fillBucket(ctx context.Context, s *tieredBroker) error {
	b.logf("filling the bucket")
	shape := bulkShape
	shape.Partitions = load.Readers
	topic, err := load.CreateTopic(ctx, s.Addr, "archive", shape.Partitions,
		map[string]string{"local.retention.ms": "2000"})
	if err != nil {
		return err
	}
	if s.archive, err = fill(ctx, topic, shape, load.Limit{Bytes: b.BulkBytes / 3}); err != nil {
		return err
	}
	if err := topic.AwaitTiered(ctx); err != nil {
		return err
	}
	for object := range s.store.Client.ListObjectsIter(ctx, bucketName, minio.ListObjectsOptions{Recursive: true}) {
		if object.Err != nil {
			return object.Err
		}
		if object.Size >= recordObjectBytes {
			s.objects = append(s.objects, object)
		}
	}
	if len(s.objects) == 0 {
		return errors.New("the bucket holds no large object")
	}
	b.note("The bucket is MinIO on the same machine, with %s in %d objects.",
		humanize.Bytes(uint64(s.archive.Bytes)), len(s.objects))
	return nil
}

// runBucket downloads the archive's objects from an endpoint, and has Skerry replay them from the same one.
func (t *trial) runBucket(ctx context.Context, s *tieredBroker, endpoint string, download, replay report.Figure) error {
	// The restart also empties Skerry's cache.
	if err := os.WriteFile(filepath.Join(s.dir, "broker.toml"), []byte(t.tieredConfig(endpoint, "5m")),
		0o600); err != nil {
		return err
	}
	if err := s.Restart(ctx); err != nil {
		return err
	}
	s.born = time.Now()
	client, err := minio.New(strings.TrimPrefix(endpoint, "http://"), &minio.Options{
		Creds: credentials.NewStaticV4(launch.AccessKey, launch.SecretKey, ""), Region: "us-east-1",
	})
	if err != nil {
		return err
	}
	// The first download is not timed. It brings MinIO's files into the page cache for both measurements.
	if err := load.Download(ctx, s.store.Client, bucketName, s.objects); err != nil {
		return err
	}
	if err := t.awaitIdle(ctx); err != nil {
		return err
	}
	start := time.Now()
	if err := load.Download(ctx, client, bucketName, s.objects); err != nil {
		return err
	}
	var bytes int64
	for _, object := range s.objects {
		bytes += object.Size
	}
	t.record(download, perSecond(bytes, time.Since(start))/1e6)

	spent, err := t.measure(ctx, replay, t.Duration, func() error { return s.archive.ReadBack(ctx) })
	if err != nil {
		return err
	}
	t.record(replay, perSecond(s.archive.Bytes, spent.elapsed)/1e6)
	if replay == report.BucketReplay {
		t.record(report.BucketCPU, secondsPerGB(spent.cpu, s.archive.Bytes))
	}
	return nil
}

func (t *trial) runBucketBesideLive(ctx context.Context, s *tieredBroker, live load.Topic) error {
	runtime.GOMAXPROCS(runtime.GOMAXPROCS(0) + load.Readers) // as beside a replay from the disk
	defer runtime.SetDefaultGOMAXPROCS()
	length := t.scaledDuration(2)
	if err := t.runPaced(ctx, live, report.BucketQuietP50, report.BucketQuietP99, func(ctx context.Context) error {
		return load.Sleep(ctx, length)
	}); err != nil {
		return err
	}
	if err := t.runPaced(ctx, live, report.BucketLiveP50, report.BucketLiveP99, func(ctx context.Context) error {
		start := time.Now()
		bytes, err := s.archive.Replay(ctx, limitedReplay, length)
		t.record(report.BucketLiveRate, perSecond(bytes, time.Since(start))/1e6)
		return err
	}); err != nil {
		return err
	}
	peak, err := s.process().PeakResident()
	t.record(report.BucketPeak, mebibytes(peak))
	return err
}
