package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/batching/batching/examples/onnx/internal/silero"
)

// A comparison finds how many real-time streams the devices sustain, with batches
// and without.
type comparison struct {
	devices  devices
	within   time.Duration
	overHTTP bool
	out      io.Writer

	rounds            int // each with a trial of either side
	settling, counted int // frames of each stream in a trial
	floodTime         time.Duration
}

// batchSizes is all that differs between the two sides.
var batchSizes = [2]int{1, maxBatch}

func (c comparison) run(ctx context.Context) error {
	audio, err := sampleFrames()
	if err != nil {
		return err
	}
	c.printHeading()
	var sides [2]search
	for i, batch := range batchSizes {
		// What a side can do flat out is a little more than it can do in time.
		_, err := c.withLoad(ctx, audio, batch, 2*min(batch+3, 32)*len(c.devices), func(l load) error {
			most, err := l.flood(ctx, c.floodTime)
			sides[i] = newSearch(0.9 * most)
			return err
		})
		if err != nil {
			return err
		}
	}
	for range c.rounds {
		var trials [2]trial
		for i, batch := range batchSizes {
			meanBatch, err := c.withLoad(ctx, audio, batch, sides[i].streams, func(l load) (err error) {
				trials[i], err = l.pace(ctx, c.settling, c.counted, c.within)
				return err
			})
			if err != nil {
				return err
			}
			trials[i].meanBatch = meanBatch
			sides[i].record(trials[i])
		}
		c.printRound(trials[0], trials[1])
	}
	c.printResult(sides[0].best, sides[1].best)
	return nil
}

// withLoad calls use with so many streams on a new detector, and returns the mean
// size of its batches.
func (c comparison) withLoad(ctx context.Context, audio []silero.Frame, batch, streams int, use func(load) error) (meanBatch float64, err error) {
	d, err := newDetector(ctx, c.devices, queueOptions(batch, streams, c.within))
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, d.close()) }()

	open := func() (speaker, error) { return &localSpeaker{stream{detector: d}}, nil }
	if c.overHTTP {
		ln, listenErr := net.Listen("tcp", anyLoopbackPort)
		if listenErr != nil {
			return 0, listenErr
		}
		serving, stop := context.WithCancel(ctx)
		stopped := make(chan error, 1)
		go func() { stopped <- newServer(d, streams).serve(serving, ln) }()
		defer func() {
			stop()
			err = errors.Join(err, <-stopped)
		}()
		open = func() (speaker, error) { return dial(ctx, streamURL(ln)) }
	}

	l := load{audio: audio}
	for i := range streams {
		s, err := open()
		if err != nil {
			return 0, fmt.Errorf("stream %d of %d: %w", i+1, streams, err)
		}
		defer s.hangUp()
		l.speakers = append(l.speakers, s)
	}
	before := d.batcher.Stats()
	err = use(l)
	after := d.batcher.Stats()
	return float64(after.Items-before.Items) / float64(max(after.Batches.Total()-before.Batches.Total(), 1)), err
}
