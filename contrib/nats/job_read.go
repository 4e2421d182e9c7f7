package batchingnats

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// jobMaxRead is the number of messages in one read. JetStream finds no more by subject.
const jobMaxRead = 1024

// A jobQuery is a request for stored messages, in JetStream's API.
type jobQuery struct {
	From     uint64   `json:"seq,omitempty"`
	Next     string   `json:"next_by_subj,omitempty"`
	Subject  string   `json:"last_by_subj,omitempty"`
	Subjects []string `json:"multi_last,omitempty"`
	Batch    int      `json:"batch,omitempty"`
	MaxBytes int      `json:"max_bytes,omitempty"`
}

// A jobEntry is a stored message.
type jobEntry struct {
	token    string
	sequence uint64
	time     time.Time // only from confirm
	header   nats.Header
	body     []byte
}

// read returns the first messages that a query finds, and whether it may find more. Any
// replica answers, and may be behind. It needs no consumer, so leaves nothing on the server.
func (l *jobLink) read(ctx context.Context, stream *jobStream, q jobQuery) (entries []jobEntry, more bool, err error) {
	q.MaxBytes = jobBurstBytes
	body, _ := json.Marshal(q) // of strings and numbers
	var backoff jobBackoff
	for {
		if entries, more, err = l.readOnce(ctx, stream, body, q.Batch); err == nil {
			return entries, more, nil
		}
		if err := l.overcome(ctx, &backoff, err, stream.name, ""); err != nil {
			return nil, false, err
		}
	}
}

func (l *jobLink) readOnce(ctx context.Context, stream *jobStream, query []byte, n int) (entries []jobEntry, more bool, err error) {
	if err := ctx.Err(); err != nil {
		return nil, false, err
	}
	inbox, err := l.ask(l.api+"DIRECT.GET."+stream.name, query, n)
	if err != nil {
		return nil, false, err
	}
	defer inbox.close()
	for previous := "0"; ; {
		msg, err := inbox.receive(ctx, jobPatience)
		if err != nil {
			return nil, false, err
		}
		code, _ := jobStatus(msg)
		sequence := jobLastValue(msg.Header, jetstream.SequenceHeader)
		switch {
		case sequence == "" && code == jobStatusNotFound:
			return entries, len(entries) > 0, nil
		case sequence == "" && code != jobStatusEnd:
			return nil, false, jobStatusError(msg)
		case jobLastValue(msg.Header, jetstream.LastSequenceHeader) != previous:
			return nil, false, fmt.Errorf("%w: a message was lost on its way", errJobBusy)
		case sequence == "":
			return entries, msg.Header.Get("Nats-Num-Pending") != "0", nil
		}
		entry := jobEntry{token: stream.token(jobLastValue(msg.Header, jetstream.SubjectHeader)), header: msg.Header, body: msg.Data}
		if entry.sequence, err = strconv.ParseUint(sequence, 10, 64); err != nil {
			return nil, false, fmt.Errorf("%w: the sequence of a stored message: %w", ErrProtocol, err)
		}
		entries, previous = append(entries, entry), sequence
	}
}

// jobLastValue returns the server's value of a header, which follows any that was stored.
func jobLastValue(h nats.Header, key string) string {
	if values := h[key]; len(values) > 0 {
		return values[len(values)-1]
	}
	return ""
}

// find calls found with the message of each token that has one.
func (l *jobLink) find(ctx context.Context, stream *jobStream, tokens []string, found func(jobEntry)) error {
	const punctuation = len(`"",`)
	for len(tokens) > 0 {
		var subjects []string
		for room := int(l.nc.MaxPayload()) - jobHeadroom; len(tokens) > 0 && len(subjects) < jobMaxRead; tokens = tokens[1:] {
			subject := stream.prefix + tokens[0]
			if room -= len(subject) + punctuation; room < 0 && len(subjects) > 0 {
				break
			}
			subjects = append(subjects, subject)
		}
		for q := (jobQuery{Subjects: subjects, Batch: len(subjects)}); ; {
			entries, more, err := l.read(ctx, stream, q)
			if err != nil {
				return err
			}
			for _, entry := range entries {
				found(entry)
				q.From = entry.sequence + 1
			}
			if !more || len(entries) == 0 {
				break
			}
		}
	}
	return nil
}

// confirm asks the stream's leader, which is never behind, for one message. It returns nil
// if there is none.
func (l *jobLink) confirm(ctx context.Context, stream *jobStream, q jobQuery) (entry *jobEntry, err error) {
	body, _ := json.Marshal(q)
	err = l.retry(ctx, func(ctx context.Context) error {
		msg, err := l.nc.RequestWithContext(ctx, l.api+"STREAM.MSG.GET."+stream.name, body)
		if err != nil {
			return err
		}
		var answer struct {
			Error   *jetstream.APIError
			Message struct {
				Subject    string
				Seq        uint64
				Time       time.Time
				Hdrs, Data []byte
			}
		}
		switch err := json.Unmarshal(msg.Data, &answer); {
		case err != nil:
			return fmt.Errorf("%w: a stored message: %w", ErrProtocol, err)
		case answer.Error != nil && answer.Error.ErrorCode == jetstream.JSErrCodeMessageNotFound:
			return nil
		case answer.Error != nil:
			return answer.Error
		}
		m := answer.Message
		entry = &jobEntry{token: stream.token(m.Subject), sequence: m.Seq, time: m.Time, body: m.Data}
		if len(m.Hdrs) > 0 {
			entry.header, err = nats.DecodeHeadersMsg(m.Hdrs)
		}
		return err
	})
	return entry, err
}

// current is confirm for the message of one id.
func (l *jobLink) current(ctx context.Context, stream *jobStream, token string) (*jobEntry, error) {
	return l.confirm(ctx, stream, jobQuery{Subject: stream.prefix + token})
}
