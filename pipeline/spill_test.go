package pipeline_test

import (
	"context"
	"io"
	"io/fs"
	"iter"
	"math"
	"math/big"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/batching/batching/pipeline"
)

// A disk stands between a graph and its files.
type disk struct {
	room                    int // bytes
	unreadable              bool
	written                 int
	created, open, mostOpen int
}

type diskFile struct {
	pipeline.SpillFile
	*disk
}

func (d *disk) wrap(f pipeline.SpillFile) pipeline.SpillFile {
	d.created++
	d.open++
	d.mostOpen = max(d.mostOpen, d.open)
	return diskFile{f, d}
}

func (f diskFile) Write(p []byte) (int, error) {
	if f.written += len(p); f.written > f.room {
		return 0, syscall.ENOSPC
	}
	return f.SpillFile.Write(p)
}

func (f diskFile) ReadAt(p []byte, off int64) (int, error) {
	if f.unreadable {
		return 0, io.ErrUnexpectedEOF
	}
	return f.SpillFile.ReadAt(p, off)
}

func (f diskFile) Close() error {
	f.open--
	return f.SpillFile.Close()
}

// prepare fits a graph through files, and checks that none is left.
func (d *disk) prepare(ctx context.Context, t *testing.T, compress bool, source iter.Seq[int], describe func(node) node) error {
	t.Helper()
	dir := t.TempDir()
	g := build(t, pipeline.Options{SpillDir: dir, CompressSpill: compress}, describe)
	g.WrapSpills(d.wrap)
	_, err := g.Prepare(ctx, source)
	assert.Zero(t, d.open)
	left, _ := os.ReadDir(dir)
	assert.Empty(t, left)
	return err
}

func TestOnlyWhatALaterPhaseNeedsIsKept(t *testing.T) {
	phase := func(x node) node { return pipeline.Join(x, pipeline.Fit(x, sum), add) }
	index := func() node { return pipeline.Generate(func(i int64) (int, error) { return int(i), nil }) }
	for name, c := range map[string]struct {
		describe          func(node) node
		created, mostOpen int
	}{
		"one phase":                 {phase, 0, 0},
		"a multi-pass fitter":       {func(in node) node { return pipeline.FitMultiPass(in, sum) }, 1, 1},
		"the last of a chain":       {func(in node) node { return twoPhases(pipeline.Map(pipeline.Map(in, double), double)) }, 1, 1},
		"generated late":            {func(in node) node { return phase(pipeline.Join(index(), pipeline.Fit(in, sum), add)) }, 0, 0},
		"dropped when done with":    {func(in node) node { return phase(phase(phase(phase(phase(in))))) }, 4, 2},
		"once for several purposes": {func(in node) node { return pipeline.Join(twoPhases(in), pipeline.FitMultiPass(in, sum), add) }, 1, 1},
	} {
		d := disk{room: math.MaxInt}
		require.NoError(t, d.prepare(t.Context(), t, false, upTo(10), c.describe), name)
		assert.Equal(t, c.created, d.created, name)
		assert.Equal(t, c.mostOpen, d.mostOpen, name)
	}
}

func TestCompressionShrinksTheFiles(t *testing.T) {
	plain, compressed := disk{room: math.MaxInt}, disk{room: math.MaxInt}
	require.NoError(t, plain.prepare(t.Context(), t, false, slices.Values(make([]int, 10_000)), twoPhases))
	require.NoError(t, compressed.prepare(t.Context(), t, true, slices.Values(make([]int, 10_000)), twoPhases))
	assert.Less(t, compressed.written, plain.written/10)
}

func TestFilesAreRemovedOnEveryWayOut(t *testing.T) {
	for _, compress := range []bool{false, true} {
		for _, rows := range []int{10, 30_000} { // found by the last flush, and on the way
			err := new(disk).prepare(t.Context(), t, compress, upTo(rows), twoPhases)
			assert.ErrorIs(t, err, syscall.ENOSPC)
			assert.ErrorContains(t, err, `node "kept": writing a temporary file in Options.SpillDir`)
		}
		for _, describe := range []func(node) node{twoPhases, func(in node) node { return pipeline.FitMultiPass(in, sum) }} {
			d := disk{room: math.MaxInt, unreadable: true}
			assert.ErrorContains(t, d.prepare(t.Context(), t, compress, upTo(10), describe), "reading a temporary file")
		}
	}

	d := disk{room: math.MaxInt}
	assert.Error(t, d.prepare(t.Context(), t, false, func(func(int) bool) { panic("boom") }, twoPhases))
	ctx, cancel := context.WithCancel(t.Context())
	assert.Equal(t, context.Canceled, d.prepare(ctx, t, false, func(func(int) bool) { cancel() }, twoPhases))
	assert.Equal(t, 2, d.created)
}

func TestMissingSpillDirIsFoundBeforeAnyRowIsRead(t *testing.T) {
	g := build(t, pipeline.Options{SpillDir: filepath.Join(t.TempDir(), "missing")}, twoPhases)
	_, err := g.Prepare(t.Context(), func(func(int) bool) { t.Error("the source was read") })
	assert.ErrorIs(t, err, fs.ErrNotExist)
}

