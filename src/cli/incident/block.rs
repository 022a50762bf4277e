//! `sluice block`: refuses a user's queries, or one statement from anyone, for a while.

use std::process::ExitCode;

use anyhow::{Context, ensure};
use md5::{Digest, Md5};
use serde_json::{Value, json};

use super::{
    action::{Action, Options, name_for},
    site::Site,
};
use crate::{
    api::Kind,
    cli::queries::sample_with_queries,
    model::{Detail, LONGEST_QUERY_TEXT, User},
};

/// Every statement has a character that no name has. Doris refuses a rule that matches its own
/// name, so `.*` would not do.
const ANY_STATEMENT: &str = r"[^\w-]";
/// The schema's limit on a rule's regex.
const LONGEST_PATTERN: usize = 8192;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("what").args(["user", "query"]).required(true))]
pub struct Args {
    /// Refuse every query of this user
    #[arg(long, value_name = "NAME")]
    user: Option<User>,
    /// Refuse the statement of this query, whoever sends it again. `sluice top` shows the ids
    #[arg(long, value_name = "ID")]
    query: Option<String>,
    #[command(flatten)]
    options: Options,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let site = Site::open(&args.options.connection).await?;
    let action = match &args.user {
        Some(user) => block_user(&site, user)?,
        None => block_query(&site, args.query.as_deref().unwrap_or_default()).await?,
    };
    action.take(&site, &args.options).await
}

fn block_user(site: &Site, user: &User) -> anyhow::Result<Action> {
    let name = name_for("block-user", user, "", &site.cluster);
    let mut routing = site.account(user)?;
    routing["blockRuleRefs"] = json!([{"name": name}]);
    Ok(Action {
        verb: "block",
        name,
        summary: format!("the queries of user {user} are refused"),
        specs: vec![
            (Kind::SqlBlockRule, json!({"sql": ANY_STATEMENT})),
            (Kind::AccountRouting, routing),
        ],
        alternative: "has no text rule for one user, so it cannot block one; use sluice throttle, \
            or block a statement with --query",
    })
}

async fn block_query(site: &Site, id: &str) -> anyhow::Result<Action> {
    let text = text_of(site, id).await?;
    let mut rule = matching(&text);
    rule["global"] = json!(true);
    let words: Vec<&str> = text.split_whitespace().collect();
    Ok(Action {
        verb: "block",
        name: name_for("block", "query", &words.join(" "), &site.cluster),
        summary: format!("this statement is refused: {:.200}", words.join(" ")),
        specs: vec![(Kind::SqlBlockRule, rule)],
        alternative: "",
    })
}

/// The whole text of a query. Blocking by only its beginning could block a dashboard too.
async fn text_of(site: &Site, id: &str) -> anyhow::Result<String> {
    let engine = site.snapshot.dialect.name();
    let mut sampler = site.engine.sampler(&site.target, Detail::Queries);
    let sample = sample_with_queries(&mut *sampler, engine).await?;
    let mut queries = sample.queries.into_iter().flatten();
    let query = queries.find(|query| query.id == id);
    let query = query.with_context(|| {
        format!("no query has the id {id}; it must still run or wait, so that its text can be read")
    })?;
    ensure!(
        !query.sql.trim().is_empty(),
        "{engine} does not show the text of query {id}"
    );
    // The text may have been read a moment after the id, and be that of the session's next query.
    let later = sample_with_queries(&mut *sampler, engine).await?;
    ensure!(
        later.queries.iter().flatten().any(|query| query.id == id),
        "query {id} ended while its text was being read; choose one that still runs or waits"
    );
    // A cut falls between two characters, of up to four bytes.
    if query.sql.len() + 4 <= LONGEST_QUERY_TEXT {
        return Ok(query.sql);
    }
    site.engine.query_text(id).await?.with_context(|| {
        format!(
            "query {id} is too long for Sluice to read whole on {engine}; write a SqlBlockRule for \
             a part of it, or use sluice throttle"
        )
    })
}

/// The fields of a rule that matches this statement and no other. A regex also matches it with
/// other spacing, but has a limit on its length.
fn matching(statement: &str) -> Value {
    let bare = statement.trim().trim_end_matches(';');
    let words: Vec<String> = bare.split_ascii_whitespace().map(escape_regex).collect();
    let pattern = format!(r"^\s*{}[\s;]*$", words.join(r"\s+"));
    if pattern.chars().count() <= LONGEST_PATTERN {
        return json!({"sql": pattern});
    }
    json!({"sqlHash": format!("{:x}", Md5::digest(statement))})
}

/// Java's `\Q` would not survive on StarRocks, which turns a pattern to lower case.
fn escape_regex(word: &str) -> String {
    fancy_regex::escape(word).into_owned()
}

#[cfg(test)]
mod tests {
    use fancy_regex::Regex;

    use super::*;
    use crate::fuzz::{check, near};

    fn finds(rule: &Value, text: &str) -> bool {
        let regex = Regex::new(rule["sql"].as_str().unwrap()).unwrap();
        regex.is_match(text).unwrap()
    }

    #[test]
    fn the_rule_matches_other_spacing_but_no_other_statement() {
        let rule = matching("SELECT count(*) FROM t WHERE a LIKE '%.x[1]\\_' ;\n");
        assert!(finds(
            &rule,
            " SELECT\n count(*) FROM t WHERE a LIKE '%.x[1]\\_'"
        ));
        assert!(!finds(
            &rule,
            "SELECT count(*) FROM t WHERE a LIKE '%ax[1]\\_'"
        ));
        assert!(!finds(
            &rule,
            "SELECT count(*) FROM t WHERE a LIKE '%.x[1]\\_' AND b = 1"
        ));
        assert!(matching(&"SELECT 1, ".repeat(1000))["sqlHash"].is_string());
    }

    #[test]
    fn fuzz_a_statement_matches_its_own_rule() {
        check(
            near([r"SELECT a^b, '\d{2}$|#' FROM `t-1` /* (?i) */"]),
            |text| {
                let text = format!("SELECT {text} FROM t");
                assert!(finds(&matching(&text), &text));
            },
        );
    }
}
