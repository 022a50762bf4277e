//! Tests of the simulator, as a MySQL client sees it.

mod client;
mod cluster;
mod doris;
mod replay;
mod starrocks;
