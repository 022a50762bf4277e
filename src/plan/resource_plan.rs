//! What the planner has found out about one resource so far.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{Activity, Coverage, Outcome};
use crate::{
    api::{Amounts, Reason},
    model::{
        Claim, Claims, Found, Holding, Holdings, ManagedItem, Problem, Resource, Scope, User, Want,
        list,
    },
    resolve::Resolved,
};

pub(super) struct ResourcePlan<'a> {
    /// The resource's position in the resolution.
    pub position: usize,
    pub resolved: &'a Resolved<'a>,
    pub claim: DraftClaim<'a>,
    /// Sorted by item. `None` if the resource is terminating, or its spec cannot be honoured.
    pub wants: Option<Vec<Arc<Want>>>,
    /// The items that it is to keep or get, in order.
    pub keeps: Vec<ManagedItem>,
    /// The items that it holds and that its tenant no longer allows, in order.
    pub withdrawn: Vec<ManagedItem>,
    pub verdict: Verdict,
}

/// A resource's claim on the present engine, as this plan changes it.
pub(super) struct DraftClaim<'a> {
    /// `None` while no engine answers and the resource has no claim.
    pub engine: Option<Arc<str>>,
    pub recorded: Option<&'a Claim>,
    holds: BTreeMap<ManagedItem, DraftHolding>,
}

struct DraftHolding {
    holding: Holding,
    origin: Origin,
    disposition: Disposition,
    /// What the holding is to say once the steps have been sent, if that differs.
    amended: Option<Box<Holding>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Origin {
    Recorded,
    Added,
    /// It was added for a step that a pause holds back, and so is never recorded.
    Supposed,
}

#[derive(Clone, Copy, PartialEq)]
enum Disposition {
    Kept,
    LetGo,
    /// It would go after a step that a pause holds back, and so stays in the record.
    SupposedGone,
}

/// What the planner has to report in a resource's status.
#[derive(Default)]
pub(super) struct Verdict {
    /// Why a gate that must release cannot.
    pub stuck_gate: Option<Problem>,
    /// Why the spec cannot be followed. The resource then gives nothing up.
    pub refusal: Option<Problem>,
    /// Whether that refusal is about an item of some user.
    pub refusal_concerns_user: bool,
    /// Why single items could not be changed in the latest round.
    pub obstacles: Vec<(ManagedItem, Problem)>,
    /// Why the resource is not Ready even when its items match.
    pub caveat: Option<Problem>,
    pub notes: Vec<String>,
    pub partial_defeats: Vec<String>,
    /// Why unwanted copies of a group could not be dropped in the latest round.
    pub spare_copies: Vec<Problem>,
    pub pending: Vec<String>,
    pub abandoned: Vec<ManagedItem>,
    pub engaged: Option<bool>,
    pub prefixed_name: Option<String>,
    pub amounts: Amounts,
    pub activity: Option<Activity>,
    /// Why a schedule's latest transition has not reached the engine.
    pub delay: Option<Problem>,
    /// The engine has refused one of the resource's steps.
    pub was_refused: bool,
    /// The users outside the scope on whom the verdict also depends.
    pub awaits: Vec<User>,
    pub is_undecided: bool,
    /// The resource is being deleted, and gives up its claims on other engines.
    pub leaves_other_engines: bool,
}

impl<'a> ResourcePlan<'a> {
    pub fn resource(&self) -> &'a Resource {
        self.resolved.resource
    }

    pub fn is_live(&self) -> bool {
        !self.resource().is_terminating()
    }

    /// Whether it is the routing of a role or of all users.
    pub fn has_members(&self) -> bool {
        self.resource().identity.has_members()
    }

    /// Whether its own pause holds back its steps. A tenant cannot pause a withdrawal.
    pub fn is_paused(&self) -> bool {
        self.resolved.paused_until.is_some() && self.withdrawn.is_empty()
    }

    pub fn is_withdrawn(&self, item: &ManagedItem) -> bool {
        self.withdrawn.binary_search(item).is_ok()
    }

    pub fn want(&self, item: &ManagedItem) -> Option<&Want> {
        let wants = self.wants.as_ref()?;
        let at = wants.binary_search_by(|want| want.item.cmp(item)).ok()?;
        Some(&wants[at])
    }

