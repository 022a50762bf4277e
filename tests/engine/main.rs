//! The engine interface, on the simulator: connections, reads and writes.
//!
//! The tests of statements and of reads run on the frontend at `SLUICE_E2E_ENGINE` instead, if that
//! is set.

mod pool;
mod reads;
mod refusals;
mod rig;
mod writes;
