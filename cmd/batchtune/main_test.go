package main

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/batching/batching/sim"
)

const (
	model = " -per-item 1ms -per-batch 5ms -target 50ms "
	// A name that would break out of each form of output.
	unruly = "</svg><script>alert(`1`)</script>\"*/\x1b[2J\u202e"
)

type result struct {
	status         int
	stdout, stderr string
}

// batchtune runs a command line, and then further arguments that may hold spaces.
func batchtune(stdin, line string, args ...string) result {
	var stdout, stderr strings.Builder
	status := run(append(strings.Fields(line), args...), console{stdin: strings.NewReader(stdin), stdout: &stdout, stderr: &stderr})
	return result{status, stdout.String(), stderr.String()}
}

func succeed(t *testing.T, stdin, line string, args ...string) string {
	t.Helper()
	r := batchtune(stdin, line, args...)
	require.Zero(t, r.status, r.stderr)
	return r.stdout
}

// requests returns a bursty trace of 2 requests a second, for each model in turn.
func requests(models ...string) string {
	var text strings.Builder
	text.WriteString("TIMESTAMP,ContextTokens")
	if models != nil {
		text.WriteString(",Model")
	}
	start := time.Date(2023, 11, 16, 18, 17, 3, 0, time.UTC)
	for i, a := range sim.Bursty(2, 3*time.Minute, 3, 10*time.Second, 1) {
		fmt.Fprintf(&text, "\n%s,%d", start.Add(a.At).Format("2006-01-02 15:04:05.0000000"), 1+i*37%500)
		if models != nil {
			fmt.Fprintf(&text, `,"%s"`, strings.ReplaceAll(models[i%len(models)], `"`, `""`))
		}
	}
	return text.String()
}

func write(t *testing.T, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// output is the part of -json that the tests look into.
type output struct {
	Verdict  string
	Go       string
	Settings []struct {
		Workers int
		Models  []map[string]any
	}
}

func decode(t *testing.T, text string) (out output) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(text), &out))
	return out
}

func TestExamplesInTheHelp(t *testing.T) {
	t.Chdir(filepath.Dir(write(t, "requests.csv", requests())))
	out := succeed(t, "", strings.TrimPrefix(examples[tune], "batchtune"))
	for _, want := range []string{
		"The target is met with", "Each request counts as one item.", `Not used: "ContextTokens"`,
		"\n  tuned ", "\n  LatencyTarget ", "\n  defaults ", "queueOptions := batching.QueueOptions{",
	} {
		assert.Contains(t, out, want)
	}
	assert.Contains(t, succeed(t, "", strings.TrimPrefix(examples[replay], "batchtune")+" -duration 1s"), "2 * time.Millisecond")

	assert.Contains(t, succeed(t, "", "-h"), "batchtune replay")
	assert.Contains(t, succeed(t, "", "help replay"), "-timeout")
	assert.Contains(t, succeed(t, "", "tune -speed 3 -h"), "factor (default 1)")
}

func TestSaysWhenNothingMeetsTheTarget(t *testing.T) {
	out := succeed(t, "", "tune -rate 2000 -duration 500ms -workers 1"+model)
	assert.Contains(t, out, "No setting that was tried meets the target with up to 1 worker.")
	assert.Contains(t, out, "run again with -workers 3")
	assert.Contains(t, out, "The closest setting")

	assert.Contains(t, succeed(t, "", "tune -rate 1"+model+"-target 5ms"), "No number of workers helps")
	assert.Contains(t, succeed(t, "", "replay -rate 2000 -duration 1s -workers 1"+model), "The target is not met with 1 worker.")
}

func TestJSONIsTheSameOnAnyNumberOfProcessors(t *testing.T) {
	const line = "tune -json -trace - -speed 500 -workers 8" + model
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	first := succeed(t, requests("a", "b"), line)
	assert.Equal(t, "met", decode(t, first).Verdict)
	runtime.GOMAXPROCS(7)
	assert.Equal(t, first, succeed(t, requests("a", "b"), line))
}

func TestReplayAgreesWithTune(t *testing.T) {
	const common = " -json -trace - -speed 500" + model
	for _, tuned := range decode(t, succeed(t, requests(), "tune"+common)).Settings {
		options := tuned.Models[0]["options"].(map[string]any)
		var limits []string
		line := fmt.Sprintf("replay -workers %d -timeout %vms -latency-target=%v", tuned.Workers,
			options["batch_timeout_ms"], options["latency_target_ms"] != 0.0)
		for flag, key := range map[string]string{"-max-batch": "max_batch_size", "-max-enqueued": "max_enqueued_batches"} {
			if options[key] != 0.0 {
				limits = append(limits, flag, fmt.Sprint(options[key]))
			}
		}
		assert.Equal(t, tuned, decode(t, succeed(t, requests(), line+common, limits...)).Settings[0])
	}
}

