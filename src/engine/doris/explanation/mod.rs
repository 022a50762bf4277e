//! What Doris does with one user's query, in the order in which a frontend decides it: rules,
//! group, grant, queue. The answer is for a new session, which no policy has changed yet.

mod terms;

use std::collections::BTreeSet;

use super::{
    Doris, NORMAL, groups, policies,
    release::Quirk::*,
    statement_kinds::{self, Reads},
    variables::{self, BYPASS, INTERNAL_SESSION, SLOT_COUNT},
};
use crate::{
    api::{Grants, Reason},
    engine::hint,
    model::{
        Dialect, Explanation, Fate, Grantee, Login, ManagedItem, Name, Problem, Question, Settings,
        Snapshot, list,
    },
};

const BY_HINT: &str = "the statement's SET_VAR hint";

/// One question, and the answer as far as it has been worked out.
struct Case<'a> {
    doris: &'a Doris,
    snapshot: &'a Snapshot,
    question: &'a Question,
    login: Login,
    /// Without a statement, the question is about a query on a table.
    reads: Reads,
    /// Whether a rule is certain to refuse the statement.
    is_blocked: bool,
    answer: Explanation,
}

impl Doris {
    pub(super) fn explanation(
        &self,
        question: &Question,
        snapshot: &Snapshot,
    ) -> Result<Explanation, Problem> {
        let login = snapshot
            .accounts
            .identity(&question.user, question.host.as_ref())?;
        let answer = Explanation {
            account: Grantee::Login(login.clone()).to_string(),
            ..Explanation::default()
        };
        let mut case = Case {
            doris: self,
            snapshot,
            question,
            login,
            reads: question
                .sql
                .as_deref()
                .map_or(Reads::Table, statement_kinds::reads),
            is_blocked: false,
            answer,
        };
        case.rules();
        let group = case.group()?;
        case.without_group();
        case.access(&group);
        case.copies(&group);
        case.without_slot();
        case.later_in_the_session();
        case.policies();
        case.timeouts();
        case.escapes(&group);
        Ok(case.answer)
    }
}

impl<'a> Case<'a> {
    /// The frontend stops at the first thing that decides the query, so a later verdict does not
    /// count.
    fn settle(&mut self, fate: Fate, why: impl Into<String>) {
        self.answer.settled.get_or_insert((fate, why.into()));
    }

