package s3

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/lifecycle"
)

// Rules is what a bucket's own settings do to the objects under a prefix.
type Rules struct {
	// Versioned means that a deletion only hides an object.
	Versioned bool
	// Unread means that the keys may not read the lifecycle rules, so the fields below say nothing.
	Unread bool
	// ExpiresVersions means that a rule removes what deletions have hidden.
	ExpiresVersions bool
	// Harmful has the ids of the rules that delete or archive objects that are in use.
	Harmful []string
}

// SawVersion reports whether any answer has named a version of an object. It is only a
// hint, since some servers without versioning do so too.
func (s *Bucket) SawVersion() bool { return s.counters.sawVersion.Load() }

// Rules asks once. Keys need no right to read the settings, so a refusal is no error and counts as no failure.
func (s *Bucket) Rules(ctx context.Context, prefix string) (rules Rules, err error) {
	c, err := s.currentSession()
	if err != nil {
		return rules, err
	}
	versioning, err := c.GetBucketVersioning(ctx, s.settings.Bucket)
	rules.Versioned = versioning.Enabled() || versioning.Suspended()
	if err != nil {
		if transient, err := s.explain(c, err); transient {
			return rules, err
		}
		rules.Versioned = s.SawVersion()
	}
	set, err := c.GetBucketLifecycle(ctx, s.settings.Bucket)
	if err != nil {
		answer, refused := errors.AsType[minio.ErrorResponse](err)
		if transient, err := s.explain(c, err); transient && refused {
			return rules, err
		}
		rules.Unread = answer.Code != "NoSuchLifecycleConfiguration"
		return rules, ctx.Err()
	}
	for _, rule := range set.Rules {
		rules.add(rule, prefix)
	}
	return rules, nil
}

func (r *Rules) add(rule lifecycle.Rule, prefix string) {
	filter := rule.RuleFilter
	if rule.Status != "Enabled" || !filter.Tag.IsEmpty() || len(filter.And.Tags) > 0 { // Our objects have no tags.
		return
	}
	scope := cmp.Or(rule.Prefix, filter.Prefix, filter.And.Prefix)
	coversAll := strings.HasPrefix(prefix, scope)
	if coversAll && rule.NoncurrentVersionExpiration.NoncurrentDays > 0 {
		r.ExpiresVersions = true
	}
	expires := !rule.Expiration.IsDaysNull() || !rule.Expiration.IsDateNull() || rule.AllVersionsExpiration.Days > 0
	// An object in these classes cannot be read until somebody has asked for it back.
	archives := rule.Transition.StorageClass == "GLACIER" || rule.Transition.StorageClass == "DEEP_ARCHIVE"
	if (expires || archives) && (coversAll || strings.HasPrefix(scope, prefix)) {
		r.Harmful = append(r.Harmful, rule.ID)
	}
}
