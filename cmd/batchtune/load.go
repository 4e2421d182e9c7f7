package main

import (
	"fmt"
	"io"
	"os"

	"github.com/batching/batching/cmd/batchtune/internal/trace"
	"github.com/batching/batching/cmd/batchtune/internal/workload"
)

// load reads the command's files, and returns the workload with notes on it.
func (c *command) load(stdin io.Reader, p *progress) (w workload.Workload, notes []string, err error) {
	source := workload.Source{Defaults: c.model, Speed: c.speed, Length: c.length}
	if c.models != "" {
		source.Specs, err = readFile(c.models, stdin, func(r io.Reader) ([]workload.Spec, error) {
			return workload.ReadSpecs(r, c.model)
		})
		if err != nil {
			return nil, nil, err
		}
	}
	if c.trace != "" {
		source.Trace, err = readFile(c.trace, stdin, func(r io.Reader) (*trace.Trace, error) {
			if file, ok := r.(io.ReaderAt); ok {
				if err := trace.CheckLength(file); err != nil {
					return nil, err
				}
			}
			return trace.Read(&progressReader{Reader: r, progress: p}, c.format)
		})
		if err != nil {
			return nil, nil, err
		}
	}
	if w, err = source.Build(); err != nil {
		return nil, nil, err
	}
	return w, source.Notes(w), nil
}

// readFile reads the file, or for "-" stdin, and puts its name before an error.
func readFile[T any](path string, stdin io.Reader, read func(io.Reader) (T, error)) (content T, err error) {
	name, r := "standard input", stdin
	if path != "-" {
		f, err := os.Open(path)
		if err != nil {
			return content, err
		}
		defer f.Close()
		name, r = path, f
	}
	if content, err = read(r); err != nil {
		return content, fmt.Errorf("%s: %w", name, err)
	}
	return content, nil
}
