//! `string::is_*` functions, which say whether text has a given form.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use jiff::fmt::strtime;
use ulid::Ulid;
use url::{Host, Url};
use uuid::Uuid;

use super::{Args, Function, ok, pure};
use crate::error::Result;
use crate::query::parse_record_id;
use crate::value::Value;
use crate::value::time::parse_datetime;

pub const FUNCTIONS: &[Function] = &[
    pure("string::is_alpha", 1..=1, |args| made_of(args, char::is_alphabetic)),
    pure("string::is_alphanum", 1..=1, |args| {
        made_of(args, char::is_alphanumeric)
    }),
    pure("string::is_ascii", 1..=1, |args| made_of(args, |c| c.is_ascii())),
    pure("string::is_datetime", 1..=2, |args| {
        match args.optional(1, Args::text)? {
            Some(format) => ok(strtime::parse(format, args.text(0)?).is_ok()),
            None => ok(parse_datetime(args.text(0)?).is_some()),
        }
    }),
    pure("string::is_domain", 1..=1, |args| ok(is_domain(args.text(0)?))),
    pure("string::is_email", 1..=1, |args| ok(is_email(args.text(0)?))),
    pure("string::is_hexadecimal", 1..=1, |args| {
        made_of(args, |c| c.is_ascii_hexdigit())
    }),
    pure("string::is_ip", 1..=1, |args| {
        ok(args.text(0)?.parse::<IpAddr>().is_ok())
    }),
    pure("string::is_ipv4", 1..=1, |args| {
        ok(args.text(0)?.parse::<Ipv4Addr>().is_ok())
    }),
    pure("string::is_ipv6", 1..=1, |args| {
        ok(args.text(0)?.parse::<Ipv6Addr>().is_ok())
    }),
    pure("string::is_latitude", 1..=1, |args| ok(is_angle(args.text(0)?, 90.0))),
    pure("string::is_longitude", 1..=1, |args| ok(is_angle(args.text(0)?, 180.0))),
    pure("string::is_numeric", 1..=1, |args| made_of(args, char::is_numeric)),
    pure("string::is_record", 1..=2, |args| {
        let table = args.optional(1, super::types::table_name)?;
        ok(parse_record_id(args.text(0)?).is_some_and(|id| table.is_none_or(|table| id.table() == table)))
    }),
    pure("string::is_semver", 1..=1, |args| {
        ok(semver::Version::parse(args.text(0)?).is_ok())
    }),
    pure("string::is_ulid", 1..=1, |args| {
        ok(Ulid::from_string(args.text(0)?).is_ok())
    }),
    pure("string::is_url", 1..=1, |args| ok(Url::parse(args.text(0)?).is_ok())),
    pure("string::is_uuid", 1..=1, |args| {
        ok(Uuid::try_parse(args.text(0)?).is_ok())
    }),
];

fn made_of(args: &Args, test: fn(char) -> bool) -> Result<Value> {
    let text = args.text(0)?;
    ok(!text.is_empty() && text.chars().all(test))
}

fn is_domain(text: &str) -> bool {
    let is_label = |label: &str| {
        (1..=63).contains(&label.len())
            && label.trim_matches('-') == label
            && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
    };
    let Ok(Host::Domain(name)) = Host::parse(text) else {
        return false;
    };
    let name = name.strip_suffix('.').unwrap_or(&name);
    !text.contains('%') && name.len() <= 253 && name.split('.').all(is_label)
}

pub(super) fn is_email(text: &str) -> bool {
    let Some((user, host)) = text.rsplit_once('@') else {
        return false;
    };
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || !c.is_ascii() || "!#$%&'*+-/=?^_`{|}~".contains(c);
    let address = host.strip_prefix('[').and_then(|host| host.strip_suffix(']'));
    user.len() <= 64
        && user
            .split('.')
            .all(|part| !part.is_empty() && part.chars().all(is_allowed))
        && address.map_or_else(|| is_domain(host), |address| address.parse::<IpAddr>().is_ok())
}

/// Plain decimal degrees, up to `most` either way.
fn is_angle(text: &str, most: f64) -> bool {
    let size = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (whole, fraction) = size.split_once('.').unwrap_or((size, "0"));
    [whole, fraction]
        .iter()
        .all(|digits| !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit()))
        && (whole == "0" || !whole.starts_with('0'))
        && size.parse::<f64>().is_ok_and(|size| size <= most)
}
