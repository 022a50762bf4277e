//! The sandbox that the end-to-end tests, the demo and the benchmarks run in.
