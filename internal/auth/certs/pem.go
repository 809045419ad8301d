package certs

import (
	"regexp"
	"strings"

	"skerry/internal/base/textfile"
)

// gap is what people's tools put between the parts of a PEM block: whitespace, byte order marks,
// and the escaped or continued line ends of a properties file.
const gap = `(?:[\s\pZ\x{feff}]|\\[nr]?)`

var (
	gaps = regexp.MustCompile(gap + `+`)
	// A body with a colon has the headers of an encrypted key, and is left alone.
	pemBlock = regexp.MustCompile(`-----BEGIN` + gap + `+([^-]+)-----([^-:]*)-----END` + gap + `+([^-]+)-----`)
)

// readPEM returns a file with each block laid out as encoding/pem wants it.
func readPEM(path string) (string, error) {
	text, err := textfile.Read(path)
	return pemBlock.ReplaceAllStringFunc(text, func(block string) string {
		parts := pemBlock.FindStringSubmatch(block)
		return strings.Join([]string{
			"",
			"-----BEGIN " + gaps.ReplaceAllString(parts[1], " ") + "-----",
			gaps.ReplaceAllString(parts[2], ""),
			"-----END " + gaps.ReplaceAllString(parts[3], " ") + "-----",
			"",
		}, "\n")
	}), err
}
