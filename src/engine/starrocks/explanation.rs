//! What StarRocks does with one user's query, in the order in which a frontend decides it:
//! blacklist, group, queue.

use std::collections::BTreeMap;

use super::{
    StarRocks, accounts,
    classifiers::score,
    effect,
    group_properties::{CONCURRENCY, LIMITS},
    groups::{self, DEFAULT},
    queue::Excess,
    rules::Ban,
    scoring::Fit,
    settings::PENDING_TIMEOUT,
    statement::{Words, blacklist_scope},
    variables::{INSERT_TIMEOUT, PARTITIONS, Session, TIMEOUT},
};
use crate::{
    api::{QueryType, Reason},
    engine::{pool::Pool, sql, unless_outage},
    model::{
        Candidate, Dialect, Explanation, Fate, Fields, Grantee, Login, ManagedItem, Name, NoAnswer,
        PARTITION_LIMIT, Problem, QueryFacts, Question, Snapshot, User, list,
    },
};

const ROLES: &str = "roles";

/// The roles granted to the user's identities, if Sluice may see them.
pub(super) async fn defaults(
    pool: &Pool,
    logins: &[Login],
) -> Result<BTreeMap<String, String>, Problem> {
    let mut defaults = BTreeMap::new();
    for login in logins {
        let Ok(grants) = unless_outage(
            pool.query(&format!("SHOW GRANTS FOR {}", sql::login(login)))
                .await,
        )?
        else {
            continue;
        };
        // `GRANT 'a', 'b' TO 'user'@'%'`
        let granted = grants
            .select(["Grants"])?
            .filter_map(|[grant]| grant.strip_prefix("GRANT '")?.split_once("' TO "));
        let roles = defaults.entry(ROLES.into()).or_insert_with(String::new);
        granted.for_each(|(names, _)| roles.extend([&names.replace("', '", ","), ","]));
    }
    Ok(defaults)
}

/// One question, and the answer as far as it has been worked out.
struct Case<'a> {
    engine: &'a StarRocks,
    snapshot: &'a Snapshot,
    question: &'a Question,
    user: &'a User,
    session: Session<'a>,
    /// Without a statement, the question is about a SELECT from a table.
    words: Words,
    answer: Explanation,
}

impl StarRocks {
    pub(super) fn explanation(
        &self,
        question: &Question,
        snapshot: &Snapshot,
    ) -> Result<Explanation, Problem> {
        let user = &question.user;
        let host = "%"
            .parse()
            .map_err(|error: String| Reason::InvalidSpec.because(error))?;
        accounts::check_exists(
            &Grantee::Login(Login {
                user: user.clone(),
                host,
            }),
            snapshot,
        )?;
        let answer = Explanation {
            account: format!("user {user}"),
            usable: true,
            access: "everyone may use every group".into(),
            ..Explanation::default()
        };
        let statement = question.sql.as_deref();
        let mut case = Case {
            engine: self,
            snapshot,
            question,
            user,
            session: self.session().of(user, snapshot).running(statement),
            words: Words::of(statement.unwrap_or("select * from t")),
            answer,
        };
        case.blacklists();
        case.partitions();
        case.group();
        case.limits();
        case.timeouts();
        case.queue();
        case.escapes();
        Ok(case.answer)
    }
}

