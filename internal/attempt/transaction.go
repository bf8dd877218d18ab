package attempt

import "context"

// TransactionKey is the context's key for the transaction that package inbox has around a call.
type TransactionKey struct{}

// InTransaction reports whether ctx has one.
func InTransaction(ctx context.Context) bool { return ctx.Value(TransactionKey{}) != nil }
