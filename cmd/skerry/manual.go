//go:build manual

package main

import (
	"errors"
	"io"
	"log"
	"os"
	"path/filepath"

	"github.com/spf13/cobra/doc"
)

// Built with this file, the program only writes its man pages and completions under the
// directory that its argument names. The tag keeps their generator out of the real binary.
func init() {
	if err := writeManual(os.Args[1]); err != nil {
		log.Fatal(err)
	}
	os.Exit(0)
}

func writeManual(share string) error {
	root := rootCommand()
	root.DisableAutoGenTag = true
	root.InitDefaultCompletionCmd()
	for path, generate := range map[string]func(io.Writer) error{
		"bash-completion/completions/skerry":    func(w io.Writer) error { return root.GenBashCompletionV2(w, true) },
		"fish/vendor_completions.d/skerry.fish": func(w io.Writer) error { return root.GenFishCompletion(w, true) },
		"zsh/site-functions/_skerry":            root.GenZshCompletion,
	} {
		if err := writeFile(filepath.Join(share, path), generate); err != nil {
			return err
		}
	}
	pages := filepath.Join(share, "man/man1")
	if err := os.MkdirAll(pages, 0o755); err != nil {
		return err
	}
	return doc.GenManTree(root, &doc.GenManHeader{Source: "Skerry", Manual: "Skerry Manual"}, pages)
}

func writeFile(path string, generate func(io.Writer) error) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	return errors.Join(generate(file), file.Close())
}
