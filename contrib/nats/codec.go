package batchingnats

import (
	"encoding/json"
	"encoding/json/jsontext"
	jsonv2 "encoding/json/v2"
	"fmt"

	"github.com/batching/batching/internal/foreign"
)

// A Codec turns values into bytes and back. The zero value is [encoding/json], except
// that a string which is not UTF-8 is an error, instead of being changed.
//
// Its functions run concurrently. An error or panic fails that value alone, with
// [ErrCodec]. Decode may keep the bytes, and what Encode returns is only read.
type Codec[T any] struct {
	Encode func(T) ([]byte, error)
	Decode func([]byte) (T, error)
}

var jsonOptions = jsonv2.JoinOptions(json.DefaultOptionsV1(), jsontext.AllowInvalidUTF8(false))

func (c Codec[T]) check(field string) error {
	if (c.Encode == nil) != (c.Decode == nil) {
		return fmt.Errorf("batchingnats: Model.%s has only one of Encode and Decode", field)
	}
	return nil
}

// encode names v as what, in its error.
func (c Codec[T]) encode(what string, v T) (data []byte, err error) {
	defer blameCodec(&err, "encoding", what)
	if c.Encode == nil {
		return jsonv2.Marshal(v, jsonOptions)
	}
	return c.Encode(v)
}

// decode names the value as what, in its error.
func (c Codec[T]) decode(what string, data []byte) (v T, err error) {
	defer blameCodec(&err, "decoding", what)
	if c.Decode != nil {
		return c.Decode(data)
	}
	var decoded T
	if err := jsonv2.Unmarshal(data, &decoded, jsonOptions); err != nil {
		return v, err
	}
	return decoded, nil
}

func blameCodec(err *error, doing, what string) {
	if recovered := recover(); recovered != nil {
		*err = foreign.PanicError(recovered)
	}
	if *err != nil {
		*err = fmt.Errorf("%w: %s the %s: %w", ErrCodec, doing, what, *err)
	}
}
