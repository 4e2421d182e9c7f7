package main

import (
	"fmt"
	"time"

	"github.com/batching/batching/examples/onnx/internal/silero"
)

func (c comparison) printHeading() {
	path := "HTTP is not included"
	if c.overHTTP {
		path = "HTTP and its clients are included"
	}
	fmt.Fprintf(c.out, "Each stream sends a frame every %v. Streams are sustained if %g%% of their frames\n", silero.FrameTime, 100*requiredShare)
	fmt.Fprintf(c.out, "are answered within %v. Devices: %d. %s.\n\n", c.within, len(c.devices), path)
	c.printRow("streams (in time)", "unbatched", "batched")
}

func (c comparison) printRound(single, batched trial) {
	cell := func(t trial) string {
		// Rounded down, so that a failure never shows as the required share.
		return fmt.Sprintf("%d (%5.1f%%)", t.streams, float64(int(1000*t.inTime()))/10)
	}
	c.printRow("", cell(single), cell(batched))
}

func (c comparison) printResult(single, batched trial) {
	row := func(name, format string, value func(trial) float64) {
		c.printRow(name, fmt.Sprintf(format, value(single)), fmt.Sprintf(format, value(batched)))
	}
	fmt.Fprintln(c.out)
	row("real-time streams", "%.0f", func(t trial) float64 { return float64(t.streams) })
	if single.streams == 0 || batched.streams == 0 {
		fmt.Fprintln(c.out, "\nA side sustained none of its trials. Try a quieter machine, or a longer -within.")
		return
	}
	row("frames in time, %", "%.1f", func(t trial) float64 { return 100 * t.inTime() })
	row("p50 latency, ms", "%.1f", func(t trial) float64 { return t.percentile(50) })
	row("p99 latency, ms", "%.1f", func(t trial) float64 { return t.percentile(99) })
	row("mean batch size", "%.1f", func(t trial) float64 { return t.meanBatch })
	fmt.Fprintf(c.out, "\nBatching sustained %.2fx the streams.\n", float64(batched.streams)/float64(single.streams))
}

func (c comparison) printRow(name, single, batched string) {
	fmt.Fprintf(c.out, "%-18s %15s %15s\n", name, single, batched)
}

// percentile returns a latency in milliseconds among all the frames that were due,
// of which at least p percent must have been in time.
func (t trial) percentile(p int) float64 {
	return float64(t.latencies[(t.due*p+99)/100-1]) / float64(time.Millisecond)
}
