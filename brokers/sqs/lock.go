package sqs

import (
	"context"

	"github.com/mulligan/mulligan/brokers/driver"
)

// Lock keeps nobody out yet.
func (*broker) Lock(context.Context, string) (driver.Lock, error) { return openLock{}, nil }

type openLock struct{}

func (openLock) Err() error                    { return nil }
func (openLock) Release(context.Context) error { return nil }
