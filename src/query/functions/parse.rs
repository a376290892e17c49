//! `parse::` functions. Each gives NONE for text that is no such address, or that lacks the part.

use url::Url;

use super::validation::is_email;
use super::{Args, Function, ok, pure};
use crate::error::Result;
use crate::value::Value;

pub const FUNCTIONS: &[Function] = &[
    pure("parse::email::host", 1..=1, |args| {
        ok(email(args)?.map(|(_, host)| host.trim_matches(['[', ']'])))
    }),
    pure("parse::email::user", 1..=1, |args| {
        ok(email(args)?.map(|(user, _)| user))
    }),
    pure("parse::url::domain", 1..=1, |args| {
        of_url(args, |url| url.domain().into())
    }),
    pure("parse::url::fragment", 1..=1, |args| {
        of_url(args, |url| url.fragment().into())
    }),
    pure("parse::url::host", 1..=1, |args| {
        of_url(args, |url| url.host_str().into())
    }),
    pure("parse::url::path", 1..=1, |args| of_url(args, |url| url.path().into())),
    pure("parse::url::port", 1..=1, |args| {
        of_url(args, |url| url.port_or_known_default().map(i64::from).into())
    }),
    pure("parse::url::query", 1..=1, |args| {
        of_url(args, |url| url.query().into())
    }),
    pure("parse::url::scheme", 1..=1, |args| {
        of_url(args, |url| url.scheme().into())
    }),
];

/// The user and the host.
fn email<'a>(args: &'a Args) -> Result<Option<(&'a str, &'a str)>> {
    let Some((user, host)) = args.text(0)?.rsplit_once('@') else {
        return Ok(None);
    };
    // In quotes, a user's name may hold anything.
    let is_quoted = user.len() > 2 && user.starts_with('"') && user.ends_with('"');
    let plain = format!("{}@{host}", if is_quoted { "user" } else { user });
    Ok(is_email(&plain).then_some((user, host)))
}

fn of_url(args: &Args, part: fn(&Url) -> Value) -> Result<Value> {
    Ok(Url::parse(args.text(0)?).map_or(Value::None, |url| part(&url)))
}
