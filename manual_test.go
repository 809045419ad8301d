// Package skerry has no code. Its test checks the manual, whose pages are at the top of the tree and in docs.
package skerry

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const sourceRoots = "bench|cmd|conformance|docs|ebpf|internal|packaging|protocol|server|storage|tiering"

var (
	fencedCode  = regexp.MustCompile("(?ms)^```.*?^```")
	heading     = regexp.MustCompile(`(?m)^#+ (.*)$`)
	link        = regexp.MustCompile(`\]\(([^)#]*)#?([^)]*)\)`)
	punctuation = regexp.MustCompile(`[^\w -]`)
	sourcePath  = regexp.MustCompile("[` ](?:\\./)?((?:" + sourceRoots + `)/[\w./*-]*[\w*])`)
)

func TestEveryLinkLeadsSomewhere(t *testing.T) {
	for _, page := range slices.Concat(glob(t, "*.md"), glob(t, "docs/*.md"), glob(t, "docs/*/*.md")) {
		for _, match := range link.FindAllStringSubmatch(prose(t, page), -1) {
			file, anchor, target := match[1], match[2], page
			if strings.Contains(file, "://") {
				continue
			}
			if file != "" {
				target = filepath.Join(filepath.Dir(page), file)
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: %v", page, err)
			} else if anchor != "" && !slices.Contains(anchors(t, target), anchor) {
				t.Errorf("%s: %s has no heading for #%s", page, target, anchor)
			}
		}
	}
}

func TestEverySourcePathExists(t *testing.T) {
	for _, page := range slices.Concat(glob(t, "*.md"), glob(t, "docs/*.md"), glob(t, "docs/*/*.md")) {
		text, err := os.ReadFile(page)
		if err != nil {
			t.Fatal(err)
		}
		for _, match := range sourcePath.FindAllStringSubmatch(string(text), -1) {
			found, _ := filepath.Glob(match[1])
			if len(found) == 0 && match[1] != "bench/results" { // The benchmark makes that folder.
				t.Errorf("%s names %s, which does not exist", page, match[1])
			}
		}
	}
}

func TestTheIndexListsEveryPage(t *testing.T) {
	const index = "docs/README.md"
	if !strings.Contains(prose(t, "README.md"), "]("+index+")") {
		t.Errorf("README.md has no link to %s", index)
	}
	rows := prose(t, index)
	for _, page := range slices.Concat(glob(t, "docs/*.md"), glob(t, "docs/*/*.md")) {
		if page != index && !strings.Contains(rows, "]("+strings.TrimPrefix(page, "docs/")+") |") {
			t.Errorf("%s has no row for %s", index, page)
		}
	}
}

func glob(t *testing.T, pattern string) []string {
	t.Helper()
	files, err := filepath.Glob(pattern)
	if len(files) == 0 {
		t.Fatalf("nothing matches %s: %v", pattern, err)
	}
	return files
}

// prose returns a page without its blocks of code, whose comments look like headings.
func prose(t *testing.T, page string) string {
	t.Helper()
	text, err := os.ReadFile(page)
	if err != nil {
		t.Fatal(err)
	}
	return fencedCode.ReplaceAllString(string(text), "")
}

// anchors returns the names that GitHub gives to a page's headings.
func anchors(t *testing.T, page string) (names []string) {
	t.Helper()
	for _, match := range heading.FindAllStringSubmatch(prose(t, page), -1) {
		names = append(names, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-"))
	}
	return names
}
