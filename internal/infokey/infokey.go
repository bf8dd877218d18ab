// Package infokey has the key under which a message's context gives its retry.Info.
// It lets a subscription work that out only if a handler asks.
package infokey

// Key is the context key.
type Key struct{}
