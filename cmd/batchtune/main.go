// Batchtune chooses the options of package batching by simulation.
//
//	batchtune tune -trace requests.csv -speed 500 -per-item 1ms -per-batch 5ms -workers 8 -target 50ms
//
// The command tune searches for the fewest workers and the best options that meet a
// latency target, and prints them as Go. The command replay runs one setting. Each
// lists its flags with -h, and docs/simulation.md in the repository is the guide.
//
// The exit status is 0 when there is a result, even one that misses the target, 1
// when there is none, and 2 for a wrong command line.
package main

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"

	"github.com/batching/batching/cmd/batchtune/internal/render"
	"github.com/batching/batching/cmd/batchtune/internal/study"
	"github.com/batching/batching/cmd/batchtune/internal/workload"
)

// A console is where the command reads and writes.
type console struct {
	stdin          io.Reader
	stdout, stderr io.Writer
	terminal       bool // stderr is one
}

func main() {
	info, err := os.Stderr.Stat()
	terminal := err == nil && info.Mode()&os.ModeCharDevice != 0
	os.Exit(run(os.Args[1:], console{os.Stdin, os.Stdout, os.Stderr, terminal}))
}

func run(args []string, con console) (status int) {
	c, err := parse(args, con.stdout)
	switch {
	case errors.Is(err, flag.ErrHelp):
		return 0
	case err != nil:
		fmt.Fprintf(con.stderr, "batchtune: %v\nRun '%s -h' for help.\n", err, c.title())
		return 2
	}
	if err := c.execute(con); err != nil {
		fmt.Fprintf(con.stderr, "batchtune: %v\n", err)
		return 1
	}
	return 0
}

func (c *command) execute(con console) error {
	progress := newProgress(con)
	defer progress.clear()

	w, notes, err := c.load(con.stdin, progress)
	if err != nil {
		return err
	}
	s, err := c.study(w, progress)
	if err != nil {
		return err
	}
	progress.clear()

	if c.json {
		for _, note := range notes {
			fmt.Fprintln(con.stderr, note)
		}
		err = render.JSON(con.stdout, s)
	} else {
		err = render.Text(con.stdout, s, notes)
	}
	if err != nil || c.report == "" {
		return err
	}

	progress.show("Drawing the report")
	var page bytes.Buffer
	if err := render.Page(&page, s, notes); err != nil {
		return err
	}
	return os.WriteFile(c.report, page.Bytes(), 0o666)
}

func (c *command) study(w workload.Workload, p *progress) (*study.Study, error) {
	if c.verb == replay {
		p.show("Replaying")
		return study.Replay(w, c.goal, c.workers, c.policy)
	}
	return study.Tune(w, c.goal, c.workers, func(workers, settings int) {
		p.show(fmt.Sprintf("Searching: %d settings tried, now with Workers: %d", settings, workers))
	})
}
