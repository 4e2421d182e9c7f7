package main

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestProgress(t *testing.T) {
	for terminal, want := range map[bool]string{true: "\rlonger (1s)\rshort (2s) \r           \r", false: ""} {
		synctest.Test(t, func(t *testing.T) {
			var out strings.Builder
			p := newProgress(console{stderr: &out, terminal: terminal})
			p.show("too early")
			time.Sleep(time.Second)
			p.show("longer")
			p.show("too soon")
			time.Sleep(time.Second)
			p.show("short")
			p.clear()
			p.clear()
			assert.Equal(t, want, out.String())
		})
	}
}
