// Package operatortest runs random operator commands, two at once too, and
// checks what they do and say against a ledger of letters. The ledger imports
// nothing of the product. The package holds tests only.
package operatortest
