// Fitmemory prepares a pipeline on many rows, and prints how much memory and time
// that took. It is a command of its own since a process has only one peak.
//
// The graph fits a mean and then the variance about it, so the second phase needs
// every row again.
//
// Usage:
//
//	go run ./benchmarks/fitmemory [flags]
package main

import (
	"context"
	"flag"
	"fmt"
	"iter"
	"math"
	"math/rand/v2"
	"os"
	"runtime"
	"time"

	"github.com/batching/batching/pipeline"
)

func main() {
	var opts pipeline.Options
	rows := flag.Int("rows", 50_000_000, "rows to fit on")
	flag.StringVar(&opts.SpillDir, "dir", os.TempDir(), "`directory` for the rows; empty keeps them in memory")
	flag.BoolVar(&opts.CompressSpill, "compress", false, "compress the files")
	flag.Parse()

	start := time.Now()
	if err := fit(*rows, opts); err != nil {
		fmt.Fprintln(os.Stderr, "fitmemory:", err)
		os.Exit(1)
	}
	took := time.Since(start)
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats) // Sys never falls, so it is at least the peak
	fmt.Printf("%d rows in %v; at most %d MiB from the system\n", *rows, took.Round(time.Millisecond), stats.Sys>>20)
}

// fit also checks the result against a plain loop.
func fit(rows int, opts pipeline.Options) error {
	if rows < 1 {
		return fmt.Errorf("-rows is %d, and must be positive", rows)
	}
	x := pipeline.Input[float64]()
	squares := pipeline.Join(x, pipeline.Fit(x, mean), func(x, mean float64) (float64, error) {
		return (x - mean) * (x - mean), nil
	})
	variance := pipeline.Fit(squares, mean)
	g, err := pipeline.Build(x, variance, opts)
	if err != nil {
		return err
	}

	var sum, sumOfSquares float64
	g, err = g.Prepare(context.Background(), func(yield func(float64) bool) {
		rng := rand.NewPCG(1, 2)
		for range rows {
			x := float64(rng.Uint64() % 256)
			if sum, sumOfSquares = sum+x, sumOfSquares+x*x; !yield(x) {
				return
			}
		}
	})
	if err != nil {
		return err
	}
	got, err := pipeline.Fitted(g, variance)
	n := float64(rows)
	if want := sumOfSquares/n - sum/n*sum/n; err == nil && math.Abs(got-want) > 1e-3 {
		return fmt.Errorf("the variance is %v, want %v", got, want)
	}
	return err
}

func mean(_ context.Context, rows iter.Seq[float64]) (float64, error) {
	var sum, n float64
	for x := range rows {
		sum, n = sum+x, n+1
	}
	return sum / n, nil
}
