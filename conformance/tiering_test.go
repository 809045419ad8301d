//go:build conformance

package conformance

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/minio/minio-go/v7"
	"github.com/twmb/franz-go/pkg/kgo"

	"skerry/internal/health"
	"skerry/internal/testkit/launch"
	"skerry/internal/testkit/s3test"
)

// TestTiering gives each case a bucket and a proxy of its own, on one MinIO.
func TestTiering(t *testing.T) {
	skipOnKafka(t)
	t.Parallel()
	store, err := launch.MinIO(t.Context(), t.TempDir())
	check(t, err)
	t.Cleanup(store.Kill)
	for name, test := range map[string]func(*testing.T, *site){
		"long-history": testLongHistory, "reads": testReadsAcrossTiers, "slow-bucket": testSlowBucket,
		"damaged-read": testDamagedRead,
		"restore":      testRestore, "lost-tail": testLostTail, "one-writer": testOneWriter, "sites": testSites,
		"read-only": testReadOnly,
		"faults":    testBucketFaults, "kills": testKillsDuringUploads, "refusals": testBucketRefusals,
		"bandwidth": testBandwidthCap,
		"deletion":  testDeletionReachesTheBucket,
		"unfence":   testTakingASiteBack, "one-sites-keys": testKeysForOneSite, "versioned": testVersionedBucket,
		"lost-object": testLostObject, "slips": testSlipsInTheConfiguration,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			check(t, store.Client.MakeBucket(t.Context(), name, minio.MakeBucketOptions{}))
			test(t, &site{
				Server: s3test.Front(t, store.Endpoint, name, launch.AccessKey, launch.SecretKey), direct: store.Client,
				name: "north-7", uploadInterval: "200ms", stallTimeout: longStall,
			})
		})
	}
}

// A busy server can miss shortStall, so it is only for a broker that meets a hang, and retries for ever.
const shortStall, longStall = "2s", "1m"

// A site is a bucket, and what its boxes are told about it.
type site struct {
	*s3test.Server
	direct         *minio.Client // past the proxy
	name           string
	uploadInterval string
	stallTimeout   string
	more           string // TOML, which starts under [kafka]
}

// config ends in the [tiering] section.
func (s *site) config() string {
	text := fmt.Sprintf("[kafka]\ngroup.initial.rebalance.delay.ms = 0\n%s%supload_interval = %q\nstall_timeout = %q\n",
		s.more, s.TOML(), s.uploadInterval, s.stallTimeout)
	if s.name != "" {
		text = fmt.Sprintf("site = %q\n%s", s.name, text)
	}
	return text
}

// elsewhere is the same site through a proxy of its own.
func (s *site) elsewhere(t *testing.T) *site {
	other := *s
	other.Server = s3test.Front(t, s.direct.EndpointURL().String(), s.Bucket, launch.AccessKey, launch.SecretKey)
	return &other
}

func (s *site) start(t *testing.T) *launch.Broker {
	t.Helper()
	return s.serve(t, t.TempDir())
}

// serve starts a broker that the test may kill.
func (s *site) serve(t *testing.T, dir string, args ...string) *launch.Broker {
	t.Helper()
	b := launchSkerry(t, launch.SkerryOptions{Dir: dir, Config: s.config(), Args: args})
	t.Cleanup(func() {
		b.Kill()
		if strings.Contains(b.LogText(), launch.SecretKey) {
			t.Error("the broker logged its secret key")
		}
	})
	return b
}

// restoreCommand prepares `skerry restore` for a new box in dir.
func (s *site) restoreCommand(t *testing.T, dir string, args ...string) *exec.Cmd {
	t.Helper()
	config := filepath.Join(dir, "broker.toml")
	check(t, os.WriteFile(config, []byte(s.config()), 0o600))
	return skerryCommand(t, append([]string{"restore", "--config", config}, args...)...)
}

// restore starts a spare box from the bucket alone.
func (s *site) restore(t *testing.T) *launch.Broker {
	t.Helper()
	dir := t.TempDir()
	output(t, s.restoreCommand(t, dir, "--force"))
	return s.serve(t, dir)
}