    /// `pause` says why the resource's pending statements are not sent.
    pub fn into_outcome(mut self, scope: &Scope, pause: Option<Problem>) -> Outcome {
        let has_expired = self.resolved.has_expired() && self.is_live();
        if has_expired {
            // It does not matter any more whether the engine would let it have an effect.
            self.verdict.caveat = None;
        }
        let verdict = &self.verdict;
        let matches =
            verdict.refusal.is_none() && verdict.obstacles.is_empty() && verdict.pending.is_empty();
        let overrides = matches.then(|| self.resolved.revision.overrides.clone());

        let (grown, mut settled) = self.claim.to_record(self.resolved, scope);
        let mut abandoned = Vec::new();
        if !self.verdict.abandoned.is_empty() {
            abandoned.push(list(&self.verdict.abandoned));
        }
        let is_elsewhere = |claim: &&Claim| Some(&claim.engine) != self.claim.engine.as_ref();
        let claims = &*self.resolved.claims;
        if self.verdict.leaves_other_engines && claims.iter().any(|claim| is_elsewhere(&claim)) {
            for claim in claims.iter().filter(is_elsewhere) {
                let items = list(claim.items());
                abandoned.push(format!("on the engine with id {}, {items}", claim.engine));
            }
            let current = settled.as_ref().unwrap_or(claims);
            let present = current.iter().find(|claim| !is_elsewhere(claim));
            settled = Some(claims.cleared().with(present.cloned().unwrap_or_default()));
        }
        let mut outcome = self.verdict.into_outcome(pause);
        if has_expired {
            let problems = outcome.problem.iter_mut().chain(&mut outcome.user_problem);
            for pause in
                problems.filter(|it| matches!(it.reason, Reason::Paused | Reason::Observing))
            {
                pause.message = format!("it has expired, but is still in force: {pause}");
            }
        }
        Outcome {
            grown,
            settled,
            abandoned,
            overrides,
            has_expired,
            ..outcome
        }
    }
}

impl<'a> DraftClaim<'a> {
    pub fn new(claims: &'a Claims, engine: Option<&Arc<str>>, scope: &Scope) -> Self {
        let recorded = match engine {
            Some(engine) => claims.on(engine),
            None => claims.latest(),
        };
        let mut holds = BTreeMap::new();
        for (item, holding) in recorded.map(|it| it.holds(scope)).unwrap_or_default() {
            holds.insert(item, DraftHolding::new(holding, Origin::Recorded));
        }
        Self {
            engine: engine.or(recorded.map(|claim| &claim.engine)).cloned(),
            recorded,
            holds,
        }
    }

    /// Whether the resource has never held anything here, in this scope or outside it.
    pub fn is_empty(&self) -> bool {
        self.recorded.is_none() && self.holds.is_empty()
    }

    /// The holding on an item, unless this plan has let it go.
    pub fn get(&self, item: &ManagedItem) -> Option<&Holding> {
        let draft = self.holds.get(item)?;
        if draft.disposition != Disposition::Kept {
            return None;
        }
        Some(draft.amended.as_deref().unwrap_or(&draft.holding))
    }

    pub fn holds(&self, item: &ManagedItem) -> bool {
        self.get(item).is_some()
    }

    pub fn items(&self) -> impl Iterator<Item = &ManagedItem> {
        let holds = self.holds.iter();
        let kept = holds.filter(|(_, draft)| draft.disposition == Disposition::Kept);
        kept.map(|(item, _)| item)
    }

    pub fn was_recorded(&self, item: &ManagedItem) -> bool {
        let draft = self.holds.get(item);
        draft.is_some_and(|draft| draft.origin == Origin::Recorded)
    }

    pub fn add(&mut self, item: &ManagedItem, holding: Holding) {
        let draft = DraftHolding::new(holding, Origin::Added);
        self.holds.insert(item.clone(), draft);
    }

    pub fn suppose(&mut self, item: &ManagedItem, holding: Holding) {
        let draft = DraftHolding::new(holding, Origin::Supposed);
        self.holds.insert(item.clone(), draft);
    }

    /// Changes what a holding says once the steps have been sent.
    pub fn amend(&mut self, item: &ManagedItem, change: impl FnOnce(&mut Holding)) {
        if let Some(draft) = self.holds.get_mut(item) {
            let mut holding = draft.amended.take().map_or(draft.holding.clone(), |it| *it);
            change(&mut holding);
            if holding != draft.holding {
                draft.amended = Some(Box::new(holding));
            }
        }
    }

    pub fn let_go(&mut self, item: &ManagedItem, only_supposed: bool) {
        if let Some(draft) = self.holds.get_mut(item) {
            draft.disposition = if only_supposed {
                Disposition::SupposedGone
            } else {
                Disposition::LetGo
            };
        }
    }

