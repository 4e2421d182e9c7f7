package pipeline_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"log"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/batching/batching"
	"github.com/batching/batching/pipeline"
)

// A text is split once, and goes to a batched model and a plain function at once.
func Example() {
	pool, err := batching.NewPool(batching.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer pool.Close()
	model, err := batching.NewBatcher(pool, batching.QueueOptions{MaxBatchSize: 32},
		func(_ context.Context, texts [][]string) ([]int, error) {
			counts := make([]int, len(texts))
			for i, words := range texts {
				counts[i] = len(words)
			}
			return counts, nil
		})
	if err != nil {
		fmt.Println(err)
		return
	}

	in := pipeline.Input[string]()
	words := pipeline.Map(in, func(s string) ([]string, error) { return strings.Fields(s), nil })
	last := pipeline.Map(words, func(w []string) (string, error) { return slices.Max(w), nil })
	out := pipeline.Join(pipeline.Via(words, model), last, func(n int, last string) (string, error) {
		return fmt.Sprintf("%d words, up to %q", n, last), nil
	})
	g, err := pipeline.Build(in, out, pipeline.Options{})
	if err != nil {
		fmt.Println(err)
		return
	}
	fmt.Println(g.Do(context.Background(), "the quick brown fox"))
	// Output: 4 words, up to "the" <nil>
}

// A row that fails names its node, and the stream goes on.
func ExampleGraph_Stream() {
	in := pipeline.Input[string]()
	line := pipeline.Generate(func(index int64) (int64, error) { return index + 1, nil })
	out := pipeline.Join(line, pipeline.Map(in, strconv.Atoi).Named("parse"), func(line int64, n int) (string, error) {
		return fmt.Sprintf("line %d: %d", line, n*n), nil
	})
	g, err := pipeline.Build(in, out, pipeline.Options{})
	if err != nil {
		log.Fatal(err)
	}

	for result, err := range g.Stream(context.Background(), strings.SplitSeq("3,four,5", ",")) {
		if failed := (*pipeline.NodeError)(nil); errors.As(err, &failed) {
			result = "failed in " + failed.Node
		}
		fmt.Println(result)
	}
	// Output:
	// line 1: 9
	// failed in parse
	// line 3: 25
}

// The scale is fitted on centred values, so it takes a second phase, for which the
// input is kept in a file.
func ExampleGraph_Prepare() {
	x := pipeline.Input[float64]()
	mean := pipeline.Fit(x, func(_ context.Context, rows iter.Seq[float64]) (float64, error) {
		var sum, n float64
		for v := range rows {
			sum, n = sum+v, n+1
		}
		return sum / n, nil
	})
	centred := pipeline.Join(x, mean, func(v, mean float64) (float64, error) { return v - mean, nil })
	scale := pipeline.Fit(centred, func(_ context.Context, rows iter.Seq[float64]) (largest float64, _ error) {
		for v := range rows {
			largest = max(largest, v, -v)
		}
		return largest, nil
	})
	out := pipeline.Join(centred, scale, func(v, scale float64) (float64, error) { return v / scale, nil })

	ctx := context.Background()
	g, err := pipeline.Build(x, out, pipeline.Options{SpillDir: os.TempDir()})
	if err != nil {
		log.Fatal(err)
	}
	if g, err = g.Prepare(ctx, slices.Values([]float64{10, 20, 60})); err != nil {
		log.Fatal(err)
	}
	fmt.Println(pipeline.Fitted(g, mean))
	fmt.Println(g.DoMany(ctx, []float64{0, 45}))
	// Output:
	// 30 <nil>
	// [-1 0.5] <nil>
}

// The words of more than average length take one pass for the average, and another
// to find them.
func ExampleFitMultiPass() {
	in := pipeline.Input[string]()
	long := pipeline.FitMultiPass(in, func(_ context.Context, words iter.Seq[string]) (long []string, _ error) {
		var letters, n int
		for w := range words {
			letters, n = letters+len(w), n+1
		}
		for w := range words {
			if len(w)*n > letters {
				long = append(long, w)
			}
		}
		return long, nil
	})
	g, err := pipeline.Build(in, long, pipeline.Options{})
	if err != nil {
		log.Fatal(err)
	}
	if g, err = g.Prepare(context.Background(), strings.FieldsSeq("the quick brown fox")); err != nil {
		log.Fatal(err)
	}
	fmt.Println(pipeline.Fitted(g, long))
	// Output: [quick brown] <nil>
}

func ExampleGraph_Mermaid() {
	in := pipeline.Input[int]().Named("count")
	total := pipeline.Fit(in, sum).Named("total")
	share := pipeline.Join(in, total, func(n, total int) (int, error) { return 100 * n / total, nil })
	g, err := pipeline.Build(in, pipeline.Via(share, intStage(echo)).Named("model"), pipeline.Options{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Print(g.Mermaid())
	// Output:
	// flowchart TD
	//     n0(["count"])
	//     n1[("total")]
	//     n0 -.-> n1
	//     n2["join2"]
	//     n0 --> n2
	//     n1 --> n2
	//     n3[["model"]]
	//     n2 --> n3
}
