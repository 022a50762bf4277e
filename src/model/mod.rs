//! Validated names and values, what resources desire, and what an engine holds. Nothing here calls
//! a server, reads a clock or writes a log.
//!
//! Everything that Sluice manages in an engine is an *item*: a [`ManagedItem`], whose content is
//! [`Settings`]. A resource wants some items, claims them, and gives them back as it found them.
//! The code uses a few more words throughout:
//!
//! - An *object* is an item with a name of its own: a group, a rule or a policy. What Kubernetes
//!   stores is a *resource*.
//! - A *guest* is a resource outside its cluster's namespace. It needs a [`Tenant`] that allows it.
//! - An *orphan* stands in for a resource that has left Kubernetes, but that still holds items.
//! - A *claim* is a resource's record of the items that it owns. A [`Holding`] is one entry in it.
//! - A *ceiling* is an item that several resources may limit, and the lowest limit counts.
//! - A *referent* is a group or a rule that another resource refers to.
//! - A *routing* is an AccountRouting. A user's *own* routing names that user. The users of a
//!   routing for a role or for all users are its *members*.
//! - A *gate* is the switch of an overload policy. While it is *engaged*, the engine refuses big
//!   queries. To *release* it is to serve them again.
//! - A resource is *live* until its deletion begins, and *terminating* from then on.

mod account;
mod admission;
mod all_users;
mod analyzer;
mod behavior;
mod calendar;
mod charge;
mod claim;
mod criteria;
mod dependents;
mod desired;
mod dialect;
#[cfg(test)]
mod fuzz;
mod gaps;
mod gate;
mod identity;
mod item;
mod item_key;
mod name;
mod overload;
mod problem;
mod quantity;
mod quota;
mod refusals;
mod resource;
mod rule;
mod rule_samples;
mod sample;
mod schedule;
mod scope;
mod settings;
mod snapshot;
mod spec;
mod state;
mod statement;
mod tenant;
mod value;
mod warning;

pub use account::{Account, Accounts, Privileges, Role};
pub use admission::{
    Admission, Caller, Limits, Queueing, Queues, Route, SessionVariables, Share, Sizing, TextTest,
};
pub use all_users::{AllUsers, is_reserved_user};
pub use analyzer::{
    Advice, Analyzer, Candidate, Capacity, Explanation, Export, Fate, QueryFacts, Question,
};
pub use calendar::{Calendar, HORIZON, Phase, later, time_zone};
pub use charge::{Among, BudgetId, Charge};
pub use claim::{Claim, Claims, Found, Holding, Holdings, Parts};
pub use criteria::{CostRange, Criteria, Subnet};
pub use desired::{Clause, Desired, Group, Policy, Routing};
pub use dialect::{Change, Dialect, NoAnswer, Referents, Want, Wants};
pub use gaps::Gaps;
pub use gate::{Gate, Moment};
pub use identity::Identity;
pub use item::{DEFAULT_GROUP, GROUP, INERT, ManagedItem, PARTITION_LIMIT};
pub use name::{Digest, Grantee, Host, Login, Name, User, Word};
pub use overload::{Holds, Node, Overload};
pub use problem::{Problem, list, list_clauses};
pub use quantity::duration;
pub use quota::{COUNTED_KINDS, Quota, Sum};
pub use refusals::{RefusalCount, RefusalTotals};
pub use resource::{Guest, Id, Resource};
pub use rule::{Completeness, OwnMatches, Rule};
pub use sample::{
    Consumption, Detail, GroupSample, LONGEST_QUERY_TEXT, Load, QueryState, Rejections,
    RunningQuery, Sample, TaskLoad, Unserved,
};
pub use schedule::{ENABLED, Schedule, ScheduleTarget};
pub use scope::{Depth, Objects, Scope};
pub use settings::{Field, Fields, Settings};
pub use snapshot::{Dependent, Snapshot, Usage, Worker};
pub use state::EngineState;
pub use statement::{Call, Delivery, Effect, Precondition, Statement};
pub use tenant::Tenant;
pub use value::{Unit, Value};
pub use warning::{Exposure, Warning};
