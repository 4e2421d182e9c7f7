package batchingnats

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// jobMaxWrites is the number of messages that one writer has on their way.
const jobMaxWrites = 1024

// A jobWriter stores messages in one stream without waiting for each, and sends again
// what is lost or refused. Every message must be safe to send twice. One that jobIfAbsent
// keeps out counts as stored.
//
// It has no goroutine: it reads the answers while its caller is in write or flush.
type jobWriter struct {
	link   *jobLink
	stream string
	inbox  *jobInbox
	okay   []byte // how the answer to a stored message begins

	// Messages are numbered from 0. All before oldest are stored, and those from there
	// to next are in the ring.
	ring         []jobWrite
	oldest, next int
	bytes        int // of the bodies not yet stored
	awaited      int

	trouble error // why a message has to be sent again
	backoff jobBackoff
}

type jobWrite struct {
	msg     *nats.Msg // nil once it is stored
	sent    time.Time
	awaited bool
}

func (l *jobLink) newWriter(stream *jobStream, window int) (*jobWriter, error) {
	window = min(window, jobMaxWrites)
	inbox, err := l.listen(".*", 2*window+2) // an answer may come after it was given up
	if err != nil {
		return nil, err
	}
	okay := []byte(`{"stream":"` + stream.name + `"`)
	return &jobWriter{link: l, stream: stream.name, inbox: inbox, okay: okay, ring: make([]jobWrite, window)}, nil
}

// store returns when all of msgs are stored.
func (l *jobLink) store(ctx context.Context, stream *jobStream, msgs ...*nats.Msg) error {
	if len(msgs) == 0 {
		return nil
	}
	w, err := l.newWriter(stream, len(msgs))
	if err != nil {
		return err
	}
	defer w.close()
	for _, msg := range msgs {
		if err := w.write(ctx, msg); err != nil {
			return err
		}
	}
	return w.flush(ctx)
}

func (w *jobWriter) close() { w.inbox.close() }

func (w *jobWriter) at(n int) *jobWrite { return &w.ring[n%len(w.ring)] }

// write sends msg as soon as there is room, and keeps it until it is stored.
func (w *jobWriter) write(ctx context.Context, msg *nats.Msg) error {
	for w.oldest < w.next && (len(w.inbox.msgs) > 0 || w.mustWait()) {
		if err := w.step(ctx); err != nil {
			return err
		}
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	msg.Reply = w.inbox.subject + "." + strconv.Itoa(w.next)
	write := w.at(w.next)
	*write = jobWrite{msg: msg}
	w.next++
	w.bytes += len(msg.Data)
	w.send(write)
	return nil
}

func (w *jobWriter) mustWait() bool {
	return w.next-w.oldest == len(w.ring) || w.bytes >= jobBurstBytes || w.trouble != nil ||
		time.Since(w.at(w.oldest).sent) > jobPatience // or a slow source would put off the retry
}

func (w *jobWriter) flush(ctx context.Context) error {
	for w.oldest < w.next {
		if err := w.step(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (w *jobWriter) send(write *jobWrite) {
	err := w.link.connected()
	if err == nil {
		err = w.link.nc.PublishMsg(write.msg)
	}
	if err != nil {
		w.trouble = err
		return
	}
	write.sent, write.awaited = time.Now(), true
	w.awaited++
}

// step reads one answer or, if none is due, sends again what is not stored.
func (w *jobWriter) step(ctx context.Context) error {
	if w.awaited == 0 {
		if err := w.link.overcome(ctx, &w.backoff, w.trouble, w.stream, ""); err != nil {
			return err
		}
		w.trouble = nil
		for n := w.oldest; n < w.next; n++ {
			if write := w.at(n); write.msg != nil {
				w.send(write)
			}
		}
		return nil
	}

	answer, err := w.inbox.receive(ctx, jobPatience)
	if err != nil {
		w.trouble, w.awaited = err, 0
		for i := range w.ring {
			w.ring[i].awaited = false
		}
		return nil
	}
	n, err := strconv.Atoi(answer.Subject[len(w.inbox.subject)+1:])
	if err != nil || n < w.oldest || n >= w.next || !w.at(n).awaited {
		return nil
	}
	write := w.at(n)
	write.awaited = false
	w.awaited--
	if err := w.verdict(answer); err != nil {
		if w.trouble = err; !jobMayPass(err) {
			return err
		}
		return nil
	}
	w.bytes -= len(write.msg.Data)
	write.msg, w.backoff = nil, jobBackoff{}
	for w.oldest < w.next && w.at(w.oldest).msg == nil {
		w.oldest++
	}
	return nil
}

// verdict returns nil if an answer says that the subject has its message.
func (w *jobWriter) verdict(answer *nats.Msg) error {
	const storeFailed = 10077 // as when the stream is full, or closing
	if bytes.HasPrefix(answer.Data, w.okay) && !bytes.Contains(answer.Data, []byte(`"error"`)) {
		return nil
	}
	if len(answer.Data) == 0 {
		return jobStatusError(answer)
	}
	var ack struct {
		Stream string              `json:"stream"`
		Error  *jetstream.APIError `json:"error"`
	}
	switch err := json.Unmarshal(answer.Data, &ack); {
	case err != nil || ack.Stream != w.stream:
		return fmt.Errorf("%w: stream %s was expected to answer, not %.100q", ErrProtocol, w.stream, answer.Data)
	case ack.Error == nil || ack.Error.ErrorCode == jetstream.JSErrCodeStreamWrongLastSequence:
		return nil
	case ack.Error.ErrorCode == storeFailed:
		return fmt.Errorf("%w: %w", errJobBusy, ack.Error)
	default:
		return ack.Error
	}
}
