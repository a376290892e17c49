//! Keys made at test time, tokens signed with them, and a server for their key set.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{self as sig, EcdsaKeyPair, Ed25519KeyPair, KeyPair, RsaKeyPair};
use aws_lc_rs::{hmac, rsa};
use axum::http::{HeaderMap, StatusCode};
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use serde_json::{Value, json};

pub enum Signer {
    Secret(String),
    Rsa(RsaKeyPair),
    Curve(EcdsaKeyPair),
    Edwards(Ed25519KeyPair),
}

fn pem(label: &str, der: &[u8]) -> String {
    let text = BASE64_STANDARD.encode(der);
    let lines: Vec<&str> = text
        .as_bytes()
        .chunks(64)
        .map(|line| str::from_utf8(line).unwrap())
        .collect();
    format!("-----BEGIN {label}-----\n{}\n-----END {label}-----\n", lines.join("\n"))
}

impl Signer {
    /// A fresh key that suits `algorithm`.
    pub fn new(algorithm: &str) -> Self {
        match algorithm {
            "ES256" => Self::Curve(EcdsaKeyPair::generate(&sig::ECDSA_P256_SHA256_FIXED_SIGNING).unwrap()),
            "ES384" => Self::Curve(EcdsaKeyPair::generate(&sig::ECDSA_P384_SHA384_FIXED_SIGNING).unwrap()),
            "EdDSA" => Self::Edwards(Ed25519KeyPair::generate().unwrap()),
            _ if algorithm.starts_with("HS") => Self::Secret(uuid::Uuid::new_v4().simple().to_string()),
            _ => Self::Rsa(RsaKeyPair::generate(rsa::KeySize::Rsa2048).unwrap()),
        }
    }

    pub fn verifying_key(&self) -> String {
        let der = match self {
            Self::Secret(secret) => return secret.clone(),
            Self::Rsa(pair) => pair.public_key().as_der(),
            Self::Curve(pair) => pair.public_key().as_der(),
            Self::Edwards(pair) => pair.public_key().as_der(),
        };
        pem("PUBLIC KEY", der.unwrap().as_ref())
    }

    pub fn issuing_key(&self) -> String {
        let der = match self {
            Self::Secret(secret) => return secret.clone(),
            Self::Rsa(pair) => pair.as_der().unwrap().as_ref().to_vec(),
            Self::Curve(pair) => pair.to_pkcs8v1().unwrap().as_ref().to_vec(),
            Self::Edwards(pair) => pair.to_pkcs8v1().unwrap().as_ref().to_vec(),
        };
        pem("PRIVATE KEY", &der)
    }

    pub fn jwk(&self, id: &str) -> Value {
        let mut jwk = match self {
            Self::Secret(secret) => json!({ "kty": "oct", "k": BASE64.encode(secret) }),
            Self::Rsa(pair) => {
                let modulus = BASE64.encode(pair.public_key().modulus().big_endian_without_leading_zero());
                json!({ "kty": "RSA", "alg": "RS256", "n": modulus, "e": "AQAB" })
            }
            Self::Curve(pair) => {
                let point = &pair.public_key().as_ref()[1..];
                let (x, y) = point.split_at(point.len() / 2);
                json!({ "kty": "EC", "crv": format!("P-{}", x.len() * 8), "x": BASE64.encode(x), "y": BASE64.encode(y) })
            }
            Self::Edwards(pair) => json!({ "kty": "OKP", "crv": "Ed25519", "x": BASE64.encode(pair.public_key()) }),
        };
        (jwk["kid"], jwk["use"]) = (id.into(), "sig".into());
        jwk
    }

    /// The signature is of this key's own family, whatever `algorithm` claims.
    pub fn sign(&self, algorithm: &str, id: &str, claims: &Value) -> String {
        self.sign_with_header(&json!({ "alg": algorithm, "typ": "JWT", "kid": id }), claims)
    }

    pub fn sign_with_header(&self, header: &Value, claims: &Value) -> String {
        let algorithm = header["alg"].as_str().unwrap();
        let signed = [header, claims].map(|part| BASE64.encode(part.to_string())).join(".");
        let (bytes, random) = (signed.as_bytes(), SystemRandom::new());
        let size = ["256", "384", "512"]
            .iter()
            .position(|size| algorithm.ends_with(size))
            .unwrap_or(0);
        let signature = match self {
            Self::Secret(secret) => {
                let digest = [hmac::HMAC_SHA256, hmac::HMAC_SHA384, hmac::HMAC_SHA512][size];
                BASE64.encode(hmac::sign(&hmac::Key::new(digest, secret.as_bytes()), bytes))
            }
            Self::Rsa(pair) => {
                let paddings = match algorithm.starts_with("PS") {
                    true => [&sig::RSA_PSS_SHA256, &sig::RSA_PSS_SHA384, &sig::RSA_PSS_SHA512],
                    false => [&sig::RSA_PKCS1_SHA256, &sig::RSA_PKCS1_SHA384, &sig::RSA_PKCS1_SHA512],
                };
                let mut signature = vec![0; pair.public_modulus_len()];
                pair.sign(paddings[size], &random, bytes, &mut signature).unwrap();
                BASE64.encode(signature)
            }
            Self::Curve(pair) => BASE64.encode(pair.sign(&random, bytes).unwrap()),
            Self::Edwards(pair) => BASE64.encode(pair.sign(bytes)),
        };
        format!("{signed}.{signature}")
    }
}

/// Serves a key set on loopback, for as long as the test runs. Like a firewall, it wants a User-Agent.
pub struct KeyServer {
    pub url: String,
    state: Arc<(Mutex<Option<Value>>, AtomicUsize)>,
}

impl KeyServer {
    pub async fn start(keys: Option<Value>) -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/jwks.json", listener.local_addr().unwrap());
        let state = Arc::new((Mutex::new(keys), AtomicUsize::new(0)));
        let shared = state.clone();
        let routes = axum::Router::new().fallback(async move |headers: HeaderMap| {
            if !headers.contains_key("user-agent") {
                return Err(StatusCode::FORBIDDEN);
            }
            shared.1.fetch_add(1, Ordering::Relaxed);
            let keys = shared.0.lock().unwrap().clone();
            keys.map(|keys| json!({ "keys": keys }).to_string())
                .ok_or(StatusCode::SERVICE_UNAVAILABLE)
        });
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let service = TowerToHyperService::new(routes.clone());
                tokio::spawn(
                    hyper::server::conn::http1::Builder::new().serve_connection(TokioIo::new(stream), service),
                );
            }
        });
        Self { url, state }
    }

    /// `None` is an outage.
    pub fn publish(&self, keys: Option<Value>) {
        *self.state.0.lock().unwrap() = keys;
    }

    pub fn fetches(&self) -> usize {
        self.state.1.load(Ordering::Relaxed)
    }
}
