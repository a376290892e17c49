//! Serves the console. `console/dist` is built from `console/src` and committed, so that a build needs no Node.

use axum::http::header;
use axum::routing::get;

/// Nothing from elsewhere, nothing inline, no framing, and no way for a script to turn text into markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'";

const FILES: [(&str, &str, &str); 5] = [
    (
        "/",
        "text/html; charset=utf-8",
        include_str!("../../console/dist/index.html"),
    ),
    (
        "/console.js",
        "text/javascript; charset=utf-8",
        include_str!("../../console/dist/console.js"),
    ),
    (
        "/console.css",
        "text/css; charset=utf-8",
        include_str!("../../console/dist/console.css"),
    ),
    (
        "/icon.svg",
        "image/svg+xml",
        include_str!("../../console/dist/icon.svg"),
    ),
    (
        "/licenses.txt",
        "text/plain; charset=utf-8",
        include_str!("../../console/dist/licenses.txt"),
    ),
];

pub fn routes<S: Clone + Send + Sync + 'static>() -> axum::Router<S> {
    FILES
        .into_iter()
        .fold(axum::Router::new(), |routes, (path, media_type, text)| {
            let headers = [
                (header::CONTENT_TYPE, media_type),
                (header::CONTENT_SECURITY_POLICY, POLICY),
                (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
                (header::REFERRER_POLICY, "no-referrer"),
                // The paths stay the same when the daemon is upgraded.
                (header::CACHE_CONTROL, "no-cache"),
            ];
            routes.route(path, get((headers, text)))
        })
}
