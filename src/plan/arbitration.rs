//! Decides which resource gets which item. A routing of a higher precedence wins. Between rivals
//! the holder wins, and then the oldest.

use std::{cmp::Reverse, collections::BTreeMap, sync::Arc};

use super::ownership::Ownership;
use crate::{
    api::{Kind, Reason},
    model::{
        Change, Depth, Desired, Found, Id, Identity, ManagedItem, Problem, Referents, Settings,
        Snapshot, Want, list,
    },
};

/// An item that a resource may work towards.
pub(super) struct Goal {
    /// The resource's index in `Ownership::plans`.
    pub owner: usize,
    pub want: Arc<Want>,
    /// A rival holds the item and wants the same, so this resource only watches.
    pub follows: Option<usize>,
}

/// Whether a resource gets an item that it wants.
enum Standing {
    Owns,
    /// This rival has the item and wants the same content, so there is nothing to send or claim.
    Follows(usize),
    /// It leaves the item to this routing, which has a higher precedence.
    Yields(usize),
    Loses(Problem),
}

impl<'a> Ownership<'a> {
    /// Finds out what each live resource wants, and returns the wants that it may work towards. A
    /// resource that cannot be followed gets the reason in its verdict.
    pub fn assign(&mut self, snapshot: Result<&Snapshot, &Problem>) -> Vec<Goal> {
        let (mut live, terminating): (Vec<usize>, Vec<usize>) =
            (0..self.plans.len()).partition(|at| self.plans[*at].is_live());
        if let Ok(snapshot) = snapshot {
            for at in terminating {
                self.disown_what_others_made(at, snapshot);
            }
        }
        live.sort_by_key(|at| {
            let (plan, id) = (&self.plans[*at], self.id(*at));
            let precedence = Reverse(plan.resolved.precedence());
            (
                id.kind,
                precedence,
                Reverse(plan.resource().priority),
                plan.resource().created,
                id,
            )
        });
        let mut goals = Vec::new();
        // A resource refers only to kinds that sort before its own, so by its turn it is known
        // whether those resources can be applied.
        for kind in Kind::ALL {
            let of_one_kind =
                &Vec::from_iter(live.iter().copied().filter(|at| self.id(*at).kind == kind));
            for at in of_one_kind {
                self.plans[*at].verdict.refusal = self.find_wants(*at, snapshot).err();
            }
            let Ok(snapshot) = snapshot else { continue };
            for at in of_one_kind {
                self.disown_what_others_made(*at, snapshot);
            }
            self.yield_within_tenants(of_one_kind);
            for at in of_one_kind {
                self.arbitrate(*at, snapshot, &mut goals);
            }
            if kind == Kind::WorkloadGroup {
                self.lend_groups(snapshot);
            }
        }
        if let Ok(snapshot) = snapshot {
            self.report_outscored(snapshot);
            self.withdraw(&mut goals, snapshot);
        }
        goals
    }

