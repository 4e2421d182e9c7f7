package main

import (
	"fmt"
	"io"
	"time"
)

const (
	progressDelay    = 500 * time.Millisecond // a quick run shows nothing
	progressInterval = 100 * time.Millisecond
)

// A progress keeps one line of a terminal up to date. It writes no escape codes,
// which not every terminal knows.
type progress struct {
	out   io.Writer
	start time.Time
	next  time.Time // before which nothing is shown
	width int       // of the line on show
}

func newProgress(con console) *progress {
	p := &progress{out: io.Discard, start: time.Now()}
	if p.next = p.start.Add(progressDelay); con.terminal {
		p.out = con.stderr
	}
	return p
}

func (p *progress) show(activity string) {
	now := time.Now()
	if now.Before(p.next) {
		return
	}
	line := fmt.Sprintf("%s (%v)", activity, now.Sub(p.start).Round(time.Second))
	p.next, p.width = now.Add(progressInterval), max(p.width, len(line))
	fmt.Fprintf(p.out, "\r%-*s", p.width, line)
}

// clear takes the line away, so that other output can follow.
func (p *progress) clear() {
	if p.width > 0 {
		fmt.Fprintf(p.out, "\r%*s\r", p.width, "")
		p.width, p.next = 0, time.Time{}
	}
}

// A progressReader shows how much has been read.
type progressReader struct {
	io.Reader
	progress *progress
	bytes    int64
}

func (r *progressReader) Read(b []byte) (int, error) {
	n, err := r.Reader.Read(b)
	r.bytes += int64(n)
	r.progress.show(fmt.Sprintf("Reading the trace: %d MB", r.bytes/1e6))
	return n, err
}
