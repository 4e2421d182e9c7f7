package batchingnats

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// The names of the stored format, which docs/jobs.md describes.
const (
	jobKindQueue    = "jobs"
	jobKindResults  = "results"
	jobKindAttempts = "attempts"
	jobKindAside    = "aside"
	jobConsumer     = "workers"

	jobStampHeader    = "Batching-Job"
	jobAttemptsHeader = "Batching-Attempts"
	jobExcusedHeader  = "Batching-Excused"
	jobErrorHeader    = "Batching-Error"

	jobAttemptsKey    = "batching.attempts"
	jobAckWaitKey     = "batching.ack_wait"
	jobKeepResultsKey = "batching.keep_results"
)

const (
	jobMaxIDBytes = 256

	// jobHeadroom is what a body leaves of the payload limit. It holds the headers of a
	// job that is set aside, with at least the beginning of its failure.
	jobHeadroom = 512

	jobMaxErrorBytes = 32 << 10 // JetStream stores at most 64 KiB of headers
)

// jobIfAbsent makes JetStream refuse a message whose subject has one. It is only read.
var jobIfAbsent = nats.Header{jetstream.ExpectedLastSubjSeqHeader: {"0"}}

// jobStreamName tells streams apart by a hash of the subject: a name is a directory, so
// it has at most 255 bytes and its case may not count. The model is there for people.
func jobStreamName(kind, model, subject string) string {
	readable, sum := escape(model), sha256.Sum256([]byte(subject))
	return fmt.Sprintf("batching_%s_%s_%.32s_%x", wireVersion, kind, readable, sum[:16])
}

// jobToken returns the last token of an id's subjects.
func jobToken(id string) (string, error) {
	if id == "" || len(id) > jobMaxIDBytes {
		return "", fmt.Errorf("batchingnats: the id of a job has %d bytes, want 1 to %d", len(id), jobMaxIDBytes)
	}
	return escape(id), nil
}

// jobID undoes jobToken. A token that escape cannot have made is its own id.
func jobID(token string) string {
	if !strings.Contains(token, "_") {
		return token
	}
	id, err := url.PathUnescape(strings.ReplaceAll(token, "_", "%"))
	if err != nil {
		return token
	}
	return id
}

// A jobStamp tells one submission of an id from another. The sequence alone would not,
// once the queue has been deleted and made again.
type jobStamp struct {
	sequence uint64
	time     int64
}

func newJobStamp(sequence uint64, stored time.Time) jobStamp {
	return jobStamp{sequence, stored.UnixNano()}
}

func (s jobStamp) String() string { return fmt.Sprintf("%d.%d", s.sequence, s.time) }

// A jobRecord is what is known against one submission. It is the headers of a message in
// the streams of attempts and of jobs set aside.
type jobRecord struct {
	stamp    string
	attempts int
	excused  uint64 // deliveries that a worker gave back, and so survived
	failure  []byte // from encodeFailure; empty while an attempt is under way
}

func parseJobRecord(h nats.Header) jobRecord {
	attempts, _ := strconv.Atoi(h.Get(jobAttemptsHeader))
	excused, _ := strconv.ParseUint(h.Get(jobExcusedHeader), 10, 32)
	return jobRecord{h.Get(jobStampHeader), max(attempts, 0), excused, []byte(h.Get(jobErrorHeader))}
}

// message gives up as much of the record as it must to stay within limit, so that a job
// which could be submitted can also be set aside.
func (r jobRecord) message(subject string, body []byte, limit int) *nats.Msg {
	h := nats.Header{jobStampHeader: {r.stamp}, jobAttemptsHeader: {strconv.Itoa(r.attempts)}}
	if r.excused > 0 {
		h.Set(jobExcusedHeader, strconv.FormatUint(r.excused, 10))
	}
	msg := &nats.Msg{Subject: subject, Header: h, Data: body}
	room := limit - (msg.Size() - len(subject))
	if room < 0 {
		msg.Header = nil
	} else if f := jobShorten(r.failure, min(room-len(jobErrorHeader+": \r\n"), jobMaxErrorBytes)); len(f) > 0 {
		h.Set(jobErrorHeader, string(f))
	}
	return msg
}

// jobShorten halves the texts of an encoded failure until it has at most limit bytes. It
// returns nil if that is not enough.
func jobShorten(encoded []byte, limit int) []byte {
	if len(encoded) <= limit {
		return encoded
	}
	var f failure
	if json.Unmarshal(encoded, &f) != nil {
		return nil
	}
	for keep := maxTextBytes / 2; keep > 0; keep /= 2 {
		for _, text := range []*string{&f.Message, &f.Cause, f.Panic} {
			if text != nil && len(*text) > keep {
				*text = strings.ToValidUTF8((*text)[:keep], "") + "…"
			}
		}
		if encoded, _ = json.Marshal(f); len(encoded) <= limit {
			return encoded
		}
	}
	return nil
}
