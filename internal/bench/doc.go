// Package bench measures Mulligan against its peers on real brokers: see
// `make bench`. It holds benchmarks only, so no test depends on how fast
// anything is.
//
// A benchmark fills a queue and runs trials on it. Each trial is one contender
// in a process of its own, which is the test binary again or a Java program.
package bench
