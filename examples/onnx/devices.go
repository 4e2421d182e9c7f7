package main

import (
	"errors"
	"fmt"

	"github.com/batching/batching/examples/onnx/internal/install"
	"github.com/batching/batching/examples/onnx/internal/silero"
)

// A session is a copy of the model, which runs one batch at a time.
type session interface {
	Run([]*silero.Input) ([]silero.Output, error)
	Close() error
}

// devices holds the session of each device, by the device's name.
type devices map[string]session

// openDevices loads n copies of the model, from the given or the cached files.
func openDevices(given install.Files, n int) (devices, error) {
	files, err := locate(given)
	if err != nil {
		return nil, err
	}
	d := make(devices)
	for i := range n {
		s, err := silero.Open(files.Runtime, files.Model, maxBatch)
		if err != nil {
			return nil, errors.Join(err, d.close())
		}
		d[fmt.Sprint("cpu", i)] = s
	}
	return d, nil
}

// locate returns the files, or an error that names all that is missing.
func locate(given install.Files) (install.Files, error) {
	files, err := install.Find(given)
	return files, errors.Join(silero.Supported(), err)
}

// close frees the sessions. The detectors that use them must be closed first.
func (d devices) close() error {
	var err error
	for _, s := range d {
		err = errors.Join(err, s.Close())
	}
	return err
}