    /// Asks the dialect which items stand for a resource.
    fn find_wants(
        &mut self,
        at: usize,
        snapshot: Result<&Snapshot, &Problem>,
    ) -> Result<(), Problem> {
        let resolved = self.plans[at].resolved;
        // An expiry undoes a routing even if a later edit has broken its spec.
        if resolved.has_lapsed() && !resolved.claims.is_unread() && resolved.forbidden().is_none() {
            snapshot.map_err(Problem::clone)?;
            let plan = &mut self.plans[at];
            plan.verdict.is_undecided |= plan.has_members() && self.scope.depth < Depth::Everything;
            plan.wants = Some(Vec::new());
            return Ok(());
        }
        let desired = resolved.desired().map_err(Problem::clone)?;
        let snapshot = snapshot.map_err(Problem::clone)?;
        if let Desired::Tenant(_) | Desired::Schedule(_) = desired {
            return Ok(());
        }
        // Only a read of everything shows who is in a role, or in a gate's group.
        let covers_many_users = self.plans[at].has_members() || resolved.resource.has_gate();
        if covers_many_users && self.scope.depth < Depth::Everything {
            self.plans[at].verdict.is_undecided = true;
        }
        self.check_named_users(at, desired, snapshot)?;
        let mut referents = Referents::default();
        for id in desired.references() {
            referents.0.insert(id, self.referent(at, id)?);
        }
        for spec in referents.0.values().copied().chain([desired]) {
            self.check_tested(at, spec, snapshot)?;
        }
        let mut wants = snapshot.dialect.wants(desired, &referents, snapshot)?;
        self.confine(at, &mut wants, snapshot)?;
        if let Desired::Rule(rule) = desired {
            rule.check_samples(snapshot)?;
            if resolved.is_changed() && snapshot.dialect.edits_reach_accounts() {
                let routings = self.resolution.referrers(resolved.id()).iter();
                let users = routings.filter_map(|(_, identity)| identity.user());
                self.wait_for(at, users.cloned());
            }
        }
        self.wait_for(at, wants.users);

        // The snapshot always has Sluice's own account, whether or not that is in the scope.
        let is_in_scope =
            |want: &Want| !want.item.concerns_a_user() || self.scope.covers(&want.item);
        wants.items.retain(is_in_scope);
        wants.items.sort_by(|a, b| a.item.cmp(&b.item));
        wants.items.dedup_by(|a, b| a.item == b.item);
        let plan = &mut self.plans[at];
        plan.verdict.is_undecided |= wants.items.iter().any(|it| !self.scope.covers(&it.item));
        plan.verdict.caveat = wants.caveat;
        plan.verdict.partial_defeats = wants.notes;
        // Collecting by value would keep the larger buffer, for every resource at once.
        plan.wants = Some(wants.items.drain(..).map(Arc::new).collect());
        Ok(())
    }

    fn check_tested(
        &mut self,
        at: usize,
        spec: &Desired,
        snapshot: &Snapshot,
    ) -> Result<(), Problem> {
        let Desired::Rule(rule) = spec else {
            return Ok(());
        };
        if !self.context.skips_untested_rules || rule.is_tested(&*snapshot.dialect) {
            return Ok(());
        }
        self.plans[at].verdict.is_undecided = true;
        Err(Reason::DependencyNotReady.because(format!("rule {} is being tested", rule.name)))
    }

