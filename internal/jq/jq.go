// Package jq applies a jq expression to a JSON payload. It is for the command line, and no service links it.
package jq

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/itchyny/gojq"
)

// TimeLimit is how long an expression may run on one payload.
const TimeLimit = time.Second

// Expression is safe for concurrent use. It can read neither files nor the environment.
type Expression struct{ code *gojq.Code }

// Compile refuses what does not parse, and a function or a variable that does not exist.
func Compile(text string) (*Expression, error) {
	query, err := gojq.Parse(text)
	if fault, ok := errors.AsType[*gojq.ParseError](err); ok {
		return nil, fmt.Errorf("at character %d: %w", utf8.RuneCountInString(text[:min(fault.Offset, len(text))]), err)
	} else if err != nil {
		return nil, err
	}
	code, err := gojq.Compile(query)
	return &Expression{code}, err
}

// Transform returns the expression's one value for payload, or payload itself if that is the same.
// A number that the expression does not compute with keeps its digits.
func (e *Expression) Transform(ctx context.Context, payload []byte) ([]byte, error) {
	input, err := decode(payload)
	if err != nil {
		return nil, err
	}
	output, err := e.oneValue(ctx, input)
	if err != nil {
		return nil, err
	}
	before, _ := gojq.Marshal(input) // it takes whatever was decoded
	after, err := gojq.Marshal(output)
	if bytes.Equal(before, after) {
		return payload, nil
	}
	return after, err
}

func decode(payload []byte) (value any, _ error) {
	if !utf8.Valid(payload) { // the decoder would replace the bytes in silence
		return nil, errors.New("the payload is not JSON: it is not UTF-8 text")
	}
	decoder := json.NewDecoder(bytes.NewReader(bytes.TrimPrefix(payload, []byte("\ufeff"))))
	decoder.UseNumber()
	if err := decoder.Decode(&value); err != nil {
		return nil, fmt.Errorf("the payload is not JSON: %w", err)
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return nil, errors.New("the payload has more than one JSON value")
	}
	return value, nil
}

func (e *Expression) oneValue(ctx context.Context, input any) (any, error) {
	ctx, cancel := context.WithTimeout(ctx, TimeLimit)
	defer cancel()
	var values []any
	for results := e.code.RunWithContext(ctx, input); len(values) < 2; {
		value, ok := results.Next()
		if !ok {
			break
		}
		if err, failed := value.(error); failed && errors.Is(err, context.DeadlineExceeded) {
			return nil, fmt.Errorf("the expression ran for over %v", TimeLimit)
		} else if failed {
			return nil, fmt.Errorf("the expression failed: %w", err)
		}
		values = append(values, value)
	}
	switch {
	case len(values) == 0:
		return nil, errors.New("the expression yields no value")
	case len(values) > 1:
		return nil, errors.New("the expression yields more than one value")
	case values[0] == nil:
		return nil, errors.New("the expression yields null, as for a field that is missing")
	case !isFinite(values[0]):
		return nil, errors.New("the expression yields what is infinite or not a number, which JSON cannot hold")
	}
	return values[0], nil
}

// isFinite is false for what gojq would write as null, or as the largest number.
func isFinite(value any) bool {
	var parts []any
	switch v := value.(type) {
	case float64:
		return !math.IsNaN(v) && !math.IsInf(v, 0)
	case []any:
		parts = v
	case map[string]any:
		parts = slices.Collect(maps.Values(v))
	}
	return !slices.ContainsFunc(parts, func(part any) bool { return !isFinite(part) })
}
