package pipeline

import (
	"encoding"
	"encoding/gob"
	"fmt"
	"reflect"
)

// surveyGob refuses a type from which gob would lose more than its blanks. For any
// other it returns the walker of a []T.
func surveyGob[T any]() (walker, error) {
	return survey{}.of(reflect.TypeFor[[]T]())
}

// A survey holds the types that it is inside.
type survey map[reflect.Type]bool

// of returns the walker of a type, or nil if it has no blanks.
func (s survey) of(t reflect.Type) (walker, error) {
	if s[t] {
		return nil, fmt.Errorf("%v is recursive, so its values could form a cycle", t)
	}
	s[t] = true
	defer delete(s, t)

	switch kind := t.Kind(); {
	case kind == reflect.Interface, kind == reflect.Func, kind == reflect.Chan, kind == reflect.UnsafePointer:
		return nil, fmt.Errorf("%v is of kind %v, which has no fixed encoding", t, kind)
	case encodesItself(t) && kind != reflect.Pointer:
		return nil, checkEmbedding(t)
	case kind == reflect.Struct:
		return s.ofStruct(t)
	case kind == reflect.Pointer && t.Elem().Kind() != reflect.Struct:
		return nil, fmt.Errorf("a %v that points to a zero value would come back nil", t)
	case kind == reflect.Map && !sortable(t.Key().Kind()):
		return nil, fmt.Errorf("the keys of %v are neither strings nor integers", t)
	case kind == reflect.Map, kind == reflect.Pointer, kind == reflect.Slice, kind == reflect.Array:
		elem, err := s.of(t.Elem())
		return containerWalker(kind, elem), err
	default:
		return nil, nil
	}
}

func (s survey) ofStruct(t reflect.Type) (walker, error) {
	fields := make([]walker, t.NumField())
	for i := range fields {
		f := t.Field(i)
		if f.Name == "_" {
			continue
		}
		if !f.IsExported() {
			return nil, fmt.Errorf("the unexported field %s of %v would be lost", f.Name, t)
		}
		var err error
		if fields[i], err = s.of(f.Type); err != nil {
			return nil, fmt.Errorf("field %s of %v: %w", f.Name, t, err)
		}
		if kind := f.Type.Kind(); reflect.Float32 <= kind && kind <= reflect.Complex128 {
			fields[i] = walkNumber
		}
	}
	return structWalker(fields), nil
}

// checkEmbedding refuses a struct that may have its encoding from one of its
// fields, as one that embeds time.Time has.
func checkEmbedding(t reflect.Type) error {
	if t.Kind() != reflect.Struct || t.NumField() == 1 {
		return nil
	}
	for f := range t.Fields() {
		if f.Anonymous && encodesItself(f.Type) {
			return fmt.Errorf("%v embeds %v, whose encoding would leave out the other fields", t, f.Type)
		}
	}
	return nil
}

func encodesItself(t reflect.Type) bool {
	if t.Kind() != reflect.Pointer && t.Kind() != reflect.Interface {
		t = reflect.PointerTo(t)
	}
	return t.Implements(reflect.TypeFor[gob.GobEncoder]()) || t.Implements(reflect.TypeFor[encoding.BinaryMarshaler]())
}

func sortable(key reflect.Kind) bool {
	return key == reflect.String || reflect.Int <= key && key <= reflect.Uintptr
}
