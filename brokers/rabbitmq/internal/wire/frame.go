package wire

import (
	"errors"
	"fmt"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/mulligan/mulligan/brokers/driver"
)

// MaxShortString is AMQP's limit on names and on most properties.
const MaxShortString = 255

// A message's headers and properties share one frame. One that is too large
// closes the connection of its publisher or, if the broker's own headers make
// it so, of every consumer that it is delivered to.
const (
	// DeathHeadroom is room for x-death and the like, with the longest names.
	DeathHeadroom = 4096
	// CountHeadroom is room for the delivery counts.
	CountHeadroom = 64
	// frameOverhead is the frame's envelope, class, weight, body size and flags.
	frameOverhead = 8 + 14
	// maxHeaders is what amqp091 will read, less a few for the broker to add.
	maxHeaders = 8192 - 16
)

// CheckHeaders refuses what would break a connection. A frameSize of 0 is no limit.
func CheckHeaders(msg *amqp.Publishing, frameSize, headroom int) error {
	if err := msg.Headers.Validate(); err != nil {
		return fmt.Errorf("a header has no AMQP type: %w", err)
	}
	size, err := headerFrameSize(msg)
	if err != nil {
		return err
	}
	if limit := frameSize - min(headroom, frameSize/4); frameSize > 0 && size > limit {
		return fmt.Errorf("%w: its headers take %d bytes, over the %d that frame_max allows", driver.ErrTooLarge, size, limit)
	}
	if headroom > 0 && len(msg.Headers) > maxHeaders {
		return fmt.Errorf("%w: it has %d headers, over the limit of %d", driver.ErrTooLarge, len(msg.Headers), maxHeaders)
	}
	return nil
}

var errLongName = errors.New("a header's name or a property is over 255 bytes")

func headerFrameSize(msg *amqp.Publishing) (int, error) {
	f := frameSizer{size: frameOverhead}
	if len(msg.Headers) > 0 {
		f.table(msg.Headers)
	}
	for _, property := range textProperties(msg) {
		if *property != "" {
			f.shortString(*property)
		}
	}
	for _, property := range []string{msg.Expiration, msg.UserId} {
		if property != "" {
			f.shortString(property)
		}
	}
	f.size += int(min(msg.DeliveryMode, 1) + min(msg.Priority, 1))
	if !msg.Timestamp.IsZero() {
		f.size += 8
	}
	if f.overlong {
		return 0, fmt.Errorf("%w: %w", driver.ErrTooLarge, errLongName)
	}
	return f.size, nil
}

// frameSizer adds up sizes on the wire.
type frameSizer struct {
	size     int
	overlong bool
}

func (f *frameSizer) shortString(text string) {
	f.size += 1 + len(text)
	f.overlong = f.overlong || len(text) > MaxShortString
}

func (f *frameSizer) table(table amqp.Table) {
	f.size += 4
	for name, value := range table {
		f.shortString(name)
		f.value(value)
	}
}

func (f *frameSizer) value(value any) {
	f.size++
	switch v := value.(type) {
	case bool, int8, uint8:
		f.size++
	case int16, uint16:
		f.size += 2
	case int, int32, uint32, float32:
		f.size += 4
	case amqp.Decimal:
		f.size += 5
	case int64, float64, time.Time:
		f.size += 8
	case string:
		f.size += 4 + len(v)
	case []byte:
		f.size += 4 + len(v)
	case amqp.Table:
		f.table(v)
	case []any:
		f.size += 4
		for _, item := range v {
			f.value(item)
		}
	}
}

// SizeOf is about how many bytes of memory d holds.
func SizeOf(d *amqp.Delivery) int {
	size := frameSizer{size: len(d.Body)}
	size.table(d.Headers)
	return size.size
}