    /// The claims to record before the steps and after them, each only if it is a change.
    fn to_record(&self, resolved: &Resolved, scope: &Scope) -> (Option<Claims>, Option<Claims>) {
        let real = || {
            let holds = self.holds.iter();
            holds.filter(|(_, draft)| draft.origin != Origin::Supposed)
        };
        let mut grown = None;
        if real().any(|(_, draft)| draft.origin == Origin::Added) {
            let holds = real().map(|(item, draft)| (item.clone(), draft.holding.clone()));
            grown = Some(self.with_holds(resolved, scope, holds.collect()));
        } else if resolved.claims_unrecorded && !resolved.claims.is_unread() {
            grown = Some(Claims::clone(&resolved.claims));
        }

        let mut settled = None;
        if real()
            .any(|(_, draft)| draft.disposition == Disposition::LetGo || draft.amended.is_some())
        {
            let mut holds = Holdings::new();
            for (item, draft) in real().filter(|(_, draft)| draft.disposition != Disposition::LetGo)
            {
                let holding = draft.amended.as_deref().unwrap_or(&draft.holding);
                holds.insert(item.clone(), holding.clone());
            }
            settled = Some(self.with_holds(resolved, scope, holds));
        }
        (grown, settled)
    }

    fn with_holds(&self, resolved: &Resolved, scope: &Scope, holds: Holdings) -> Claims {
        let empty = Claim::new(self.engine.clone().unwrap_or_default());
        let mut claim = self.recorded.unwrap_or(&empty).replacing(scope, holds);
        if resolved.resource.is_terminating() {
            claim.had_adopted = self.has_adopted(resolved.resource);
        }
        resolved.claims.with(claim)
    }

    /// Whether the resource has taken over something that was there before it, for any user.
    pub fn has_adopted(&self, resource: &Resource) -> bool {
        let Some(claim) = self.recorded else {
            return false;
        };
        let was_adopted = |(item, holding): (ManagedItem, &Holding)| match holding.found {
            Found::Adopted => true,
            Found::Was(_) => resource.adopt && item.object().is_some(),
            Found::Absent => false,
        };
        claim.had_adopted || claim.distinct().any(was_adopted)
    }
}

impl DraftHolding {
    fn new(holding: Holding, origin: Origin) -> Self {
        Self {
            holding,
            origin,
            disposition: Disposition::Kept,
            amended: None,
        }
    }
}

impl Verdict {
    fn into_outcome(mut self, pause: Option<Problem>) -> Outcome {
        // A paused step is planned again in each round, so its statements are listed several times.
        let mut listed = BTreeSet::new();
        self.pending.retain(|text| listed.insert(text.clone()));
        let pause = pause.filter(|_| !self.pending.is_empty());

        let user_obstacles = self.obstacles.iter().filter(|it| it.0.concerns_a_user());
        let user_problem = if self.refusal_concerns_user {
            self.refusal.clone()
        } else {
            most_pressing(user_obstacles).or(pause.clone())
        };
        let obstacle = most_pressing(self.obstacles.iter());
        let problems = [
            self.stuck_gate,
            self.refusal,
            obstacle,
            pause,
            self.delay,
            self.caveat,
        ];

        let spare_copies = self.spare_copies.iter();
        let spare_copies = spare_copies.map(|why| format!("a spare copy stays: {why}"));
        let defeats = self.partial_defeats.iter().cloned();
        let coverage = if self.is_undecided {
            Coverage::Undecided
        } else if self.awaits.is_empty() {
            Coverage::Whole
        } else {
            Coverage::Awaits(self.awaits)
        };
        Outcome {
            coverage,
            problem: problems.into_iter().flatten().next(),
            user_problem,
            notes: spare_copies.chain(defeats).chain(self.notes).collect(),
            partial_defeats: self.partial_defeats,
            pending: self.pending,
            engaged: self.engaged,
            prefixed_name: self.prefixed_name,
            amounts: self.amounts,
            activity: self.activity,
            ..Outcome::default()
        }
    }
}

/// Prefers a problem that needs an edit, since waiting will not cure it.
fn most_pressing<'a>(
    obstacles: impl Iterator<Item = &'a (ManagedItem, Problem)>,
) -> Option<Problem> {
    let problems = obstacles.map(|(_, problem)| problem);
    let first = problems.min_by_key(|problem| !problem.reason.stalls());
    first.cloned()
}
