// Soak overloads a pool in real time, and checks that every call is accounted
// for and that nothing leaks.
//
//	go run -race ./internal/soak
//
// Hundreds of callers use every method of every kind of queue, with keys,
// priorities, deadlines and cancellations. The callbacks fail, panic and call
// runtime.Goexit, and the queues are reconfigured, closed, shut down and replaced
// all the while, and observers come and go. The command stops by itself, and its exit
// status is 1 if a promise was broken.
//
// The seed fixes each goroutine's choices, but not how they interleave.
package main

import (
	"flag"
	"fmt"
	"os"
	"runtime/pprof"
	"time"
)

// grace is how long the pool may take to drain before it counts as hung.
const grace = time.Minute

func main() {
	var cfg config
	flag.Int64Var(&cfg.calls, "calls", 10_000_000, "stop after this many calls")
	flag.Uint64Var(&cfg.seed, "seed", 1, "seed of the random choices")
	flag.DurationVar(&cfg.limit, "limit", 15*time.Minute, "stop after this long, even if calls remain")
	flag.Parse()
	if cfg.calls < 1 || cfg.limit <= 0 || flag.NArg() > 0 {
		fmt.Fprintln(os.Stderr, "soak: -calls and -limit must be positive, and there are no arguments")
		os.Exit(2)
	}

	watchdog := time.AfterFunc(max(cfg.limit, cfg.limit+grace), func() { // the sum may overflow
		fmt.Fprintf(os.Stderr, "soak: still running %v after the time limit\n", grace)
		_ = pprof.Lookup("goroutine").WriteTo(os.Stderr, 1)
		os.Exit(1)
	})
	err := run(cfg, os.Stdout)
	watchdog.Stop()
	if err != nil {
		fmt.Fprintf(os.Stderr, "soak: FAIL with seed %d\n%v\n", cfg.seed, err)
		os.Exit(1)
	}
	fmt.Println("ok")
}
