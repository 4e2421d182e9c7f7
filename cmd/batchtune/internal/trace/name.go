package trace

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// ParseName checks a model's name, and returns it with single plain spaces and
// composed accents, so that names that look alike are one.
func ParseName(name string) (string, error) {
	switch name = strings.Join(strings.Fields(norm.NFC.String(name)), " "); {
	case name == "":
		return "", errors.New("the model has no name")
	case len(name) > MaxNameBytes:
		return "", fmt.Errorf("the model's name %s is longer than %d bytes", quote(name), MaxNameBytes)
	case strings.ContainsRune(name, utf8.RuneError):
		return "", fmt.Errorf("the model's name %s is not UTF-8; save the file as that", quote(name))
	default:
		return name, nil
	}
}

// Fold drops all of a name that varies with habit: case, spaces and punctuation.
func Fold(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, name)
}

// List quotes the first few names, for a message.
func List(names []string) string {
	const most = 8
	var quoted []string
	for _, name := range names[:min(len(names), most)] {
		quoted = append(quoted, quote(name))
	}
	if len(names) > most {
		quoted = append(quoted, fmt.Sprintf("%d more", len(names)-most))
	}
	return strings.Join(quoted, ", ")
}

// quote makes a piece of a file short and safe enough for a message.
func quote(s string) string {
	const most = 80
	if utf8.RuneCountInString(s) > most {
		return fmt.Sprintf("%.*q...", most, s)
	}
	return fmt.Sprintf("%q", s)
}
