package main

import (
	"github.com/batching/batching"
	"github.com/batching/batching/examples/internal/mnist"
	"github.com/batching/batching/pipeline"
)

// An answer is a digit, and the chance that it is right.
type answer struct {
	digit      uint8
	confidence float64
}

// buildGraph returns a graph to be prepared on the images that have these labels.
func buildGraph(pool *batching.Pool, exemplars mnist.Set, labels []uint8) (*pipeline.Graph[mnist.Image, answer], error) {
	image := pipeline.Input[mnist.Image]().Named("image")
	// Only the calibrations need the labels, so this node does not run in serving.
	label := pipeline.Generate(func(row int64) (uint8, error) { return labels[row], nil }).Named("label")

	var answers []pipeline.Node[answer]
	for _, v := range views {
		model, err := batching.NewBatcher(pool, batching.QueueOptions{Name: v.name, MaxBatchSize: 32},
			mnist.NewModel(v.applyToAll(exemplars)).Classify)
		if err != nil {
			return nil, err
		}
		seen := pipeline.Map(image, func(img mnist.Image) (mnist.Image, error) { return v.apply(&img), nil }).Named(v.name)
		match := pipeline.Via(seen, model).Named(v.name + " model")
		trials := pipeline.Join(match, label, judge).Named(v.name + " trial")
		fitted := pipeline.Fit(trials, calibrate).Named(v.name + " calibration")
		answers = append(answers, pipeline.Join(fitted, match, calibration.answer).Named(v.name+" answer"))
	}

	best := pipeline.Join(answers[0], answers[1], func(a, b answer) (answer, error) {
		if b.confidence > a.confidence {
			return b, nil
		}
		return a, nil
	}).Named("best")
	// Images are large rows, and the views are slow functions.
	return pipeline.Build(image, best, pipeline.Options{ChunkSize: 128})
}
