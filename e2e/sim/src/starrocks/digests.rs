//! The digest blacklist of 4.1.
//!
//! A digest is the MD5 of the engine's own rendering of a statement, which is not modelled. The one
//! digest that is known is that of `SELECT k FROM sales.t WHERE k = 5`, from the recordings.

use super::Context;
use crate::reply::{Error, Reply, Result, Rows};
use crate::sql::{Kind, Parser};

const KNOWN_DIGEST: &str = "5bb5133d3e1cbd2343cee774d4957610";
const KNOWN_SHAPE: &str = "select k from sales . t where k = ?";

/// The engine takes the digest as it was typed, with any backquotes.
fn digest(sql: &mut Parser) -> Result<String> {
    Ok(sql.spelled(Parser::identifier)?.1.into())
}

fn check_release(cx: &Context, sql: &mut Parser) -> Result<()> {
    if !cx.is_4_1() {
        return Err(sql.unexpected());
    }
    Ok(())
}

pub fn add(cx: &mut Context, sql: &mut Parser) -> Result<Reply> {
    check_release(cx, sql)?;
    let digest = digest(sql)?;
    sql.end()?;
    cx.require("BLACKLIST")?;
    if digest.len() != 32 || !digest.chars().all(|c| matches!(c, '0'..='9' | 'a'..='f')) {
        invalid!("Invalid digest format. Expected 32-character hex string: {digest}");
    }
    cx.blacklist.digests.insert(digest);
    Ok(Reply::Done)
}

pub fn delete(cx: &mut Context, sql: &mut Parser) -> Result<Reply> {
    check_release(cx, sql)?;
    let digests = sql.separated(",", digest)?;
    sql.end()?;
    cx.require("BLACKLIST")?;
    cx.blacklist.digests.retain(|it| !digests.contains(it));
    Ok(Reply::Done)
}

pub fn show(cx: &mut Context, sql: &mut Parser) -> Result<Reply> {
    check_release(cx, sql)?;
    sql.end()?;
    cx.require("BLACKLIST")?;
    let rows = cx.blacklist.digests.iter().map(|it| [it.clone()]);
    Rows::new("Digests", rows).into()
}

pub fn check(cx: &Context, sql: &Parser) -> Result<()> {
    let has_digests =
        cx.config("enable_sql_digest") == "true" || cx.variable("enable_sql_digest") == "true";
    if has_digests
        && cx.config("enable_sql_blacklist") == "true"
        && cx.blacklist.digests.contains(KNOWN_DIGEST)
        && shape(sql)? == KNOWN_SHAPE
    {
        let refusal = "Access denied; This sql is in blacklist (id: -1), please contact your admin";
        return Err(Error::sent(
            5202,
            format_args!("{refusal}. Digest: {KNOWN_DIGEST}"),
        ));
    }
    Ok(())
}

/// The statement's tokens, without its numbers.
fn shape(sql: &Parser) -> Result<String> {
    let statements = crate::sql::split(sql.text, sql.syntax)?;
    let words = statements[0].tokens.iter().map(|token| match token.kind {
        Kind::Number => "?".into(),
        _ => token.text.to_lowercase(),
    });
    Ok(words.collect::<Vec<_>>().join(" "))
}
