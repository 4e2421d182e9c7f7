package trace

import (
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

const (
	ms    = time.Millisecond
	clean = "time,size,model\n0,1,a\n0.25,1200,é b\n1.5,3,a\n"
)

func mustRead(t *testing.T, text string, f Format) *Trace {
	t.Helper()
	trace, err := Read(strings.NewReader(text), f)
	require.NoError(t, err)
	return trace
}

func TestFilesAsTheyAreSaved(t *testing.T) {
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	require.NoError(t, err)
	for name, text := range map[string]string{
		"clean":           clean,
		"byte-order mark": "\ufeff" + clean,
		"UTF-16":          utf16,
		"CRLF":            strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":              strings.ReplaceAll(clean, "\n", "\r"),
		"tabs":            strings.ReplaceAll(clean, ",", "\t"),
		"bars":            strings.ReplaceAll(clean, ",", "|"),
		"spaces":          strings.ReplaceAll(clean, ",", " , "),
		"no last newline": strings.TrimSpace(clean),
		"empty rows":      strings.ReplaceAll(clean, "\n", "\n\n  \n,,\n"),
		"empty column":    strings.ReplaceAll(clean, "\n", ",\n"),
		"title":           "Requests, \"week 46\"\n\n" + clean,
		"export details":  "sep=,\nDate,2024-01-31 10:00\nRows,3\n" + clean,
		"no-break space":  strings.ReplaceAll(clean, " ", "\u00a0"),
		"separate accent": strings.ReplaceAll(clean, "é", "e\u0301"),
		"decimal commas":  "Time;Size;Model\n0;1;a\n0,25;1.200;é b\n1,5;3,0;a\n",
		"quotes":          "\"time\",\"size\",\"model\"\n\"0\",1,a\n\"0,25\",\"1,200\",\"é b\"\n\"1,5\",3,a\n",
		"other order":     "MODEL NAME,Prompt,Request Size,Arrival Time (ms)\na,\"two\nlines\",1,0\né b,,1.2E3,250\na,x,3,1 500\n",
		"JSON Lines": `{"ts":1700000000000,"size":1,"model":"a","more":{"x":[1]}}` + "\r\n\r\n" +
			`{"model":"\u00e9 b","size":"1200","ts":1700000000250}` + "\n" + `{"ts":1700000001500,"size":3.0,"model":"a"}`,
	} {
		t.Run(name, func(t *testing.T) {
			trace, err := Read(iotest.OneByteReader(strings.NewReader(text)), Format{})
			require.NoError(t, err)
			assert.Equal(t, []time.Duration{0, 250 * ms, 1500 * ms}, trace.Times)
			assert.Equal(t, []int64{1, 1200, 3}, trace.Sizes)
			assert.Equal(t, []int32{0, 1, 0}, trace.Models)
			assert.Equal(t, "é b", trace.Names[1].Text)
		})
	}
}

func TestSpellingsOfTimes(t *testing.T) {
	for _, pair := range [][2]string{
		{"1700000000.9999999", "1700000002.4999999"},
		{"1700000000000", "1700000001500"},
		{"1700000000000000", "1700000001500000"},
		{"1700000000000000001", "1700000001500000001"},
		{"-0,5", "1"},
		{"1e-1", "1.6"},
		{"59s", "1m 0.5s"},
		{"2023-11-16 18:17:03.9799600", "2023-11-16 18:17:05.4799600"},
		{"2023-11-16t23:59:59z", "2023-11-17T05:30:00.5+05:30"},
		{"2023-11-16 18:17:03 +0100 CET", "2023-11-16 17:17:04,5 UTC"},
		{"2023/11/16 18:17", "2023/11/16 18:17:01.5"},
		{"31.01.2024 23:59:59", "01.02.2024 00:00:00,5"},
		{"1/31/2024 11:59:59 PM", "2/1/2024 12:00:00.5\u202fam"},
		{"01/02/2024 10:00:00", "01/02/2024 10:00:01.5"}, // either order gives the same
		{"16 Nov 2023 18:17:03", "16 NOVEMBER 2023 18:17:04.5"},
		{"Nov 16, 2023 @ 18:17:03.000", "Nov 16, 2023 @ 18:17:04.500"},
		{"16/Nov/2023:18:17:03 -0700", "16/Nov/2023:18:17:04.5 -0700"},
		{"9:59:59", "10:00:00.5"},
	} {
		t.Run(pair[0], func(t *testing.T) {
			trace := mustRead(t, "timestamps\n"+pair[1]+"\n"+pair[0], Format{})
			assert.Equal(t, []time.Duration{1500 * ms, 0}, trace.Times)
		})
	}
}

func TestAmbiguityNamesItsFlag(t *testing.T) {
	const dates = "time\n01/02/2024 10:00\n02/02/2024 10:00\n"
	for _, c := range []struct {
		text, message string
		format        Format
		second        time.Duration
	}{
		{dates, `line 3: the time "02/02/2024 10:00" is ambiguous; add -date-order dmy or -date-order mdy`, Format{Order: DayFirst}, 24 * time.Hour},
		{dates, "-date-order", Format{Order: MonthFirst}, 31 * 24 * time.Hour},
		{"time\n23/11/16 10:00\n23/11/17 10:00\n", "-date-order dmy or -date-order ymd", Format{Order: YearFirst}, 24 * time.Hour},
		{"time;x\n0;\n1,250;\n", `line 3: the time "1,250" is ambiguous; add -decimal point or -decimal comma`, Format{Decimal: Comma}, 1250 * ms},
		{"time;x\n0;\n1.250;\n", "-decimal", Format{Decimal: Point}, 1250 * ms},
		{"time;size\n0;1\n2;1.000\n", `line 3: the size "1.000" is ambiguous`, Format{Decimal: Comma}, 2 * time.Second},
		{"start,time\n0,0\n1,2\n", `both "start" and "time" could be the time; name one with -time-column`, Format{Time: "Start"}, time.Second},
		{"when,x\n0,0\n1,2\n", `none of "when", "x" is plainly the time; name it with -time-column`, Format{Time: "when", Unit: Milliseconds}, ms},
	} {
		_, err := Read(strings.NewReader(c.text), Format{})
		assert.ErrorContains(t, err, c.message)
		assert.Equal(t, c.second, mustRead(t, c.text, c.format).Times[1])
	}

	settled := mustRead(t, dates+"13/02/2024 10:00\n", Format{})
	assert.Equal(t, 24*time.Hour, settled.Times[1])
	assert.Equal(t, "dates, day first", settled.TimesWere)
}

func TestColumns(t *testing.T) {
	const azure = "TIMESTAMP,ContextTokens,GeneratedTokens\n2023-11-16 18:17:03.9799600,4808,10\n"
	trace := mustRead(t, azure, Format{})
	assert.Equal(t, Columns{Time: "TIMESTAMP", Unused: []string{"ContextTokens", "GeneratedTokens"}}, trace.Columns)
	assert.Nil(t, trace.Sizes)
	assert.Equal(t, []int64{4808}, mustRead(t, azure, Format{Size: "context tokens"}).Sizes)

	trace = mustRead(t, clean, Format{Size: None, Model: None})
	assert.Nil(t, trace.Sizes)
	assert.Nil(t, trace.Models)

	trace = mustRead(t, "Date;Time\n31.01.2024;23:59:59\n01.02.2024;00:00:01\n", Format{})
	assert.Equal(t, []time.Duration{0, 2 * time.Second}, trace.Times)

	assert.Equal(t, []time.Duration{0, 1250 * ms}, mustRead(t, "1.000\n2.250\n", Format{}).Times, "a bare list")
	assert.Equal(t, []time.Duration{0, 1250 * ms}, mustRead(t, "time\n1.000\n2.250\n", Format{}).Times, "one column")

	_, err := Read(strings.NewReader(azure), Format{Model: "kind"})
	assert.ErrorContains(t, err, `-model-column is "kind", which is none of "TIMESTAMP", "ContextTokens", "GeneratedTokens"`)
}

func TestBadInput(t *testing.T) {
	for text, message := range map[string]string{
		" \n":                                    "the file is empty",
		"time\n\n":                               "no rows below the header",
		"\x1f\x8b\x1b[31m\n":                     "no header of CSV",
		`[{"time":1}]`:                           "one JSON array",
		"Title\r\n\r\ntime\r\n1\r\n\r\nx\r\n":    `line 6: the time "x" is not like those above it`,
		"time,x\nsoon,1\n":                       `line 2: the time "soon" is not a number`,
		"time,x\nNaN,1\n":                        `line 2: the time "NaN"`,
		"time,x\n2024-01-31,1\n":                 `line 2: the time "2024-01-31"`,
		"time,x\n1,\"a\nb\"\n,c\n":               "line 4: the time is missing",
		"time\n1700000000\n1700000000000\n":      "line 3: the time",
		"time\n1700000000\n0\n":                  "line 3: the time",
		"time\n2024-01-31 1:00\n1-1-1 0:00\n":    "line 3: the time",
		"time,size\n1,1\n1,5,2\n":                "line 3: the row has 3 cells and the header 2",
		"time,size\n1,-1\n":                      `line 2: the size "-1" is not a whole number`,
		"time,size\n1,1.234\n":                   `line 2: the size "1.234" is not a whole number`,
		"time,size\n1,1\n2\n":                    "line 3: the size is missing",
		"time,model\n1,a\n2,\n":                  "line 3: the model has no name",
		"time,model\n1,caf\xe9\n":                "is not UTF-8",
		"time,model\n1,a\n2,\"b\n3,c\n":          `line 3: extraneous or missing "`,
		"{\"t\":1}\n\n{\"t\":}\n":                "line 3: not one JSON object",
		"{\"t\":1}\n{\"t\":null}\n":              "line 2: the time is missing",
		"// note\n{\"t\":1}\n":                   "line 1: \"// note\" is not a JSON object",
		"{\"t\":1}\n{\"t\":2,\"model\":\"a\"}\n": `line 2: the first object lacks the key "model"`,
	} {
		_, err := Read(strings.NewReader(text), Format{})
		if assert.ErrorContains(t, err, message, "%q", text) {
			assert.NotContains(t, err.Error(), "\x1b")
		}
	}
}

// endless repeats a byte, so that a test ends only if the reader gives up.
type endless byte

func (e endless) Read(b []byte) (int, error) {
	return copy(b, strings.Repeat(string(rune(e)), len(b))), nil
}

func (e endless) ReadAt(b []byte, _ int64) (int, error) { return e.Read(b) }

func TestLimits(t *testing.T) {
	for start, message := range map[string]string{
		"time,x\n1,a\n2,":   "line 3: the row is longer than",
		"time,x\n1,a\n2,\"": "line 3: the row is longer than",
		"{\"t\":1}\n{\"x":   "line 2: the row is longer than",
		"":                  "no header",
	} {
		_, err := Read(io.MultiReader(strings.NewReader(start), endless('x')), Format{})
		assert.ErrorContains(t, err, message)
	}

	_, err := read(strings.NewReader(clean), Format{}, 3)
	assert.NoError(t, err)
	_, err = read(strings.NewReader(clean), Format{}, 2)
	assert.ErrorIs(t, err, errTooLong)
	assert.NoError(t, CheckLength(strings.NewReader(clean)))
	assert.ErrorIs(t, CheckLength(endless('\n')), errTooLong)

	var many strings.Builder
	for i := range MaxModels + 1 {
		fmt.Fprintf(&many, "%d,m%[1]d\n", i)
	}
	_, err = Read(strings.NewReader("time,model\n"+many.String()), Format{})
	assert.ErrorContains(t, err, "line 1002: a trace may name at most 1000 models")
}

func FuzzRead(f *testing.F) {
	f.Add(clean)
	f.Add("Title\nDate;Time;Size\n1.2.24;10:00:00,5;1.200\n")
	f.Add(`{"ts":"2024-01-31T10:00:00Z","model":"a"}`)
	f.Fuzz(func(t *testing.T, text string) {
		trace, err := Read(strings.NewReader(text), Format{})
		if err != nil {
			return
		}
		assert.Contains(t, trace.Times, time.Duration(0))
		assert.Contains(t, []int{0, len(trace.Times)}, len(trace.Sizes))
		assert.Contains(t, []int{0, len(trace.Times)}, len(trace.Models))
	})
}
