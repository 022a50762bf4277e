//! Black-box tests of the operator. They are one program, so that they share one control plane.

mod chart;
mod schema;
mod webhook;

/// The conditions and action of a policy, for tests in which they do not matter.
const CANCEL_SLOW: &str = "conditions: [{metric: QueryTime, operator: '>', value: 60s}], action: CancelQuery";
