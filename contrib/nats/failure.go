package batchingnats

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/batching/batching"
	"github.com/batching/batching/pipeline"
)

// maxTextBytes caps each text of a failure, whose length is the model's to choose.
const maxTextBytes = 1024

// codes names on the wire the errors that any client knows.
var codes = []struct {
	code string
	err  error
}{
	{"queue_full", batching.ErrQueueFull},
	{"task_too_large", batching.ErrTaskTooLarge},
	{"invalid_size", batching.ErrInvalidSize},
	{"closed", batching.ErrClosed},
	{"aborted", batching.ErrAborted},
	{"evicted", batching.ErrEvicted},
	{"too_late", batching.ErrTooLate},
	{"nested_call", batching.ErrNestedCall},
	{"not_prepared", pipeline.ErrNotPrepared},
	{"cancelled", context.Canceled},
	{"deadline_exceeded", context.DeadlineExceeded},
	{"no_server", ErrNoServer},
	{"no_reply", ErrNoReply},
	{"request_too_large", ErrRequestTooLarge},
	{"reply_too_large", ErrReplyTooLarge},
	{"codec", ErrCodec},
	{"protocol", ErrProtocol},
}

// A failure is an error on the wire. It has no field for the stack of a panic.
type failure struct {
	Message string   `json:"message"`
	Codes   []string `json:"codes,omitempty"`  // of the errors above that it is
	Errors  []string `json:"errors,omitempty"` // the texts of the Model.Errors that it is
	Panic   *string  `json:"panic,omitempty"`  // the value, as text
	Node    string   `json:"node,omitempty"`   // of the pipeline, where it arose
	Cause   string   `json:"cause,omitempty"`  // the message of that node's own error
}

// encodeFailure describes err, given the model's own sentinels.
func encodeFailure(err error, own []error) []byte {
	data, _ := json.Marshal(describe(err, own)) // of strings alone
	return data
}

func describe(err error, own []error) (f failure) {
	defer func() {
		if recovered := recover(); recovered != nil { // as from a nil pointer in an error
			f = failure{Message: clip(fmt.Sprintf("batchingnats: an error of type %T panicked: %v", err, recovered))}
		}
	}()
	f.Message = clip(err.Error())
	for _, c := range codes {
		if errors.Is(err, c.err) {
			f.Codes = append(f.Codes, c.code)
		}
	}
	for _, sentinel := range own {
		if errors.Is(err, sentinel) {
			f.Errors = append(f.Errors, clip(sentinel.Error()))
		}
	}
	if p, ok := errors.AsType[*batching.PanicError](err); ok {
		f.Panic = new(clip(fmt.Sprint(p.Value)))
	}
	if n, ok := errors.AsType[*pipeline.NodeError](err); ok {
		f.Node, f.Cause = clip(n.Node), clip(n.Err.Error())
	}
	return f
}

func clip(text string) string {
	if len(text) > maxTextBytes {
		text = text[:maxTextBytes] + "…"
	}
	return strings.ToValidUTF8(text, "\uFFFD")
}

// decodeFailure returns an error with the message of the one that was encoded, in
// which errors.Is and errors.As find the same.
func decodeFailure(data []byte, own []error) error {
	var f failure
	if err := json.Unmarshal(data, &f); err != nil {
		return fmt.Errorf("%w: decoding an error: %w", ErrProtocol, err)
	}
	var causes []error
	for _, c := range codes {
		if slices.Contains(f.Codes, c.code) {
			causes = append(causes, c.err)
		}
	}
	for _, sentinel := range own {
		if slices.Contains(f.Errors, clip(sentinel.Error())) {
			causes = append(causes, sentinel)
		}
	}
	if f.Panic != nil {
		causes = append(causes, &batching.PanicError{Value: *f.Panic})
	}
	if f.Node != "" {
		causes = []error{&pipeline.NodeError{Node: f.Node, Err: rebuild(f.Cause, causes)}}
	}
	return rebuild(f.Message, causes)
}

// rebuild returns the very error that was sent, if that is its only cause.
func rebuild(message string, causes []error) error {
	if len(causes) == 1 && causes[0].Error() == message {
		return causes[0]
	}
	return &remoteError{message, causes}
}

type remoteError struct {
	message string
	causes  []error
}

func (e *remoteError) Error() string   { return e.message }
func (e *remoteError) Unwrap() []error { return e.causes }
