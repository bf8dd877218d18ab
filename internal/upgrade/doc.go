// Package upgrade tests that today's code carries on with what the released
// version has left on a broker and in an archive. It holds tests only, which
// run both versions as programs and import nothing of the product.
package upgrade