    fn objects(&self) -> impl Iterator<Item = (&'a ManagedItem, &'a Settings)> + use<'a> {
        self.snapshot
            .items
            .iter()
            .take_while(|(item, _)| item.object().is_some())
    }

    /// A variable as the statement has it in a new session, and what sets it.
    fn variable(&self, name: &str) -> Option<(&'a str, String)> {
        if let Some(value) = self.hint(name) {
            return Some((value, BY_HINT.into()));
        }
        let value = self.doris.config.variables.get(name)?;
        Some((value, format!("the global variable {name}")))
    }

    /// The value that a policy gives a variable within seconds of a login, and that policy.
    fn later_variable(&self, name: &str) -> Option<(String, Name)> {
        if self.hint(name).is_some() {
            return None;
        }
        let acting = self.doris.acting_policies(self.snapshot).into_iter();
        acting
            .filter(|policy| policy.is_for(&self.login.user))
            .find_map(|policy| Some((policy.value_of(name)?.into(), policy.name)))
    }

    /// What turns a variable on, if anything does.
    fn is_on(&self, name: &str) -> Option<String> {
        let (value, source) = self.variable(name)?;
        variables::flag(value)?.then_some(source)
    }

    fn rules(&mut self) {
        if let Some(off) = self.doris.rules_off() {
            self.answer.rules.push(format!("none: {}", off.message));
            return;
        }
        let listed: BTreeSet<&Name> = self.snapshot.rules_of(&self.question.user).collect();
        let spared =
            matches!(&*self.login.user, "root" | "admin") && self.doris.config.spares_admins;
        for (item, rule) in self.objects().filter(|(_, rule)| rule.is("enabled")) {
            let ManagedItem::Rule(name) = item else {
                continue;
            };
            let by_text = rule.text("sql").or(rule.text("sqlHash")).is_some();
            if !(rule.is("global") || listed.contains(name)) || (by_text && spared) {
                continue;
            }
            let terms = rule
                .unlike(&self.doris.rule_properties.defaults())
                .filter(|field, _| field != "global");
            let how = if rule.is("global") {
                "global"
            } else {
                "in the user's list"
            };
            let result = match &self.question.sql {
                None => String::new(),
                Some(sql) if by_text => format!("; {}", self.try_text_rule(item, rule, sql)),
                Some(_) => format!("; {}", self.try_scan_rule(item)),
            };
            self.answer
                .rules
                .push(format!("{name} ({how}), {terms}{result}"));
        }
    }

    /// Returns the result in words.
    fn try_text_rule(&mut self, item: &ManagedItem, rule: &Settings, sql: &str) -> String {
        let exempt = self.doris.exempt(sql);
        if exempt.is_some_and(|exempt| exempt.is_certain) {
            return "is not tried on this kind of statement".into();
        }
        let nearly = if rule.text("sql").is_some() {
            " (approximate: the engine runs Java's regexes)"
        } else {
            ""
        };
        let doubt = match self.doris.matches(&rule.to_fields(), sql) {
            Ok(false) => return format!("does not match{nearly}"),
            Ok(true) if exempt.is_none() => {
                let why = format!("{item} matches the statement{nearly}");
                self.settle(Fate::Rejected, why);
                self.is_blocked = true;
                return format!("matches{nearly}");
            }
            Ok(true) => "it matches, but this release may not try rules on such a statement".into(),
            Err(why) => why.to_string(),
        };
        self.answer.doubts.push(format!("{item} may block it"));
        format!("may block it: {doubt}")
    }

    fn try_scan_rule(&mut self, item: &ManagedItem) -> &'static str {
        if self.reads != Reads::Table {
            return "the statement scans no table";
        }
        self.answer.doubts.push(format!("{item} may block it"));
        "may block it: it depends on what the query scans"
    }

    fn group(&mut self) -> Result<Name, Problem> {
        let default = self.snapshot.default_group(&self.login.user);
        let variable = self.variable(variables::GROUP);
        let (group, why) = match (variable.filter(|(group, _)| !group.is_empty()), default) {
            (Some((group, source)), _) if source == BY_HINT => {
                (group, format!("{source} names it"))
            }
            (Some((group, source)), _) => (
                group,
                format!("{source}, which comes before the user's default"),
            ),
            (None, Some(group)) => (group, "it is the user's default group".into()),
            (None, None) => (NORMAL, "the user has no other default group".into()),
        };
        self.answer.group = group.into();
        self.answer.why = why;
        group
            .parse()
            .map_err(|error| Reason::InvalidSpec.because(format!("the query's group: {error}")))
    }

    fn hint(&self, name: &str) -> Option<&'a str> {
        hint::set_var(self.question.sql.as_deref()?, name)
    }

    /// Settles a statement for which the frontend looks up no group.
    fn without_group(&mut self) {
        if self.reads == Reads::Command {
            self.settle(Fate::Runs, "it is no query, so it needs no group");
        }
        if let Some(off) = self.doris.groups_off() {
            let frontends = &self.doris.config.groups_off;
            self.runs_on(frontends, "groups are switched off");
            self.answer.escapes.push(off.message);
        }
    }

    /// Settles a statement that runs because of a setting of these frontends, or of all if none is
    /// named.
    fn runs_on(&mut self, frontends: &[String], why: &str) {
        if frontends.is_empty() || frontends.len() >= self.doris.config.frontends {
            self.settle(Fate::Runs, why);
        } else if self.answer.settled.is_none() {
            let doubt = format!("it would run on {}, where {why}", list(frontends));
            self.answer.doubts.push(doubt);
        }
    }

    /// Rejects a statement for want of a group that it may use.
    fn reject_for_group(&mut self, why: String) {
        if self.reads == Reads::Nothing {
            let doubt = format!("{why}, which fails it unless the frontend answers it by itself");
            self.answer.doubts.push(doubt);
        } else if self.doris.config.groups_off.is_empty() {
            self.settle(Fate::Rejected, why);
        } else if self.answer.settled.is_none() {
            self.answer.doubts.push(format!("elsewhere {why}"));
        }
    }

    fn access(&mut self, group: &Name) {
        let ways = self.snapshot.ways_to_use(&self.login, group);
        let external = self.doris.grants == Grants::External;
        self.answer.usable = self.doris.may_use(&self.login, group, self.snapshot);
        self.answer.access = if **group == *NORMAL {
            "everyone may use normal".into()
        } else if external {
            "supposed, since grants are External and Sluice cannot read them".into()
        } else if ways.is_empty() {
            "neither the user nor a role of theirs has USAGE_PRIV on it".into()
        } else {
            format!("through the privileges of {}", list(ways))
        };
        if !self.answer.usable {
            self.reject_for_group(format!("the user may not use group {group}"));
        }
    }

    fn copies(&mut self, group: &Name) {
        let user = &self.question.user;
        let chosen = self
            .snapshot
            .property(user, "defaultComputeGroup")
            .and_then(|it| it.to_string().parse().ok());
        let reach = chosen.map_or_else(
            || self.doris.reach(user, None, self.snapshot),
            |place| vec![Some(place)],
        );
        let copies = reach
            .iter()
            .map(|place| self.doris.copy(group, place.as_ref()));
        let missing: Vec<ManagedItem>;
        (self.answer.copies, missing) =
            copies.partition(|copy| self.snapshot.items.contains_key(copy));
        if !missing.is_empty() {
            self.reject_for_group(format!(
                "the user reaches {}, which does not exist",
                list(missing)
            ));
        } else if reach.is_empty() {
            self.reject_for_group("the user reaches no compute group that has a backend".into());
        }
    }

    /// Settles a statement that takes no slot, or that needs more than there are.
    fn without_slot(&mut self) {
        if let Some(source) = self.is_on(BYPASS) {
            self.settle(Fate::Runs, format!("it skips the queue: {source}"));
        }
        if !self.doris.release.has(FirstGroups) {
            match self.reads {
                Reads::Nothing => self.settle(Fate::Runs, "it reads no table, so it takes no slot"),
                Reads::Metadata => {
                    self.settle(Fate::Runs, "it reads only metadata, so it takes no slot")
                }
                _ => {}
            }
        }
        let frontends = &self.doris.config.queue_off;
        if !frontends.is_empty() {
            self.runs_on(frontends, "the queue is switched off");
            self.answer
                .escapes
                .extend(self.doris.queue_off().map(|off| off.message));
        }

        let Some((count, source)) = self.variable(SLOT_COUNT) else {
            return;
        };
        let count: i64 = count.parse().unwrap_or(1);
        if count <= 1 || self.answer.settled.is_some() {
            return;
        }
        let mut copies = self
            .answer
            .copies
            .iter()
            .map(|copy| &self.snapshot.items[copy]);
        // In a group without slots the engine does not compare, and the query meets the queue.
        let Some(slots @ 1..) = copies.find_map(groups::slots) else {
            return;
        };
        let need = format!("{source} makes it take {count} slots");
        if count > slots {
            self.settle(Fate::Rejected, format!("{need}, and the group has {slots}"));
        } else {
            self.answer
                .doubts
                .push(format!("{need}, which may not all be free"));
        }
    }

    /// A policy changes a session's variables within seconds of its start, and with them the fate
    /// of its queries.
    fn later_in_the_session(&mut self) {
        let mut decisive = Vec::new();
        if self.doris.release.has(ExemptSessions) && !self.answer.rules.is_empty() {
            decisive.push(INTERNAL_SESSION);
        }
        if !self.is_blocked && self.reads != Reads::Command {
            decisive.extend([variables::GROUP, BYPASS, SLOT_COUNT]);
        }
        for name in decisive {
            let Some((value, policy)) = self.later_variable(name) else {
                continue;
            };
            let now = match name {
                variables::GROUP => Some(self.answer.group.as_str()),
                _ => self.doris.config.variables.get(name),
            };
            if now.is_some_and(|now| policies::is_shown_as(now, &value)) {
                continue;
            }
            let change =
                format!("policy {policy} sets {name} to {value} within seconds of a login");
            if name == variables::GROUP {
                self.answer.why = format!("{}, until {change}", self.answer.why);
            }
            self.answer.doubts.push(change);
            if let Some((_, why)) = self
                .answer
                .settled
                .take_if(|(fate, _)| *fate == Fate::Rejected)
            {
                self.answer
                    .doubts
                    .push(format!("before that it is rejected, because {why}"));
            }
        }
    }
}
