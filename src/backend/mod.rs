//! BE pods: giving them a cgroup in which CPU limits hold, and finding out whether they use it.
//!
//! Sluice changes a pod only as it is created, and never restarts one.

pub mod mutation;
