package main

import (
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/batching/batching/examples/internal/mnist"
)

// A result is what was measured on one side.
type result struct {
	replies       []reply
	elapsed       time.Duration
	meanBatchSize float64
}

// report prints two results side by side, given the true digit of each query.
// It returns an error if any image got two different answers.
func report(w io.Writer, digits []uint8, unbatched, batched result) error {
	// The slower side may not get to every image. Judge both on the same ones.
	var common []int
	first, second := unbatched.answers(), batched.answers()
	for query := range first {
		if _, ok := second[query]; ok {
			common = append(common, query)
		}
	}

	fmt.Fprintf(w, "%-18s%11s%11s\n", "", "unbatched", "batched")
	row := func(name string, value func(result) float64, decimals int) {
		fmt.Fprintf(w, "%-18s%11.*f%11.*f\n", name, decimals, value(unbatched), decimals, value(batched))
	}
	row("requests a second", result.throughput, 0)
	row("p50 latency, ms", func(r result) float64 { return r.latencyMillis(50) }, 1)
	row("p99 latency, ms", func(r result) float64 { return r.latencyMillis(99) }, 1)
	row("mean batch size", func(r result) float64 { return r.meanBatchSize }, 1)
	row("accuracy, %", func(r result) float64 { return r.accuracyPercent(common, digits) }, 1)
	fmt.Fprintf(w, "\nBatching gave %.1fx the throughput.\n", batched.throughput()/unbatched.throughput())

	for _, r := range slices.Concat(unbatched.replies, batched.replies) {
		if other, ok := first[r.query]; ok && r.match != other {
			return fmt.Errorf("answers differ: image %d got both %+v and %+v", r.query, other, r.match)
		}
	}
	fmt.Fprintf(w, "Answers were identical on all %d images that both sides classified.\n", len(common))
	return nil
}

// answers returns the last answer to each query.
func (r result) answers() map[int]mnist.Match {
	answers := make(map[int]mnist.Match)
	for _, reply := range r.replies {
		answers[reply.query] = reply.match
	}
	return answers
}

func (r result) throughput() float64 { return float64(len(r.replies)) / r.elapsed.Seconds() }

// within returns the number of answers that took at most limit.
func (r result) within(limit time.Duration) (n int) {
	for _, reply := range r.replies {
		if reply.latency <= limit {
			n++
		}
	}
	return n
}

// latencyMillis returns a percentile of the latencies, by nearest rank, or 0.
func (r result) latencyMillis(percentile int) float64 {
	if len(r.replies) == 0 {
		return 0
	}
	latencies := make([]time.Duration, len(r.replies))
	for i, reply := range r.replies {
		latencies[i] = reply.latency
	}
	slices.Sort(latencies)
	rank := (len(latencies)*percentile + 99) / 100
	return latencies[rank-1].Seconds() * 1000
}

func (r result) accuracyPercent(queries []int, digits []uint8) float64 {
	answers, right := r.answers(), 0
	for _, query := range queries {
		if answers[query].Digit == digits[query] {
			right++
		}
	}
	return 100 * float64(right) / float64(len(queries))
}