// replace kills a box, deletes its data, and restores it at the same address. It returns what restore printed.
func (s *site) replace(t *testing.T, b *launch.Broker) string {
	t.Helper()
	b.Kill()
	check(t, os.RemoveAll(b.DataDir))
	printed, err := s.restoreCommand(t, filepath.Dir(b.DataDir), "--force").CombinedOutput()
	if err != nil {
		t.Fatalf("restore: %v\n%s", err, printed)
	}
	check(t, b.Restart(t.Context()))
	return string(printed)
}

// reconfigure has a running broker read its configuration again.
func reconfigure(t *testing.T, b *launch.Broker, config string) {
	t.Helper()
	before := strings.Count(b.LogText(), "configuration reloaded")
	check(t, os.WriteFile(filepath.Join(filepath.Dir(b.DataDir), "broker.toml"), []byte(config), 0o600))
	check(t, syscall.Kill(b.PID(), syscall.SIGHUP))
	awaitLogged(t, b, "configuration reloaded", before+1)
}

// objects returns the bucket's objects, by key.
func (s *site) objects(t *testing.T) map[string]minio.ObjectInfo {
	t.Helper()
	objects := map[string]minio.ObjectInfo{}
	for object := range s.direct.ListObjectsIter(t.Context(), s.Bucket, minio.ListObjectsOptions{Recursive: true}) {
		check(t, object.Err)
		objects[object.Key] = object
	}
	return objects
}

// always spoils every request.
func always(fault s3test.Fault) func(*http.Request) s3test.Fault {
	return func(*http.Request) s3test.Fault { return fault }
}

func tieringReport(t *testing.T, b *launch.Broker) (report health.Report) {
	t.Helper()
	check(t, json.Unmarshal(adminPage(t, b, "/api/status"), &report))
	return report
}

// awaitTiering waits until the broker's account of its bucket passes a test.
func awaitTiering(t *testing.T, b *launch.Broker, what string, holds func(*health.Tiering) bool) {
	t.Helper()
	eventually(t, func() error {
		if status := tieringReport(t, b).Tiering; !holds(status) {
			return fmt.Errorf("still not %s: %+v", what, status)
		}
		return nil
	})
}

func awaitUploaded(t *testing.T, b *launch.Broker) {
	t.Helper()
	awaitTiering(t, b, "uploaded", func(s *health.Tiering) bool { return s.UpToDate })
}

// leavesTheDisk is the settings of a topic whose records stay local only until the bucket has them.
var leavesTheDisk = map[string]*string{"local.retention.ms": new("100")}

// awaitRemote waits until a topic's records are only in the bucket.
func awaitRemote(t *testing.T, b *launch.Broker, topic string) {
	t.Helper()
	admin, ctx := newAdmin(t, b), stepContext(t)
	end, err := offsetSum(admin.ListEndOffsets(ctx, topic))
	check(t, err)
	eventually(t, func() error {
		local, err := offsetSum(admin.ListLocalLogStartOffsets(ctx, topic))
		if err == nil && local < end {
			err = fmt.Errorf("%s ends at %d, and is local from %d", topic, end, local)
		}
		return err
	})
}

func valuesOf(records []*kgo.Record) (values []string) {
	for _, r := range records {
		values = append(values, string(r.Value))
	}
	return values
}

func textRecords(topic string, values ...string) (records []*kgo.Record) {
	for _, value := range values {
		records = append(records, &kgo.Record{Topic: topic, Value: []byte(value)})
	}
	return records
}

// transact writes values in one transaction, which stays open if end is nil.
func transact(t *testing.T, producer *kgo.Client, end *kgo.TransactionEndTry, topic string, values ...string) {
	t.Helper()
	check(t, producer.BeginTransaction())
	produce(t, producer, textRecords(topic, values...)...)
	if end != nil {
		check(t, producer.EndTransaction(stepContext(t), *end))
	}
}
