package pipeline

import (
	"encoding/gob"
	"fmt"
	"io"
	"reflect"
	"unsafe"
)

// Values without pointers go to a file as the bytes that they are in memory, which
// is exact, and safe since only this process reads them. All others go through gob,
// with the few bits that it drops sent after each chunk.

func newEncoder[T any](w io.Writer) func([]T) error {
	if flat(reflect.TypeFor[T]()) {
		return func(vals []T) error {
			_, err := w.Write(bytesOf(vals))
			return err
		}
	}
	enc := gob.NewEncoder(w)
	walk, _ := surveyGob[T]() // checked by Build
	return func(vals []T) error {
		if err := enc.Encode(vals); err != nil {
			return err
		}
		var b blanks
		walk(reflect.ValueOf(vals), &b)
		return enc.Encode(b.marks)
	}
}

// newDecoder returns a function that fills zero values with the next chunk.
func newDecoder[T any](r io.Reader) func([]T) error {
	if flat(reflect.TypeFor[T]()) {
		return func(vals []T) error {
			_, err := io.ReadFull(r, bytesOf(vals))
			return err
		}
	}
	dec := gob.NewDecoder(r)
	walk, _ := surveyGob[T]()
	return func(vals []T) error {
		if err := dec.Decode(&vals); err != nil { // in place, since the chunk fits
			return err
		}
		b := blanks{restoring: true}
		if err := dec.Decode(&b.marks); err != nil {
			return err
		}
		walk(reflect.ValueOf(vals), &b)
		return nil
	}
}

func bytesOf[T any](vals []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(&vals[0])), uintptr(len(vals))*unsafe.Sizeof(vals[0]))
}

// flat reports whether a type holds no pointer of any kind.
func flat(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Array:
		return flat(t.Elem())
	case reflect.Struct:
		for field := range t.Fields() {
			if !flat(field.Type) {
				return false
			}
		}
		return true
	default:
		return reflect.Bool <= t.Kind() && t.Kind() <= reflect.Complex128
	}
}

func (t typeOf[T]) checkSpillable() error {
	if t.flat {
		return nil
	}
	if _, err := surveyGob[T](); err != nil {
		return fmt.Errorf("%w; change the type, or give it MarshalBinary and UnmarshalBinary", err)
	}
	return nil
}