func TestPrintedGoCompilesAndIsAccepted(t *testing.T) {
	models := write(t, "models.yaml", `
- {name: text, per-item: 10us, per-batch: 3ms, target: 60ms, pad-to-longest: true, allowed-sizes: [2, 8], weight: 2}
- {name: "a \"b\"", costs: {1: 2ms, 16: 8ms}, target: 33ms, rate: 300, max-in-flight: 2}`)
	several := succeed(t, requests(), "tune -json -trace - -speed 500 -size-column ContextTokens -models", models)
	var program strings.Builder
	program.WriteString(`package main

import (
	"context"
	"time"

	"github.com/batching/batching"
)

var _ time.Duration

func use(o batching.Options, queues any) {
	all, ok := queues.(map[string]batching.QueueOptions)
	if !ok {
		all = map[string]batching.QueueOptions{"": queues.(batching.QueueOptions)}
	}
	pool, err := batching.NewPool(o)
	for _, q := range all {
		if err == nil {
			_, err = batching.NewBatcher(pool, q, func(_ context.Context, in []string) ([]string, error) { return in, nil },
				batching.WithSize(func(s string) int { return len(s) }))
		}
	}
	if err != nil {
		panic(err)
	}
}

func main() {
`)
	for _, out := range []string{
		several,
		succeed(t, requests(), "tune -json -trace - -speed 500 -workers 8"+model),
		succeed(t, requests(unruly, "b"), "replay -json -trace - -workers 2 -policy fairtime -timeout 1.5ms"+model),
		succeed(t, requests(), "replay -json -trace - -workers 2"+model),
	} {
		fmt.Fprintf(&program, "{\n%suse(poolOptions, queueOptions)\n}\n", decode(t, out).Go)
	}
	out, err := exec.CommandContext(t.Context(), "go", "run", write(t, "main.go", program.String()+"}\n")).CombinedOutput()
	assert.NoError(t, err, "%s\n%s", out, &program)
}

func TestPageIsSelfContainedAndNamesStayText(t *testing.T) {
	path := filepath.Join(t.TempDir(), "out.html")
	rows := strings.Replace(requests(unruly, "b"), "ContextTokens", "<img src=x>\x1b", 1)
	text := succeed(t, rows, "tune -trace - -speed 500 -workers 4"+model+"-report", path)
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	page := string(content)

	assert.Equal(t, 5, strings.Count(page, "</svg>"))
	assert.Contains(t, page, "&lt;/svg&gt;&lt;script&gt;")
	assert.NotRegexp(t, `<script|<img|<link|href=|url\(|NaN|ZgotmplZ`, page)
	for _, out := range []string{text, page} {
		assert.False(t, strings.ContainsAny(out, "\x1b\u202e"))
	}
}

func TestPageOfOddRuns(t *testing.T) {
	for name, c := range map[string]struct{ rows, line string }{
		"one request":    {"time\n0\n", "tune" + model},
		"all refused":    {"time,size\n0,9\n0,9\n", "replay -workers 1 -max-batch 2" + model},
		"no time at all": {"time\n0\n", "tune -costs 1=0s -target 1ns"},
		"many of each":   {requests(strings.Fields("a b c d e f g h i")...), "replay -workers 100 -speed 5000" + model},
	} {
		t.Run(name, func(t *testing.T) {
			succeed(t, c.rows, c.line+" -trace - -report", filepath.Join(t.TempDir(), "out.html"))
		})
	}
}

func TestRefusals(t *testing.T) {
	t.Chdir(filepath.Dir(write(t, "bad.csv", "time\n1\nx\n")))
	for _, c := range []struct {
		line    string
		status  int
		message string
	}{
		{"", 2, "expected a command"},
		{"tunes", 2, `"tunes" is not a command`},
		{"tune bad.csv", 2, "files go after -trace"},
		{"tune -timeout 1ms", 2, "not defined: -timeout"},
		{"tune -target 50", 2, "with its unit"},
		{"tune -per-item -1ms", 2, "must be a time from 0"},
		{"tune -workers 0", 2, "from 1 to 4096"},
		{"tune -workers 1.5", 2, "whole number"},
		{"tune -speed NaN", 2, "must be a number"},
		{"tune -on-time 0.99", 2, "from 10 to 100"},
		{"tune -costs 1:5ms", 2, "as in 8=9ms"},
		{"tune -date-order us", 2, "one of dmy, mdy, ymd"},
		{"tune" + model, 2, "either -trace or -rate"},
		{"tune -rate 1 -speed 2" + model, 2, "need -trace"},
		{"tune -rate 1 -target 1s", 2, "cost of a batch is missing"},
		{"tune -rate 1 -per-item 1s", 2, "give -target"},
		{"replay -rate 1" + model, 2, "give -workers"},
		{"tune -trace bad.csv -report bad.csv" + model, 2, "would overwrite"},
		{"tune -trace bad.csv" + model, 1, "bad.csv: line 3: "},
		{"tune -trace none.csv" + model, 1, "none.csv"},
		{"tune -models bad.csv", 1, "bad.csv: line 1: expected a list of models"},
		{"tune -rate 1 -max-batch 3 -allowed-sizes 2,4" + model, 1, "not among AllowedSizes"},
		{"replay -rate 1 -workers 1 -timeout 1ms -latency-target" + model, 1, "takes its place"},
	} {
		r := batchtune("", c.line)
		assert.Equal(t, c.status, r.status, c.line)
		assert.Contains(t, r.stderr, c.message, c.line)
		assert.Empty(t, r.stdout, c.line)
	}
}
