//! Keeps out web pages that are not in `server.allowed_origins`. With no such list, every page is allowed.

use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use axum::response::Response;
use tower_http::cors::{AllowHeaders, AllowOrigin, CorsLayer};

use super::response::{failure, text};

/// Tells browsers which pages may read our responses.
pub fn cors(allowed: Option<Vec<String>>) -> CorsLayer {
    let origins = match allowed {
        Some(allowed) => AllowOrigin::predicate(move |origin, _| is_listed(origin, &allowed)),
        None => AllowOrigin::any(),
    };
    CorsLayer::new()
        .allow_origin(origins)
        .allow_methods([Method::GET, Method::POST, Method::PUT, Method::PATCH, Method::DELETE])
        .allow_headers(AllowHeaders::mirror_request())
        .max_age(std::time::Duration::from_hours(24))
}

/// The response to a request from a page that is neither allowed nor this server's own.
pub fn refusal(headers: &HeaderMap, allowed: Option<&[String]>) -> Option<Response> {
    let allowed = allowed?;
    // Only browsers send an origin, and only they need keeping out.
    let origin = headers.get(header::ORIGIN)?;
    let is_own = text(headers, "origin")
        .and_then(|origin| origin.split_once("://"))
        .is_some_and(|(_, host)| Some(host) == text(headers, "host"));
    if is_own || is_listed(origin, allowed) {
        return None;
    }
    Some(failure(
        StatusCode::FORBIDDEN,
        "This origin is not in `server.allowed_origins`",
    ))
}

fn is_listed(origin: &HeaderValue, allowed: &[String]) -> bool {
    allowed.iter().any(|allowed| allowed == "*" || is_same(origin, allowed))
}

fn is_same(origin: &HeaderValue, allowed: &str) -> bool {
    if allowed
        .trim_end_matches('/')
        .as_bytes()
        .eq_ignore_ascii_case(origin.as_bytes())
    {
        return true;
    }
    // A browser leaves out the scheme's own port, as in `https://example.com:443`.
    let Ok(url) = url::Url::parse(allowed) else {
        return false;
    };
    url.path() == "/" && url.origin().is_tuple() && *origin == url.origin().ascii_serialization()
}
