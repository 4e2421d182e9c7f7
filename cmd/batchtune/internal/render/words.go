// Package render writes a study as text, Go, JSON and a web page.
package render

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/batching/batching/cmd/batchtune/internal/study"
	"github.com/batching/batching/sim"
)

// summary says what the load is.
func summary(s *study.Study) string {
	w := s.Workload
	text := count(w.Requests(), "request")
	if len(w) > 1 {
		text += " for " + count(len(w), "model")
	}
	if length := w.Length(); length > 0 {
		return fmt.Sprintf("%s in %s, or %s a second.", text, duration(length), number(float64(w.Requests())/length.Seconds()))
	}
	return text + ", all at once."
}

// verdict says whether the target is met, in a headline and further sentences.
func verdict(s *study.Study) (headline string, details []string) {
	best, goal := s.Best(), s.Goal
	workers := count(best.Workers, "worker")
	switch {
	case s.Verdict() == study.Met:
		headline = fmt.Sprintf("The target is met with %s.", workers)
	case s.Verdict() == study.Barely:
		headline = fmt.Sprintf("The target is met with %s, but not with %v%% more load.", workers, goal.Headroom)
	case s.Search == nil:
		headline = fmt.Sprintf("The target is not met with %s.", workers)
	default:
		headline = fmt.Sprintf("No setting that was tried meets the target with up to %s.", workers)
	}

	aim := fmt.Sprintf("The goal is %v%% of requests within %v", goal.OnTime, s.Workload[0].Target)
	if len(s.Workload) > 1 {
		aim = fmt.Sprintf("The goal is %v%% of each model's requests within its target", goal.OnTime)
	}
	if goal.Headroom > 0 {
		aim += fmt.Sprintf(", also with %v%% more load", goal.Headroom)
	}
	details = []string{aim + "."}
	if s.Search != nil {
		details = append(details, findings(s)...)
	}
	return headline, details
}

func findings(s *study.Study) []string {
	search := s.Search
	tried := "Of " + count(search.Settings, "setting") + " tried, "
	switch {
	case search.Hopeless != nil:
		m := &s.Workload[search.Hopeless[0]]
		return []string{fmt.Sprintf("No number of workers helps: too many requests for %s are too large, or take over %v alone.", m.Title(), m.Target)}
	case s.Verdict() == study.Met && s.Best().Workers == 1:
		return nil
	case s.Verdict() == study.Met:
		return []string{tried + "none reaches it with fewer workers."}
	case search.Needed > 0:
		return []string{fmt.Sprintf("That takes %s: run again with -workers %d.", count(search.Needed, "worker"), search.Needed)}
	default:
		return []string{tried + "none reaches it with more workers either."}
	}
}

// codeTitle introduces the Go for the best setting.
func codeTitle(s *study.Study) string {
	switch {
	case s.Search == nil:
		return "This setting, in Go"
	case s.Verdict() == study.Missed:
		return fmt.Sprintf("The closest setting (%s), in Go", s.Best().Label)
	default:
		return fmt.Sprintf("The best setting (%s), in Go", s.Best().Label)
	}
}

// name keeps a model's name from being taken for more than text: one with control
// characters, or marks that turn the direction of writing, is quoted with escapes.
func name(s string) string {
	if strings.ContainsFunc(s, func(r rune) bool { return !strconv.IsGraphic(r) }) {
		return strconv.QuoteToGraphic(s)
	}
	return s
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return integer(n) + " " + noun
}

// integer groups the digits of a number that is not negative.
func integer(n int) string {
	if n < 1000 {
		return strconv.Itoa(n)
	}
	return fmt.Sprintf("%s,%03d", integer(n/1000), n%1000)
}

// number keeps three digits, and all before the point.
func number(x float64) string {
	if x >= 100 {
		return integer(int(math.Round(min(x, 1e18))))
	}
	return strconv.FormatFloat(x, 'g', 3, 64)
}

// duration keeps three digits.
func duration(d time.Duration) string {
	unit := time.Duration(1)
	for d/unit >= 1000 {
		unit *= 10
	}
	return d.Round(unit).String()
}

func percent(share float64) string { return fmt.Sprintf("%.0f%%", 100*share) }

// onTime rounds down, so that a near miss never looks like the goal.
func onTime(q sim.QueueReport) string {
	if q.Requests == 0 {
		return none
	}
	hundredths := int64(q.OnTime) * 10_000 / int64(q.Requests)
	return fmt.Sprintf("%d.%02d%%", hundredths/100, hundredths%100)
}

// none stands in a cell that has no value.
const none = "-"
