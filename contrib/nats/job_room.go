package batchingnats

import (
	"math"

	"github.com/batching/batching"
)

// A jobQueue is a stage that knows its room, as a [batching.Batcher] does.
type jobQueue interface {
	Capacity() int
	Stats() batching.Stats
}

// jobCalls is the number of pulls that share a worker's room, so that the stage has work
// from one while the other is on its way.
const jobCalls = 2

// jobQueueRoom returns how many jobs to pull for a queue with the given capacity and stats,
// of which toCompute are pulled already.
//
// Capacity is in size units, and a job's size is unknown until it is in the queue, so the
// mean of the items so far stands in. Nor does it count the jobs on their way to the
// queue: those are what toCompute exceeds the queue's contents by.
func jobQueueRoom(capacity int, stats batching.Stats, toCompute int) int {
	if capacity <= 0 || stats.Waiting > 0 {
		return 0
	}
	free, running, timely := min(capacity, math.MaxInt32), 0, math.MaxInt32
	if stats.Items > 0 {
		items := func(size float64) int {
			return int(size * float64(stats.Items) / float64(max(stats.Size, stats.Items)))
		}
		free, timely = items(float64(free)), max(items(jobTimelySize(stats)), jobCalls)
		running = int(int64(stats.Running) * stats.Items / max(stats.Batches.Total(), 1))
	} else if toCompute > stats.Enqueued { // of sizes that could be anything
		return 0
	}
	if stats.Enqueued == 0 {
		free = max(free, 1)
	}
	onTheirWay := max(toCompute-stats.Enqueued-running, 0)
	return min(free-onTheirWay, (free+stats.Enqueued+jobCalls-1)/jobCalls, timely-toCompute, timely/jobCalls)
}

// jobTimelySize returns the summed sizes of the jobs that are worth holding for a queue. One
// with a LatencyTarget refuses what is more than a few batches from a worker, whatever its
// capacity. There is some to spare, or it would never learn of larger batches.
func jobTimelySize(stats batching.Stats) float64 {
	if stats.Batches.Target == 0 && len(stats.Costs) == 0 {
		return math.MaxInt32
	}
	largest := stats.MeanBatchSize()
	for _, cost := range stats.Costs {
		largest = max(largest, float64(cost.Size))
	}
	return min(2*largest*float64(max(stats.Running, 1)+1), math.MaxInt32)
}
