package batchingnats

import (
	"encoding/binary"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/batching/batching"
)

// docs/nats.md specifies what is in this file.
const (
	headerTimeout   = "Batching-Timeout"
	headerHeartbeat = "Batching-Heartbeat"
	headerReceipt   = "Batching-Receipt"
	headerPriority  = "Batching-Priority"
	headerItems     = "Batching-Items"
	headerDespite   = "Batching-Despite"
	headerStatus    = "Batching-Status"
	headerFirst     = "Batching-First"

	statusWorking = "working"
	statusStuck   = "stuck"
	statusRefused = "refused"
	statusStalled = "stalled"
	statusFailed  = "failed"

	// NATS's own.
	natsStatusHeader = "Status"
	natsNoResponders = "503"

	despiteFull    = "full"
	despiteStalled = "stalled"

	maxChunkItems = 1 << 16
	minHeartbeat  = 10 * time.Millisecond

	// The most that the headers above take, in a request and in a reply.
	requestHeaderRoom = 320
	replyHeaderRoom   = 64
)

// terms are what the headers of a request say.
type terms struct {
	timeout        time.Duration // 0 for none
	heartbeat      time.Duration // the same
	receipt        time.Duration // until the first heartbeat, if that is to come sooner
	priority       batching.Priority
	items          int // in a body of frames; 0 if the body is one bare input
	despiteFull    bool
	despiteStalled bool
}

func (t terms) writeTo(h nats.Header) {
	set := func(key string, n int64) {
		if n != 0 {
			h[key] = []string{strconv.FormatInt(n, 10)}
		}
	}
	set(headerTimeout, microsUp(t.timeout))
	set(headerHeartbeat, microsUp(t.heartbeat))
	set(headerReceipt, microsUp(t.receipt))
	set(headerPriority, int64(t.priority))
	set(headerItems, int64(t.items))
	if t.despiteFull {
		h.Add(headerDespite, despiteFull)
	}
	if t.despiteStalled {
		h.Add(headerDespite, despiteStalled)
	}
}

const maxMicros = math.MaxInt64 / int64(time.Microsecond)

func microsUp(d time.Duration) int64 {
	if d <= 0 {
		return 0
	}
	return min((d-1).Microseconds()+1, maxMicros)
}

func readTerms(h nats.Header) (t terms, err error) {
	get := func(key string, least, most int64) (n int64) {
		if err == nil {
			n, err = readInt(h, key, least, most)
		}
		return n
	}
	t.timeout = time.Duration(get(headerTimeout, 1, maxMicros)) * time.Microsecond
	t.heartbeat = time.Duration(get(headerHeartbeat, minHeartbeat.Microseconds(), maxMicros)) * time.Microsecond
	t.receipt = time.Duration(get(headerReceipt, 1, maxMicros)) * time.Microsecond
	t.priority = batching.Priority(get(headerPriority, math.MinInt8, math.MaxInt8))
	t.items = int(get(headerItems, 1, maxChunkItems))
	t.despiteFull = slices.Contains(h[headerDespite], despiteFull)
	t.despiteStalled = slices.Contains(h[headerDespite], despiteStalled)
	return t, err
}

// readInt returns 0 if the header is missing.
func readInt(h nats.Header, key string, least, most int64) (int64, error) {
	text := h.Get(key)
	if text == "" {
		return 0, nil
	}
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil || n < least || n > most {
		return 0, fmt.Errorf("%w: the header %s is %.32q, want a whole number from %d to %d", ErrProtocol, key, text, least, most)
	}
	return n, nil
}

// A frame is one item of a chunk: an encoded value or, if failed, a failure.
type frame struct {
	failed bool
	data   []byte
}

const frameOverhead = 5 // a byte for failed, and the length

func (f frame) size() int { return frameOverhead + len(f.data) }

func (f frame) appendTo(body []byte) []byte {
	kind := byte(0)
	if f.failed {
		kind = 1
	}
	body = binary.BigEndian.AppendUint32(append(body, kind), uint32(len(f.data)))
	return append(body, f.data...)
}

// appendFrames appends the frames of a body, until there are at most limit.
func appendFrames(frames []frame, body []byte, limit int) ([]frame, error) {
	for len(body) > 0 {
		if len(frames) == limit {
			return nil, fmt.Errorf("%w: it has more than %d frames", ErrProtocol, limit)
		}
		if len(body) < frameOverhead || body[0] > 1 || int64(binary.BigEndian.Uint32(body[1:])) > int64(len(body)-frameOverhead) {
			return nil, fmt.Errorf("%w: frame %d is cut short, or of an unknown kind", ErrProtocol, len(frames))
		}
		end := frameOverhead + int(binary.BigEndian.Uint32(body[1:]))
		frames, body = append(frames, frame{body[0] == 1, body[frameOverhead:end:end]}), body[end:]
	}
	return frames, nil
}

// A carrier lets a propagator at the headers. NATS tells cases apart, and W3C does not.
type carrier nats.Header

func (c carrier) Set(key, value string) { c[key] = []string{value} }
func (c carrier) Keys() []string        { return slices.Collect(maps.Keys(c)) }

func (c carrier) Get(key string) string {
	for k := range c {
		if strings.EqualFold(k, key) {
			return nats.Header(c).Get(k)
		}
	}
	return ""
}
