//go:build !cgo

package silero

import "errors"

var errNoCgo = errors.New("this program was built without cgo, which ONNX Runtime needs: install a C compiler, and build with CGO_ENABLED=1")

// Supported returns an error if this program was built so that it cannot load
// ONNX Runtime.
func Supported() error { return errNoCgo }

// A Session cannot be opened without cgo.
type Session struct{}

// Open fails without cgo.
func Open(_, _ string, _ int) (*Session, error) { return nil, errNoCgo }

// Run fails without cgo.
func (*Session) Run([]*Input) ([]Output, error) { return nil, errNoCgo }

// Close does nothing without cgo.
func (*Session) Close() error { return nil }
