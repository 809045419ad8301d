package config

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode"

	"github.com/BurntSushi/toml"
)

var (
	unquotedText = regexp.MustCompile(`^\s*([\w.-]+|"[\w.-]+")\s*=\s*([^\s"'\[{#][^"'#]*?)\s*(#.*)?$`)
	unquotedList = regexp.MustCompile(`=\s*\[[^"'\]]*[A-Za-z:][^"'\]]*\]`)
	switchWord   = regexp.MustCompile(`(?i)^(true|false|yes|no|on)$`) // "off" is also an address
	secretLine   = regexp.MustCompile(
		`(?i)^[\w."-]*(password|secret|credentials|token|(secret|access)[_.-]?key)"?\s*[=:]|SCRAM-SHA-\d+:|:[^\s#]*@`)
)

// explain adds the fix to the syntax errors that people most often make.
func (d *document) explain(e toml.ParseError) problem {
	var raw string
	if n := e.Position.Line; n >= 1 && n <= len(d.lines) {
		raw = d.lines[n-1]
	}
	line, message := strings.TrimSpace(raw), strings.TrimSuffix(e.Message, ".")
	switch _, errAlone := decode(raw); {
	case strings.Contains(message, "UTF-8"):
		message += "; save the file as UTF-8"
	case strings.Contains(line, "\r"):
		message = "lines end in a bare carriage return; save the file with Unix or Windows line endings"
	case errAlone != nil:
		message = explainLine(raw, message)
	case strings.Contains(message, "already"):
		message = explainRepeat(line, message)
	}
	return problem{e.Position.Line, errors.New(message)}
}

// explainLine words the error for a line that is not TOML even by itself.
func explainLine(raw, message string) string {
	line := strings.TrimSpace(raw)
	switch match := unquotedText.FindStringSubmatch(line); {
	case strings.ContainsFunc(raw, isOddSpace):
		return "there is a non-breaking or invisible space, as text copied from a web page has; type the line again"
	case strings.ContainsAny(line, "“”‘’"):
		return `curly quotes are not TOML; use straight ones, "like these"`
	case secretLine.MatchString(line):
		return "this line is not valid TOML, and may hold a secret, so it is not shown; text needs quotes"
	case match != nil && switchWord.MatchString(match[2]):
		return match[1] + ": write true or false, in small letters"
	case match != nil:
		return fmt.Sprintf("%s: text needs quotes; write %s = %q", match[1], match[1], match[2])
	case unquotedList.MatchString(line):
		return `each text in a list needs quotes, ["like", "these"]`
	case strings.Contains(message, "cannot contain newlines") ||
		strings.Contains(message, "unexpected EOF") && strings.Count(line, `"`)%2 == 1:
		return "the closing quote is missing"
	case strings.Contains(message, "but got ';'") ||
		strings.Contains(message, "to end with a newline") && strings.HasSuffix(line, ","):
		return "a line ends after its value, with no ; or comma, and a comment begins with #"
	case strings.Contains(message, "invalid escape"):
		return message + `; put text that has a backslash in single quotes, 'like\.this'`
	case line != "" && !strings.Contains(line, "=") && !strings.HasPrefix(line, "["):
		return fmt.Sprintf("%.60q is not key = value, a [section] or a # comment", line)
	}
	return message
}

// explainRepeat words the error for a line that clashes with an earlier one, as when an example is pasted at the end
// of the file.
func explainRepeat(line, message string) string {
	header, _, _ := strings.Cut(line, "#")
	key, _, _ := strings.Cut(line, "=")
	switch s := findSection(strings.Trim(header, "[] \t")); {
	case s != nil && s.repeated():
		return fmt.Sprintf("this section may be repeated only if each is written %s", s.header())
	case s != nil:
		return s.header() + " is in the file twice; move these keys under the first, and remove this line"
	case strings.Contains(key, ".") && !strings.Contains(key, `"`):
		return message + "; remove one, or if one Kafka name begins with another, put both in quotes"
	}
	return message + "; remove one, or see whether a [section] line is missing or commented out above it"
}

func isOddSpace(r rune) bool {
	return r > unicode.MaxASCII && (unicode.IsSpace(r) || unicode.Is(unicode.Cf, r))
}
