package sim

import (
	"math/rand/v2"
	"time"

	"github.com/batching/batching"
)

// An Arrival is one request. A trace is a slice of them, in any order.
type Arrival struct {
	At       time.Duration // from the start of the run
	Size     int           // as from batching.WithSize; 0 counts as 1
	Key      int32         // as from batching.WithKey
	Priority batching.Priority
}

// MaxArrivals is the most that [Poisson] and [Bursty] return. They stop there.
const MaxArrivals = 50_000_000

// Poisson returns independent arrivals, at a mean rate a second, for a time. The
// same seed gives the same arrivals, and at another rate the same ones sped up.
func Poisson(rate float64, length time.Duration, seed uint64) []Arrival {
	return Bursty(rate, length, 1, 0, seed)
}

// Bursty returns arrivals at a mean rate a second that come in bursts of peak
// times that rate, with silence between. Bursts and silences have exponential
// lengths, the bursts with a mean of burst. With a peak of 1 or less, or no burst,
// it is [Poisson].
func Bursty(rate float64, length time.Duration, peak float64, burst time.Duration, seed uint64) []Arrival {
	if !(rate > 0) || length <= 0 {
		return nil
	}
	random := rand.New(rand.NewPCG(seed, 0))
	bursts := peak > 1 && burst > 0
	if !bursts {
		peak = 1
	}
	gap := float64(time.Second) / (rate * peak)
	arrivals := make([]Arrival, 0, int(min(rate*length.Seconds()*1.02+16, MaxArrivals)))
	for at := 0.0; len(arrivals) < MaxArrivals; {
		// A burst ends at a constant rate, so each gap is raced against its end.
		for step := random.ExpFloat64() * gap; ; step = random.ExpFloat64() * gap {
			end := step
			if bursts {
				end = random.ExpFloat64() * float64(burst)
			}
			if at += min(step, end); step <= end || at >= float64(length) {
				break
			}
			at += random.ExpFloat64() * float64(burst) * (peak - 1)
		}
		if at >= float64(length) {
			break
		}
		arrivals = append(arrivals, Arrival{At: time.Duration(at)})
	}
	return arrivals
}
