// Package release knows which commit is released, and gives its files to the
// checks that compare today's code with it. Its tests take the module as its
// users do: what a service links, and what the command says of its version. It
// imports nothing of the product.
package release
