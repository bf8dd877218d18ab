// Package events has the bank's events, which are generated from events.proto.
package events

//go:generate protoc --go_out=. --go_opt=paths=source_relative events.proto
