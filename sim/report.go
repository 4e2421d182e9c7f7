package sim

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/batching/batching/internal/core"
)

// A Report says how a run went, after its warm-up.
type Report struct {
	Duration  time.Duration // until the last arrival or the end of the last batch
	Workers   int
	WorkerUse float64       // the part of the workers' time that batches took, from 0 to 1
	Queues    []QueueReport // like Config.Models
}

// A QueueReport says how one model's requests went.
type QueueReport struct {
	Name string

	// Each request is served or is one of the five below.
	Requests, Served int
	OnTime           int // served within the model's target

	Full, TooLarge, TooLate int // refused on arrival
	Evicted, Expired        int // admitted, and then given up

	// The latency of those served, from arrival to the end of their batch.
	Mean, P50, P90, P99, Max time.Duration

	Batches    int
	BatchSizes map[int]int // the number of batches, by their items
	Items      int         // in the batches
	Size       int64       // their summed sizes
	Padding    int64       // what padding added to that
	WorkerUse  float64     // this model's part of Report.WorkerUse
}

// Refused returns the number of requests that were not served.
func (r QueueReport) Refused() int { return r.Requests - r.Served }

// OnTimeShare returns the part of all requests that were served on time, or 1 if
// there were none.
func (r QueueReport) OnTimeShare() float64 {
	if r.Requests == 0 {
		return 1
	}
	return float64(r.OnTime) / float64(r.Requests)
}

// MeanBatchSize returns the mean number of items in a batch.
func (r QueueReport) MeanBatchSize() float64 { return float64(r.Items) / float64(max(r.Batches, 1)) }

// A tally is a QueueReport in the making.
type tally struct {
	QueueReport
	rejected  [core.NumCauses]int
	latencies []time.Duration
	busy      float64 // nanoseconds
	end       time.Duration
}

func (t *tally) refuse(v core.Verdict) {
	switch v {
	case core.TooLarge:
		t.TooLarge++
	case core.TooLate:
		t.TooLate++
	default:
		t.Full++
	}
}

func (t *tally) count(b *BatchRecord, arrivals []Arrival, warmup time.Duration) {
	for _, i := range b.Requests {
		if at := arrivals[i].At; at >= warmup {
			t.latencies = append(t.latencies, b.End-at)
		}
	}
	t.busy += float64(max(b.End-max(b.Start, warmup), 0))
	t.end = max(t.end, b.End)
	if b.Start < warmup {
		return
	}
	if t.BatchSizes == nil {
		t.BatchSizes = map[int]int{}
	}
	t.BatchSizes[b.Items]++
	t.Batches++
	t.Items += b.Items
	t.Size += int64(b.Size)
	t.Padding += int64(b.Padding)
}

func (s *server) report() Report {
	r := Report{Workers: len(s.workers)}
	for _, q := range s.queues {
		end := q.tally.end
		if q.next > 0 {
			q.next--
			end = max(end, q.Arrivals[q.upcoming()].At)
		}
		r.Duration = max(r.Duration, end-max(s.Warmup, 0))
	}
	for _, q := range s.queues {
		qr := q.report()
		qr.WorkerUse = q.tally.busy / float64(r.Workers) / float64(max(r.Duration, 1))
		r.WorkerUse += qr.WorkerUse
		r.Queues = append(r.Queues, qr)
	}
	return r
}

func (q *queue) report() QueueReport {
	t := &q.tally
	r := t.QueueReport
	r.Name, r.Served = q.Options.Name, len(t.latencies)
	r.Evicted, r.Expired = t.rejected[core.Evicted], t.rejected[core.Expired]
	r.Requests = r.Served + r.Full + r.TooLarge + r.TooLate + r.Evicted + r.Expired
	if r.Served == 0 {
		return r
	}

	target, sum := cmp.Or(q.Target, q.Options.LatencyTarget, math.MaxInt64), 0.0
	for _, d := range t.latencies {
		if sum += float64(d); d <= target {
			r.OnTime++
		}
	}
	r.Mean = time.Duration(sum / float64(r.Served))
	rest, below := t.latencies, 0
	for _, p := range []struct {
		percent int
		value   *time.Duration
	}{{50, &r.P50}, {90, &r.P90}, {99, &r.P99}} {
		rank := int((int64(r.Served)*int64(p.percent)+99)/100) - 1 // nearest rank, from 0
		selectNth(rest, rank-below)
		rest, below = rest[rank-below:], rank
		*p.value = rest[0]
	}
	r.Max = slices.Max(rest)
	return r
}

// selectNth moves the nth smallest to s[n], with no smaller one after it. It takes
// linear time, where sorting would take a third of a run.
func selectNth(s []time.Duration, n int) {
	for rounds := 0; len(s) > 16 && rounds < 64; rounds++ {
		a, b, c := s[0], s[len(s)/2], s[len(s)-1]
		pivot := max(min(a, b), min(max(a, b), c))
		i, j := 0, len(s)-1
		for i <= j {
			for s[i] < pivot {
				i++
			}
			for s[j] > pivot {
				j--
			}
			if i <= j {
				s[i], s[j] = s[j], s[i]
				i, j = i+1, j-1
			}
		}
		switch {
		case n <= j:
			s = s[:j+1]
		case n >= i:
			s, n = s[i:], n-i
		default:
			return
		}
	}
	slices.Sort(s)
}
