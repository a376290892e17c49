//! The listener's certificate.

use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::TlsAcceptor;

use crate::config::Config;
use crate::error::{Error, Result};

pub fn acceptor(config: &Config) -> Result<Option<TlsAcceptor>> {
    let (Some(cert), Some(key)) = (&config.server.tls_cert, &config.server.tls_key) else {
        return Ok(None);
    };
    let chain = CertificateDer::pem_file_iter(cert).and_then(Iterator::collect);
    let chain = chain.map_err(|error| {
        Error::invalid(format_args!(
            "`server.tls_cert`, {}, is not a PEM certificate: {error}",
            cert.display()
        ))
    })?;
    let key = PrivateKeyDer::from_pem_file(key).map_err(|error| {
        Error::invalid(format_args!(
            "`server.tls_key`, {}, is not a PEM private key: {error}",
            key.display()
        ))
    })?;
    let versions = rustls::ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions();
    let tls = versions.and_then(|tls| tls.with_no_client_auth().with_single_cert(chain, key));
    let tls = tls.map_err(|error| {
        Error::invalid(format_args!(
            "`server.tls_cert` and `server.tls_key` cannot be used together: {error}"
        ))
    })?;
    Ok(Some(Arc::new(tls).into()))
}