func TestFilesArePrivateAndNameless(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("an open file keeps its name, and has no mode")
	}
	g := build(t, pipeline.Options{SpillDir: t.TempDir()}, twoPhases)
	g.WrapSpills(func(f pipeline.SpillFile) pipeline.SpillFile {
		info, err := f.(*os.File).Stat()
		require.NoError(t, err)
		assert.Equal(t, fs.FileMode(0o600), info.Mode())
		assert.NoFileExists(t, f.(*os.File).Name())
		return f
	})
	_, err := g.Prepare(t.Context(), upTo(1))
	require.NoError(t, err)
}

// throughFile returns the rows as a fitter reads them from a file.
func throughFile[T any](t *testing.T, rows ...T) ([]T, error) {
	t.Helper()
	in := pipeline.Input[T]()
	read := pipeline.FitMultiPass(in.Named("kept"), collect[T])
	g, err := pipeline.Build(in, read, pipeline.Options{ChunkSize: 2, SpillDir: t.TempDir()})
	if err != nil {
		return nil, err
	}
	if g, err = g.Prepare(t.Context(), slices.Values(rows)); err != nil {
		return nil, err
	}
	return pipeline.Fitted(g, read)
}

func assertSurvives[T any](t *testing.T, rows ...T) []T {
	t.Helper()
	got, err := throughFile(t, rows...)
	require.NoError(t, err)
	require.Equal(t, rows, got)
	return got
}

func TestValuesComeBackFromFilesAsTheyWentIn(t *testing.T) {
	type private struct {
		a int8
		b [3]float64
	}
	type inner struct{ Tags []string }
	type record struct {
		Text    string
		Score   float64
		Phase   complex64
		Tokens  []int32
		ByName  map[string][]int
		ByID    map[int]inner
		Pair    [2][]byte
		Inner   *inner
		When    time.Time
		Expires *time.Time
		Big     *big.Int
	}
	assertSurvives(t, private{1, [3]float64{2, 3, 4}}, private{}, private{a: -1})
	assertSurvives(t, struct{}{}, struct{}{}, struct{}{})
	assertSurvives(t, "a", "", "\xff")
	assertSurvives(t, []string{"a"}, []string{}, nil, []string{""}, nil)
	assertSurvives(t, map[uint8]struct{}{1: {}}, nil, map[uint8]struct{}{})
	assertSurvives(t, &inner{}, &inner{[]string{}})

	negativeZero := math.Copysign(0, -1)
	got := assertSurvives(t,
		record{Text: "full", Score: 1, Tokens: []int32{1}, When: time.Unix(1, 2).UTC(), Big: big.NewInt(7), Inner: &inner{[]string{"x"}}},
		record{Score: negativeZero, Phase: complex(0, float32(negativeZero)), Tokens: []int32{}, ByName: map[string][]int{}, Inner: &inner{}},
		record{},
		record{ByName: map[string][]int{"a": nil, "b": {}, "c": {0}, "d": {}}, Pair: [2][]byte{nil, {}}, Expires: new(time.Time)},
		record{ByID: map[int]inner{-1: {[]string{}}, 0: {}, 1: {[]string{}}}},
	)
	assert.True(t, math.Signbit(got[1].Score))
	assert.True(t, math.Signbit(float64(imag(got[1].Phase))))
	assert.False(t, math.Signbit(got[2].Score))
}

func refusal[T any](t *testing.T) error {
	t.Helper()
	_, err := throughFile[T](t)
	assertBlames(t, "kept", err)
	return err
}

func TestTypesThatFilesWouldChangeAreRefused(t *testing.T) {
	type halfPrivate struct{ Text, secret string } //nolint:unused // what would be lost
	type stamped struct {
		time.Time
		Text string
	}
	type list struct{ Next *list }
	for want, err := range map[string]error{
		"unexported field secret": refusal[[]map[string]*halfPrivate](t),
		"embeds time.Time":        refusal[stamped](t),
		"is recursive":            refusal[list](t),
		"would come back nil":     refusal[struct{ N *int }](t),
		"of kind interface":       refusal[any](t),
		"of kind func":            refusal[struct{ F func() }](t),
		"of kind chan":            refusal[struct{ C chan int }](t),
		"neither strings nor":     refusal[map[*list]int](t),
	} {
		assert.ErrorContains(t, err, want)
	}

	_, err := throughFile[*struct{ N int }](t, nil)
	assert.ErrorContains(t, err, "nil element")
}

type explosive struct{ when string }

func (e explosive) MarshalBinary() ([]byte, error) {
	if e.when == "writing" {
		panic("boom")
	}
	return []byte(e.when), nil
}

func (e *explosive) UnmarshalBinary(data []byte) error {
	if e.when = string(data); e.when == "reading" {
		panic("boom")
	}
	return nil
}

func TestValuesMayEncodeThemselves(t *testing.T) {
	assertSurvives(t, explosive{"never"}, explosive{})
	_, err := throughFile(t, explosive{"writing"})
	assertCrashed(t, "kept", err)
	_, err = throughFile(t, explosive{"reading"})
	assertCrashed(t, "fit1", err)
}
