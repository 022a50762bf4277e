//! What is committed beside the code agrees with it.

mod crds;
mod docs;
mod engines;
