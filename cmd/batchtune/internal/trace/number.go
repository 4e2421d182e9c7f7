package trace

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// A Decimal is the mark before a number's fraction.
type Decimal string

// The decimal marks.
const (
	Point Decimal = "point"
	Comma Decimal = "comma"
)

// Decimals lists the decimal marks.
var Decimals = []Decimal{Point, Comma}

// A notation is a way to write numbers.
type notation struct {
	decimal     Decimal
	pointsGroup bool
}

func notations(f Format, t table) []notation {
	if f.Decimal != "" {
		return []notation{{f.Decimal, true}}
	}
	return []notation{{Point, false}, {Comma, t.pointsGroup}}
}

func (n notation) flag() string { return "-decimal " + string(n.decimal) }

var grouped = regexp.MustCompile(`^[-+]?[1-9]\d{0,2}(?:[.,'’\p{Zs}]\d{3})+$`)

// plain rewrites a number with no more than a sign, digits and a decimal point.
func (n notation) plain(cell string) (string, bool) {
	if isDigits(cell) {
		return cell, cell != ""
	}
	mark := "."
	if n.decimal == Comma {
		if mark = ","; !n.pointsGroup && strings.Contains(cell, ".") {
			return "", false
		}
	}
	whole, fraction, _ := strings.Cut(cell, mark)
	if unsigned := strings.TrimLeft(whole, "+-"); !isDigits(unsigned) && grouped.MatchString(whole) {
		whole = whole[:len(whole)-len(unsigned)] + Fold(unsigned)
	}
	if fraction != "" {
		whole += "." + fraction
	}
	if strings.Trim(whole, "0123456789+-.eE") != "" { // ParseFloat would take NaN, and hexadecimal
		return "", false
	}
	value, err := strconv.ParseFloat(whole, 64)
	if strings.ContainsAny(whole, "eE") {
		whole = strconv.FormatFloat(value, 'f', -1, 64)
	}
	return whole, err == nil
}

func isDigits(s string) bool {
	return !strings.ContainsFunc(s, func(r rune) bool { return r < '0' || r > '9' })
}

// wholeNumbers is the spelling of sizes.
type wholeNumbers struct{ notation }

func sizeColumn(f Format, t table) column {
	c := column{role: "size", want: fmt.Sprintf("a whole number from 0 to %d", MaxSize)}
	for _, n := range notations(f, t) {
		c.allow(wholeNumbers{n})
	}
	return c
}

func (wholeNumbers) describe() string { return "whole numbers" }

func (w wholeNumbers) parse(cell string) (int64, bool) {
	number, ok := w.plain(cell)
	whole, fraction, _ := strings.Cut(number, ".")
	size, err := strconv.ParseInt(whole, 10, 64)
	return size, ok && err == nil && strings.Trim(fraction, "0") == "" && 0 <= size && size <= MaxSize
}
