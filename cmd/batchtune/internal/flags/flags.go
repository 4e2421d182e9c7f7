// Package flags defines flags whose values are checked as they are set, with
// errors that say what would be right. A flag's default is what its variable holds.
package flags

import (
	"errors"
	"flag"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// MaxDuration is the longest time that a flag takes.
const MaxDuration = 24 * time.Hour

// Number defines a flag for a number from lo to hi.
func Number[N int | float64](fs *flag.FlagSet, p *N, name string, lo, hi N, usage string) {
	define(fs, p, name, usage, func(s string) (N, error) { return ParseNumber(s, lo, hi) })
}

// Percent defines a flag for a number from lo to hi, which may end in %.
func Percent(fs *flag.FlagSet, p *float64, name string, lo, hi float64, usage string) {
	define(fs, p, name, usage, func(s string) (float64, error) { return ParseNumber(strings.TrimSuffix(s, "%"), lo, hi) })
}

// Duration defines a flag for a time from 0 to [MaxDuration].
func Duration(fs *flag.FlagSet, p *time.Duration, name, usage string) {
	define(fs, p, name, usage, ParseDuration)
}

// Choice defines a flag for one of a few words, in any letter case.
func Choice[S ~string](fs *flag.FlagSet, p *S, name string, choices []S, usage string) {
	var words []string
	for _, c := range choices {
		words = append(words, string(c))
	}
	list := strings.Join(words, ", ")
	define(fs, p, name, usage+": "+list, func(s string) (S, error) {
		i := slices.IndexFunc(words, func(w string) bool { return strings.EqualFold(w, s) })
		if i < 0 {
			return "", fmt.Errorf("must be one of %s", list)
		}
		return choices[i], nil
	})
}

func define[T comparable](fs *flag.FlagSet, p *T, name, usage string, parse func(string) (T, error)) {
	if *p != *new(T) {
		usage += fmt.Sprintf(" (default %v)", *p)
	}
	fs.Func(name, usage, func(s string) (err error) {
		*p, err = parse(s)
		return err
	})
}

// ParseNumber reads a number from lo to hi.
func ParseNumber[N int | float64](s string, lo, hi N) (N, error) {
	x, err := strconv.ParseFloat(strings.TrimSpace(s), 64)
	switch {
	case err != nil || !(float64(lo) <= x && x <= float64(hi)):
		return 0, fmt.Errorf("must be a number from %v to %v", lo, hi)
	case float64(N(x)) != x:
		return 0, errors.New("must be a whole number")
	default:
		return N(x), nil
	}
}

// ParseDuration reads a time from 0 to [MaxDuration].
func ParseDuration(s string) (time.Duration, error) {
	d, err := time.ParseDuration(strings.Join(strings.Fields(s), ""))
	if err != nil || d < 0 || d > MaxDuration {
		return 0, errors.New("must be a time from 0 to 24h, with its unit, as in 1.5ms")
	}
	return d, nil
}