impl Case<'_> {
    fn query_type(&self) -> QueryType {
        self.words.query_type().unwrap_or(QueryType::Select)
    }

    fn blacklists(&mut self) {
        let statement = self.question.sql.as_deref();
        for (pattern, id) in &self.engine.blacklist {
            let rule = Fields::from([("sql".into(), (**pattern).into())]);
            let matches = statement.map(|sql| self.engine.matches(&rule, sql));
            let name = format!("blacklist entry {id}");
            let result = self.try_entry(&name, &Ban::Text(pattern.clone()), matches);
            let line = format!("{name} (global), sql: {pattern}{result}");
            self.answer.rules.push(line);
        }
        for item in self.snapshot.items.keys() {
            if let ManagedItem::Digest(digest) = item {
                let unknown = NoAnswer::Unsupported("only the engine can compute a digest".into());
                let (name, ban) = (format!("digest {digest}"), Ban::Digest(digest.clone()));
                let result = self.try_entry(&name, &ban, statement.map(|_| Err(unknown)));
                self.answer.rules.push(format!("{name} (global){result}"));
            }
        }
    }

    /// Notes what one entry does to the statement, and returns the end of the entry's line.
    /// `matches` is `None` if there is no statement.
    fn try_entry(
        &mut self,
        name: &str,
        ban: &Ban,
        matches: Option<Result<bool, NoAnswer>>,
    ) -> String {
        const APPROXIMATE: &str = "(approximate: the engine runs Java's regexes)";
        let mut gaps = String::new();
        for (setting, switch) in effect::switches_of(self.engine, self.session, ban) {
            if switch.on.is_empty() {
                return format!("; does nothing, since {} is false", setting.key);
            }
            if !switch.off.is_empty() {
                gaps += &format!("; does nothing on {}", list(&switch.off));
            }
        }
        let Some(matches) = matches else {
            return gaps;
        };
        if !self.words.meets_blacklist(self.engine.release) {
            return format!("; {}", blacklist_scope(self.engine.release));
        }
        match matches {
            Ok(false) => format!("; does not match {APPROXIMATE}"),
            Ok(true) => {
                if gaps.is_empty() {
                    let why = format!("{name} matches the statement");
                    self.answer.settled.get_or_insert((Fate::Rejected, why));
                } else {
                    let doubt = format!("{name} blocks it on some frontends");
                    self.answer.doubts.push(doubt);
                }
                format!("; matches {APPROXIMATE}{gaps}")
            }
            Err(why) => {
                self.answer.doubts.push(format!("{name} may block it"));
                format!("; may block it: {why}{gaps}")
            }
        }
    }

    fn partitions(&mut self) {
        let Some((most, source)) = self.session.get(PARTITIONS) else {
            return;
        };
        if most.number() <= Some(0) {
            return;
        }
        self.answer.rules.push(format!(
            "{PARTITION_LIMIT}: {most} ({source}); depends on what the query scans"
        ));
        if self.question.sql.is_some() && self.words.may_scan() {
            let doubt = format!("it is refused if it scans more than {most} partitions of a table");
            self.answer.doubts.push(doubt);
        }
    }

    fn group(&mut self) {
        let pinned = self.session.pinned_group();
        let classified = self.classify(pinned.is_some());
        (self.answer.group, self.answer.why) = match pinned {
            Some((group, source)) => (
                group.into(),
                format!("{source} names it, before any classifier"),
            ),
            None => classified,
        };
        self.answer
            .copies
            .extend(self.answer.group.parse().as_ref().map(groups::item));
    }

    /// Lists the candidates, and gives the group that they choose and why.
    fn classify(&mut self, overruled: bool) -> (String, String) {
        let (given, mut doubts) = (&self.question.facts, Vec::new());
        let granted = self
            .question
            .defaults
            .get(ROLES)
            .map(|roles| roles.split_terminator(',').map(String::from).collect());
        let facts = QueryFacts {
            roles: given.roles.clone().or(granted),
            ..given.clone()
        };
        let ranking = self.engine.ranking(self.user, self.query_type(), &facts);
        let winner = ranking
            .iter()
            .find(|(_, fit)| *fit == Fit::Matches)
            .map(|(classifier, _)| *classifier);
        for (classifier, fit) in &ranking {
            let contends = winner.is_none_or(|winner| {
                classifier.rank() >= winner.rank() && classifier.group != winner.group
            });
            let verdict = match fit {
                Fit::Matches if winner == Some(classifier) && !overruled => "wins".into(),
                Fit::Matches if contends => {
                    doubts.push(format!(
                        "group {} ties, and the engine may pick either",
                        classifier.group
                    ));
                    "ties".into()
                }
                Fit::Matches => "matches".into(),
                Fit::Depends(options) => {
                    if contends {
                        doubts.push(format!(
                            "group {} may take it, depending on {}",
                            classifier.group,
                            list(options)
                        ));
                    }
                    format!("depends on {}", list(options))
                }
                Fit::Fails(conditions) => format!("fails on {}", list(conditions)),
            };
            let (group, criteria) = (classifier.group.clone(), &classifier.criteria);
            self.answer.candidates.push(Candidate {
                group,
                score: score(criteria),
                conditions: criteria.to_string(),
                verdict,
            });
        }
        let (group, why) = match winner {
            Some(winner) if winner.first => (
                &*winner.group,
                "a match in the short_query group comes before any score".into(),
            ),
            Some(winner) => (
                &*winner.group,
                format!(
                    "its classifier has the highest score, {}",
                    score(&winner.criteria)
                ),
            ),
            None => (DEFAULT, "no classifier is known to match".to_owned()),
        };
        if given.roles.is_none()
            && let Some(winner) = winner
            && let Some(role) = &winner.criteria.role
        {
            doubts.push(format!(
                "role {role} is granted, and must be active too (SET DEFAULT ROLE)"
            ));
        }
        doubts.dedup();
        if !overruled && self.words.may_scan() && !doubts.is_empty() {
            self.answer.doubts.push("its group is not certain".into());
        }
        doubts.insert(0, why);
        (group.into(), doubts.join("; "))
    }

    fn limits(&mut self) {
        let group = self.answer.group.parse::<Name>().ok();
        for (metric, property) in LIMITS {
            let item = group.clone().map(|group| ManagedItem::Limit {
                group,
                field: property.field.into(),
            });
            let limit = item.and_then(|item| self.snapshot.items.get(&item)?.get(property.field));
            self.answer.policies.extend(limit.map(|it| {
                format!(
                    "{} (on the group), {metric:?} > {it}, CancelQuery",
                    property.key
                )
            }));
        }
    }

    fn timeouts(&mut self) {
        for (kind, variable) in [("query", TIMEOUT), ("insert", INSERT_TIMEOUT)] {
            if let Some((limit, source)) = self.session.get(variable) {
                self.answer
                    .timeouts
                    .push(format!("{kind} {limit}: {source}"));
            }
        }
        let queue = self.session.queue();
        if queue.takes(self.query_type())
            && let Some(limit) = queue.settings.get(PENDING_TIMEOUT)
        {
            let line = format!("queue {limit}: the cluster's {PENDING_TIMEOUT}");
            self.answer.timeouts.push(line);
        }
    }

    /// A sample shows the queue as a SELECT with the global variables meets it, so this says how
    /// the statement differs from that.
    fn queue(&mut self) {
        let (queue, sampled) = (self.session.queue(), self.engine.config.queue());
        let excess = queue.excess(self.query_type());
        // The backends count every query that reaches them, even one that scans no table.
        let is_counted = excess == Excess::Rejected && self.group_has_slots();
        if self.words.query_type().is_none() || !(self.words.may_scan() || is_counted) {
            let why = "it scans no table, so it never waits".into();
            self.answer.settled.get_or_insert((Fate::Runs, why));
            return;
        }
        if !self.words.may_scan() && self.query_type() == QueryType::Select {
            let doubt = "it takes no slot if the frontend can compute it alone";
            self.answer.doubts.push(doubt.into());
        }
        self.answer.skips_queue = !(queue.takes(self.query_type()) && self.words.may_scan());
        if !self.answer.skips_queue && self.words.may_scan_nothing() {
            let doubt = "it never waits if it reads no table, or only information_schema";
            self.answer.doubts.push(doubt.into());
        }
        let sampled_excess = sampled.excess(QueryType::Select);
        let meets_sampled_slots = self.answer.skips_queue && sampled_excess == Excess::Waits;
        if excess != sampled_excess && !meets_sampled_slots {
            self.answer.copies.clear();
        }
    }

    fn group_has_slots(&self) -> bool {
        let group = self.engine.group_named(&self.answer.group, self.snapshot);
        group.is_some_and(|group| group.number(CONCURRENCY) > Some(0))
    }

    fn escapes(&mut self) {
        let others = self
            .engine
            .group_ids
            .keys()
            .filter(|name| **name != self.answer.group);
        self.answer.escapes.push(format!(
            "SET resource_group, or a hint, picks any other group: {}",
            list(others)
        ));
        let escapes = &mut self.answer.escapes;
        if self.session.queue().takes(QueryType::Select) {
            escapes.push("SET enable_query_queue = false leaves the queue".into());
        }
        escapes.push(
            "SET, or ALTER USER on their own name, lifts the user's time-out and partition limit"
                .into(),
        );
        if !self.engine.blacklist.is_empty() {
            escapes.push("the blacklist does not see into a prepared statement or a view".into());
        }
    }
}
