//go:build cgo

package silero

import (
	"errors"
	"fmt"
	"sync"

	ort "github.com/yalue/onnxruntime_go"
)

// Supported returns an error if this program was built so that it cannot load
// ONNX Runtime.
func Supported() error { return nil }

// loading guards the runtime's environment, of which a process has one.
var loading sync.Mutex

func load(library string) error {
	loading.Lock()
	defer loading.Unlock()
	if ort.IsInitialized() {
		return nil
	}
	ort.SetSharedLibraryPath(library)
	return ort.InitializeEnvironment(ort.WithLogLevelError())
}

// A Session is one copy of the model, which runs on its caller's thread. It is
// not safe for concurrent use.
type Session struct {
	model *ort.DynamicAdvancedSession
	rate  *ort.Scalar[int64]

	// The memory of the tensors, of which a batch uses the beginning.
	window, state, speech, nextState []float32

	bySize []tensors   // made at a size's first batch
	owned  []ort.Value // all the tensors in bySize
}

// tensors are the model's arguments and results for one batch size.
type tensors struct{ in, out []ort.Value }

// Open loads a model file for batches of up to maxBatch. The first call that
// succeeds also loads the runtime's shared library, for the life of the process.
func Open(library, model string, maxBatch int) (*Session, error) {
	if err := load(library); err != nil {
		return nil, fmt.Errorf("cannot load %s as ONNX Runtime 1.24 or later: %w", library, err)
	}
	opts, err := ort.NewSessionOptions()
	if err != nil {
		return nil, err
	}
	defer opts.Destroy() //nolint:errcheck // fails only if called twice
	// The pool runs sessions side by side, so they get no threads of their own.
	if err := errors.Join(opts.SetIntraOpNumThreads(1), opts.SetInterOpNumThreads(1)); err != nil {
		return nil, err
	}

	s := &Session{
		window:    make([]float32, maxBatch*windowSamples),
		state:     make([]float32, 2*maxBatch*lstmWidth),
		speech:    make([]float32, maxBatch),
		nextState: make([]float32, 2*maxBatch*lstmWidth),
		bySize:    make([]tensors, maxBatch+1),
	}
	s.model, err = ort.NewDynamicAdvancedSession(model, []string{"input", "state", "sr"}, []string{"output", "stateN"}, opts)
	if err != nil {
		return nil, fmt.Errorf("cannot load %s as a model: %w", model, err)
	}
	if s.rate, err = ort.NewScalar[int64](SampleRate); err != nil {
		return nil, errors.Join(err, s.model.Destroy())
	}
	return s, nil
}

// Run answers each input, and changes none.
func (s *Session) Run(in []*Input) ([]Output, error) {
	n := len(in)
	t, err := s.tensorsFor(n)
	if err != nil {
		return nil, err
	}
	// The state is [2, n, 128]: all the hidden states, and then all the cell states.
	for i, in := range in {
		window := s.window[i*windowSamples:]
		copy(window, in.State.context[:])
		copy(window[contextSamples:], in.Frame[:])
		copy(s.state[i*lstmWidth:], in.State.lstm[0][:])
		copy(s.state[(n+i)*lstmWidth:], in.State.lstm[1][:])
	}
	if err := s.model.Run(t.in, t.out); err != nil {
		return nil, err
	}
	outputs := make([]Output, n)
	for i := range outputs {
		out := &outputs[i]
		out.Speech = s.speech[i]
		copy(out.State.lstm[0][:], s.nextState[i*lstmWidth:])
		copy(out.State.lstm[1][:], s.nextState[(n+i)*lstmWidth:])
		out.State.Skip(&in[i].Frame)
	}
	return outputs, nil
}

func (s *Session) tensorsFor(size int) (tensors, error) {
	if size < 1 || size >= len(s.bySize) {
		return tensors{}, fmt.Errorf("a batch has %d frames, want 1 to %d", size, len(s.bySize)-1)
	}
	if t := s.bySize[size]; t.in != nil {
		return t, nil
	}
	var errs error
	tensor := func(data []float32, shape ...int64) ort.Value {
		t, err := ort.NewTensor(shape, data)
		if err != nil {
			errs = errors.Join(errs, err)
			return nil
		}
		s.owned = append(s.owned, t)
		return t
	}
	n := int64(size)
	t := tensors{
		in:  []ort.Value{tensor(s.window, n, windowSamples), tensor(s.state, 2, n, lstmWidth), s.rate},
		out: []ort.Value{tensor(s.speech, n, 1), tensor(s.nextState, 2, n, lstmWidth)},
	}
	if errs != nil {
		return tensors{}, errs
	}
	s.bySize[size] = t
	return t, nil
}

// Close frees the session. No Run may be under way.
func (s *Session) Close() error {
	err := errors.Join(s.model.Destroy(), s.rate.Destroy())
	for _, t := range s.owned {
		err = errors.Join(err, t.Destroy())
	}
	return err
}
