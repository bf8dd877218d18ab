// Package faulttest runs worker processes against real brokers while it breaks
// both, and checks what happened against a ledger.
//
// The ledger is this package's only code outside its tests. It imports nothing
// of the product, and believes only what publishers and handlers wrote down and
// what the broker's own client found in the dead-letter queue.
package faulttest
