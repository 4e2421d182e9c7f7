package batchingnats

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"go.opentelemetry.io/otel/propagation"
)

const (
	wireVersion   = "v1"
	defaultPrefix = "batching"
	maxNameBytes  = 256
)

// A Model is all that the servers and clients of one model must agree on. Declare it
// once, in a package that both import:
//
//	var Embedder = batchingnats.Model[string, []float32]{Name: "embedder/v2"}
type Model[In, Out any] struct {
	// Name is any text of 1 to 256 bytes. It is escaped to one token of the subject, so
	// it can neither be a wildcard nor reach another model.
	Name string

	// Prefix is the first tokens of the subject, for NATS's permissions and exports.
	// Empty means "batching".
	Prefix string

	// The codecs. The zero value of each is JSON.
	Inputs  Codec[In]
	Outputs Codec[Out]

	// Errors lists the model's own sentinels, so that [errors.Is] finds them on the
	// client too. They are told apart by their text.
	Errors []error

	// Propagator carries a call's trace context in headers. Nil means W3C Trace Context.
	Propagator propagation.TextMapPropagator
}

func (m Model[In, Out]) propagator() propagation.TextMapPropagator {
	if m.Propagator == nil {
		return propagation.TraceContext{}
	}
	return m.Propagator
}

// Subject returns the subject on which the model is served, or an error that names
// the field at fault.
func (m Model[In, Out]) Subject() (string, error) { return m.subject("call") }

// subject checks the model, and returns its subject for a kind of traffic.
func (m Model[In, Out]) subject(kind string) (string, error) {
	prefix := cmp.Or(m.Prefix, defaultPrefix)
	switch {
	case m.Name == "" || len(m.Name) > maxNameBytes:
		return "", fmt.Errorf("batchingnats: Model.Name has %d bytes, want 1 to %d", len(m.Name), maxNameBytes)
	case len(prefix) > maxNameBytes || slices.ContainsFunc(strings.Split(prefix, "."), isNotLiteral):
		return "", fmt.Errorf("batchingnats: Model.Prefix is %q, want a subject of up to %d bytes without wildcards or spaces",
			prefix, maxNameBytes)
	case slices.Contains(m.Errors, nil):
		return "", errors.New("batchingnats: Model.Errors has a nil entry")
	}
	if err := cmp.Or(m.Inputs.check("Inputs"), m.Outputs.check("Outputs")); err != nil {
		return "", err
	}
	return prefix + "." + wireVersion + "." + kind + "." + escape(m.Name), nil
}

func isNotLiteral(token string) bool {
	return token == "" || strings.ContainsFunc(token, func(r rune) bool {
		return r == '*' || r == '>' || unicode.IsSpace(r) || unicode.IsControl(r)
	})
}

// escape makes any text one token, and different texts different tokens. The result
// is also valid in the name of a JetStream stream or bucket.
func escape(text string) string {
	var token strings.Builder
	for _, c := range []byte(text) {
		if 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || c == '-' {
			token.WriteByte(c)
		} else {
			fmt.Fprintf(&token, "_%02X", c)
		}
	}
	return token.String()
}
