package render

import (
	"fmt"

	"github.com/batching/batching/cmd/batchtune/internal/study"
)

// sizeFigure shows in how large a batch the requests ran, stacked by model.
func sizeFigure(s *study.Study) (figure, error) {
	const mostBars = 64
	queues := s.Best().Report.Queues
	largest := 1
	for _, q := range queues {
		for size := range q.BatchSizes {
			largest = max(largest, size)
		}
	}
	width := (largest + mostBars - 1) / mostBars
	counts := make([][mostBars]int, len(palette))
	for i, q := range queues {
		for size, n := range q.BatchSizes {
			counts[hue(i)][(size-1)/width] += size * n
		}
	}

	bars, highest := boxes{gap: 1}, 1
	for bar := range mostBars {
		left, below := float64(bar*width)+0.5, 0
		for h, c := range palette {
			if n := counts[h][bar]; n > 0 {
				bars.all = append(bars.all, box{left, left + float64(width), float64(below), float64(below + n), c})
				below += n
			}
		}
		highest = max(highest, below)
	}
	p := newPlot("items in the batch", "requests served in such batches")
	p.Add(bars)
	p.X.Min, p.X.Max = 0.5, float64(max(largest+width-1, 8))+0.5
	p.Y.Min, p.Y.Max = 0, 1.05*float64(highest)
	p.X.Tick.Marker, p.Y.Tick.Marker = roundTicks{least: 1}, roundTicks{least: 1}
	return figure{Title: "Batch sizes", Caption: under(s), Keys: modelKeys(s)}.drawn(p, 180)
}

func under(s *study.Study) string { return fmt.Sprintf("Under the setting “%s”.", s.Best().Label) }

// modelKeys names the colours of the models, if there are several.
func modelKeys(s *study.Study) (keys []key) {
	if len(s.Workload) == 1 {
		return nil
	}
	for i, m := range s.Workload[:min(len(s.Workload), len(palette))] {
		text := name(m.Options.Name)
		if rest := len(s.Workload) - i; i == len(palette)-1 && rest > 1 {
			text = count(rest, "other model")
		}
		keys = append(keys, newKey(text, palette[i]))
	}
	return keys
}
