package main

import (
	"math"
	"testing"
	"time"

	"github.com/batching/batching/internal/core"
)

func TestOverloadLosesAndLeaksNothing(t *testing.T) {
	core.Checking.Store(true)
	defer core.Checking.Store(false)
	if err := run(config{calls: 100_000, seed: 1, limit: 20 * time.Second}, t.Output()); err != nil {
		t.Error(err)
	}
}

func TestTimeLimitEndsTheRun(t *testing.T) {
	if err := run(config{calls: math.MaxInt64, seed: 2, limit: 50 * time.Millisecond}, t.Output()); err != nil {
		t.Error(err)
	}
}
