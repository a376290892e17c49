//! Turns a connection URL into libpq's parameters. A general URL parser would refuse several hosts, or none.
//!
//! `postgres://ann@a:1,b/app?sslmode=require` gives `user=ann`, `host=a,b`, `port=1,`, `dbname=app` and
//! `sslmode=require`.

use percent_encoding::percent_decode_str;

/// Names and values, of which a later one overrides an earlier. `None` if the URL is malformed.
pub fn parameters(url: &str) -> Option<Vec<(String, String)>> {
    let (scheme, rest) = url.trim().split_once("://")?;
    if !matches!(&*scheme.to_ascii_lowercase(), "postgres" | "postgresql") {
        return None;
    }
    let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (authority, database) = rest.split_once('/').unwrap_or((rest, ""));
    let (credentials, hosts) = authority.rsplit_once('@').unwrap_or(("", authority));
    let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));

    // An @ after the host means that a / or ? in the password ended the host early. To go on would
    // send part of the password to DNS, or quote it in an error.
    let may_be_password = credentials.is_empty() && hosts.contains(':');
    if database.contains('@') || (may_be_password && query.contains('@')) {
        return None;
    }

    let hosts: Vec<_> = hosts.split(',').map(host_and_port).collect::<Option<_>>()?;
    let (names, ports): (Vec<_>, Vec<_>) = hosts.into_iter().unzip();
    let names = names.join(",");
    let ports = ports.join(",");
    let mut pairs = vec![
        ("user", user),
        ("password", password),
        ("host", &names),
        ("port", &ports),
        ("dbname", database),
    ];
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        let (name, value) = pair.split_once('=')?;
        if name.contains('@') {
            return None;
        }
        pairs.push((name, value));
    }
    pairs
        .into_iter()
        .map(|(name, value)| Some((decode(name)?, decode(value)?)))
        .collect()
}

/// Either may be empty. An IPv6 address is in brackets.
fn host_and_port(text: &str) -> Option<(&str, &str)> {
    let (host, port) = match text.strip_prefix('[') {
        Some(rest) => match rest.split_once(']')? {
            (address, "") => (address, ""),
            (address, port) => (address, port.strip_prefix(':')?),
        },
        None => text.split_once(':').unwrap_or((text, "")),
    };
    port.bytes().all(|byte| byte.is_ascii_digit()).then_some((host, port))
}

fn decode(text: &str) -> Option<String> {
    let decoded = percent_decode_str(text).decode_utf8().ok()?;
    // The protocol ends its strings with a zero byte.
    (!decoded.contains('\0')).then(|| decoded.into_owned())
}