    /// The spec of the resource `id`, if `from` may refer to it. It may once that resource has its
    /// object in the engine or is about to get it, even if a later edit of it has failed.
    fn referent(&mut self, from: usize, id: &Id) -> Result<&'a Desired, Problem> {
        let Some(plan) = self.referents.get(id).map(|at| &self.plans[*at]) else {
            return Err(Reason::DependencyNotReady.because(format!(
                "{id} does not exist for this cluster; create it, or correct the reference"
            )));
        };
        if !plan.is_live() && (plan.claim.is_empty() || self.plans[from].claim.is_empty()) {
            let message = format!("{id} is being deleted; refer to another");
            return Err(Reason::DependencyNotReady.because(message));
        }
        if let Ok(desired) = plan.resolved.desired()
            && (plan.verdict.refusal.is_none() || !plan.claim.is_empty())
        {
            return Ok(desired);
        }
        self.plans[from].verdict.is_undecided |= plan.verdict.is_undecided;
        Err(Reason::DependencyNotReady.because(format!("{id} is not ready; see its status")))
    }

    /// Looks at the items that the engine refused to make, but that exist all the same. Such an
    /// item is someone else's, and the claim on it is dropped. There are two exceptions: Sluice has
    /// since written it, or Sluice may have written it and it has exactly the wanted content.
    fn disown_what_others_made(&mut self, at: usize, snapshot: &Snapshot) {
        let attempts = &self.context.attempts;
        let plan = &self.plans[at];
        let was_refused = |item: &&ManagedItem| {
            let is_marked = plan.claim.get(item).is_some_and(|holding| holding.refused);
            is_marked || attempts.creation_was_refused(item)
        };
        let refused: Vec<ManagedItem> = plan.claim.items().filter(was_refused).cloned().collect();
        for item in refused {
            let Some(actual) = snapshot.items.get(&item) else {
                continue;
            };
            let want = self.plans[at].want(&item);
            let is_as_wanted =
                want.is_some_and(|want| Change::towards(want, Some(actual)).is_no_op());
            if attempts.was_written(&item) || (is_as_wanted && !attempts.was_left_empty(&item)) {
                self.plans[at]
                    .claim
                    .amend(&item, |holding| holding.refused = false);
            } else {
                self.let_go(at, &item);
            }
        }
    }

    /// Takes from a tenant's routings the values that another of its routings decides by a higher
    /// priority. What is left then meets the owner's routings as if it had no priority.
    fn yield_within_tenants(&mut self, routings: &[usize]) {
        let mut guests = routings.to_vec();
        guests.retain(|at| self.plans[*at].resolved.tenancy.is_some());
        if guests
            .iter()
            .all(|at| self.plans[*at].resource().priority == 0)
        {
            return;
        }
        guests.sort_by_key(|at| Reverse(self.plans[*at].resource().priority));
        let mut highest = BTreeMap::new();
        for at in guests {
            let priority = self.plans[at].resource().priority;
            if let Some(wants) = &mut self.plans[at].wants {
                // No two tenants have the same user, so an item tells whose it is.
                wants.retain(|want| {
                    want.item.is_shared()
                        || want.item.user().is_none()
                        || *highest.entry(want.item.clone()).or_insert(priority) == priority
                });
            }
        }
    }

    fn arbitrate(&mut self, at: usize, snapshot: &Snapshot, goals: &mut Vec<Goal>) {
        let Some(wants) = &self.plans[at].wants else {
            return;
        };
        let mut standings = Vec::with_capacity(wants.len());
        for want in wants.iter().filter(|want| self.scope.covers(&want.item)) {
            standings.push((want.clone(), self.standing(at, want, snapshot)));
        }
        let verdict = &mut self.plans[at].verdict;
        for (want, standing) in &standings {
            if let (Standing::Loses(problem), None) = (standing, &verdict.refusal) {
                verdict.refusal = Some(problem.clone());
                verdict.refusal_concerns_user = want.item.concerns_a_user();
            }
        }
        // A resource that has lost a conflict still maintains the items that it holds, but takes no
        // new ones. A role's routing does, since a conflict over one member must not stop the
        // others.
        let may_take = verdict.refusal.is_none() || self.plans[at].has_members();
        for (want, standing) in standings {
            let item = &want.item;
            let follows = match standing {
                Standing::Follows(rival) => Some(rival),
                Standing::Owns if may_take || self.plans[at].claim.holds(item) => {
                    self.owners.entry(item.clone()).or_insert(at);
                    self.plans[at].keeps.push(item.clone());
                    self.note_classifier(at, item);
                    // A claim that cannot be written is reported when the goal is planned.
                    if self.inherit(at, item) == Ok(true) {
                        self.remember_displaced_limit(at, item, snapshot);
                    }
                    None
                }
                Standing::Yields(winner) => {
                    self.note_yielding(at, item, winner);
                    continue;
                }
                _ => continue,
            };
            goals.push(Goal {
                owner: at,
                want: self.with_baseline(at, want, snapshot),
                follows,
            });
        }
    }

    /// Says in the status which routing has taken an item. That is left unsaid of a routing's
    /// members, for whom it is routine, and of whom a pass sees only some.
    fn note_yielding(&mut self, at: usize, item: &ManagedItem, winner: usize) {
        if self.plans[at].has_members() && item.concerns_a_user() {
            return;
        }
        let note = format!("{item} gives way to {}", self.name_for(at, winner));
        let verdict = &mut self.plans[at].verdict;
        // The dialect has seen the winner's classifier, and taken it for a rival.
        if item.is_classifier() {
            verdict.caveat.take_if(|it| it.reason == Reason::Overridden);
        }
        verdict.notes.push(note);
    }

    fn standing(&self, at: usize, want: &Want, snapshot: &Snapshot) -> Standing {
        let item = &want.item;
        if let Some((winner, _)) = self.superseder(at, item) {
            return Standing::Yields(winner);
        }
        if let Some((rival, theirs)) = self.opponent(at, item) {
            return Standing::Loses(Reason::Conflict.because(format!(
                "{theirs} belongs to {}, and takes the same queries; make them agree, or delete one",
                self.name_for(at, rival)
            )));
        }
        if item.is_shared() {
            return Standing::Owns;
        }
        let actual = snapshot.items.get(item);
        if let Some(rival) = self.incumbent(at, item) {
            return self.standing_against(at, rival, want, actual);
        }
        if let Some(holder) = self.owner_who_gives_back(at, want, actual) {
            return Standing::Yields(holder);
        }
        if let Some(actual) = actual
            && item.object().is_some()
            && self.holders(item).is_empty()
            && let Err(problem) =
                check_adoption(self.plans[at].resource().adopt, want, actual, snapshot)
        {
            return Standing::Loses(problem);
        }
        Standing::Owns
    }

    fn standing_against(
        &self,
        at: usize,
        rival: usize,
        want: &Want,
        actual: Option<&Settings>,
    ) -> Standing {
        let (item, rival_id) = (&want.item, self.name_for(at, rival));
        if self.outranks(rival, at) {
            // A routing has other items, but an object is all that its resource asks for.
            if item.object().is_none() {
                return Standing::Yields(rival);
            }
            let message = format!("{item} belongs to {rival_id}; use another name");
            return Standing::Loses(Reason::Conflict.because(message));
        }
        if item.is_exclusive() {
            let message = format!("{item} belongs to {rival_id}; delete one");
            return Standing::Loses(Reason::Conflict.because(message));
        }
        let theirs = match self.plans[rival].want(item) {
            Some(theirs) => theirs.target(),
            None => actual.cloned(),
        };
        if theirs == want.target() {
            return Standing::Follows(rival);
        }
        Standing::Loses(Reason::Conflict.because(format!(
            "{item} belongs to {rival_id}, which gives it a different value; make them agree, or delete one"
        )))
    }

    /// The resource that has a better right to an item.
    fn incumbent(&self, at: usize, item: &ManagedItem) -> Option<usize> {
        if let Some(owner) = self.owners.get(item) {
            return Some(*owner);
        }
        // A crash during a hand-over leaves two holders, and the first to be arbitrated keeps it.
        let plan = &self.plans[at];
        if plan.claim.holds(item) {
            return None;
        }
        self.other_holders(item, at).find(|holder| {
            let theirs = &self.plans[*holder];
            let still_wants_it = theirs.wants.is_none() || theirs.want(item).is_some();
            theirs.is_live() && !self.outranks(at, *holder) && still_wants_it
        })
    }

    /// A paused guest cannot change a value. If it took one over from a resource of the owner's,
    /// such as a throttle that has ended, that value would stay and keep the resource from going. So
    /// this returns that resource, which gives the value back itself.
    fn owner_who_gives_back(
        &self,
        at: usize,
        want: &Want,
        actual: Option<&Settings>,
    ) -> Option<usize> {
        let is_guest = |at: usize| self.plans[at].resource().is_guest();
        if !is_guest(at) || !self.plans[at].is_paused() || Change::towards(want, actual).is_no_op()
        {
            return None;
        }
        self.other_holders(&want.item, at).find(|it| !is_guest(*it))
    }

    /// The resource that has a better right to send the same queries somewhere else, and the item
    /// with which it does so.
    fn opponent(&self, at: usize, item: &ManagedItem) -> Option<(usize, &ManagedItem)> {
        let first = item.first_alternative()?;
        let competes = |other: &ManagedItem| other.first_alternative().as_ref() == Some(&first);
        let mut owned = self.owners.range(&first..).take_while(|it| competes(it.0));
        if let Some((theirs, owner)) = owned.find(|(theirs, _)| *theirs != item) {
            return Some((*owner, theirs));
        }

        let mut holders = Vec::new();
        for (theirs, of_item) in self.holders.range(&first..).take_while(|it| competes(it.0)) {
            holders.extend(of_item.iter().map(|holder| (*holder, theirs)));
        }
        if holders.iter().any(|(holder, _)| *holder == at) {
            return None;
        }
        let opposes = |want: &Arc<Want>| want.item != *item && competes(&want.item);
        holders.into_iter().find(|(holder, _)| {
            let (plan, wants) = (&self.plans[*holder], self.plans[*holder].wants.as_ref());
            plan.is_live()
                && !self.outranks(at, *holder)
                && wants.is_none_or(|wants| wants.iter().any(opposes))
        })
    }

    /// On a built-in object that is not adopted, a field that is left out keeps its found value.
    fn with_baseline(&self, at: usize, want: Arc<Want>, snapshot: &Snapshot) -> Arc<Want> {
        let (plan, item) = (&self.plans[at], &want.item);
        if plan.resource().adopt || !snapshot.dialect.is_built_in(item) {
            return want;
        }
        let found = match plan.claim.get(item).map(|holding| &holding.found) {
            Some(Found::Was(fields)) => snapshot.dialect.restored(item, Some(fields), snapshot),
            _ => snapshot.items.get(item).cloned(),
        };
        let mut want = Arc::unwrap_or_clone(want);
        if let Some(declared) = &mut want.declared {
            *declared = found.unwrap_or_default().overlaid(declared);
        }
        Arc::new(want)
    }

    /// A renamed resource gets its predecessor's whole claim, even while it cannot be applied.
    pub fn hand_over_to_stalled_successors(&mut self) {
        let mut heirs = BTreeMap::<(&str, &Identity), Vec<usize>>::new();
        for (at, plan) in self.plans.iter().enumerate() {
            // One that covers many users gets them a slice at a time, and so holds some already.
            let may_have_begun = plan.has_members() || plan.resource().has_gate();
            if plan.is_live()
                && plan.verdict.refusal.is_some()
                && plan.resolved.forbidden().is_none()
                && (plan.claim.is_empty() || may_have_begun)
            {
                heirs
                    .entry((&plan.resource().id.namespace, &plan.resource().identity))
                    .or_default()
                    .push(at);
            }
        }
        if heirs.is_empty() {
            return;
        }
        for from in 0..self.plans.len() {
            let predecessor = self.plans[from].resource();
            let (true, Ok(old)) = (predecessor.is_terminating(), &predecessor.desired) else {
                continue;
            };
            let mut candidates = heirs
                .get(&(&*predecessor.id.namespace, &predecessor.identity))
                .into_iter()
                .flatten();
            let is_successor = |at: &&usize| {
                let candidate = self.plans[**at].resource();
                let new = candidate.desired.as_ref();
                candidate.priority == predecessor.priority
                    && new.is_ok_and(|new| new.same_identity(old))
            };
            let Some(&heir) = candidates.find(is_successor) else {
                continue;
            };
            for item in self.held(from) {
                if *self.owners.entry(item.clone()).or_insert(heir) == heir {
                    // If the heir's claim cannot be written, the predecessor waits for it.
                    self.inherit(heir, &item).ok();
                }
            }
        }
    }
}

/// Whether an object that exists, and that nobody has claimed, may be taken over.
fn check_adoption(
    adopt: bool,
    want: &Want,
    actual: &Settings,
    snapshot: &Snapshot,
) -> Result<(), Problem> {
    let item = &want.item;
    if !adopt {
        if snapshot.dialect.is_built_in(item) {
            return Ok(());
        }
        return Err(Reason::Conflict.because(format!(
            "{item} already exists in the engine; set adopt: true to take it over, or use another name"
        )));
    }
    let would_be_reset = actual.filter(|field, value| {
        let declared = want.declared.as_ref().and_then(|it| it.get(field));
        let default = want.defaults.get(field);
        declared.is_none() && default.is_some_and(|default| default != value)
    });
    if would_be_reset.is_empty() {
        return Ok(());
    }
    let fields = would_be_reset.iter();
    let fields = list(fields.map(|(field, value)| format!("{field}: {value}")));
    Err(Reason::Conflict.because(format!(
        "adopting {item} would reset what the spec leaves out; add {fields}"
    )))
}
