//! TLS to PostgreSQL, checking as much as `sslmode` asks for.

use std::sync::Arc;

use aws_lc_rs::digest;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use tokio_rustls::TlsConnector;

use super::target::{SslMode, Target};
use crate::error::{Error, Result, bail};

#[derive(Debug)]
struct Verifier {
    /// With none, the connection is encrypted but the server is not identified.
    roots: Option<RootCertStore>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

/// Reads files, so it may block.
pub fn connector(target: &Target) -> Result<TlsConnector> {
    let provider = crypto::aws_lc_rs::default_provider();
    let trusted = match target.root_certificate.as_deref() {
        None if target.ssl_mode < SslMode::VerifyCa => None,
        None | Some("system") => Some(rustls_native_certs::load_native_certs().certs),
        Some(file) => Some(certificates("sslrootcert", file)?),
    };
    let roots = trusted.map(|trusted| {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(trusted);
        roots
    });
    // Anybody can have a certificate from a public authority, so with those only the name proves anything.
    let checks_name =
        target.ssl_mode == SslMode::VerifyFull || matches!(target.root_certificate.as_deref(), None | Some("system"));
    let verifier = Verifier { roots, checks_name, algorithms: provider.signature_verification_algorithms };
    let builder = ClientConfig::builder_with_provider(provider.into()).with_safe_default_protocol_versions();
    let builder = builder.map_err(Error::invalid)?.dangerous().with_custom_certificate_verifier(Arc::new(verifier));
    let config = match (&target.certificate, &target.key) {
        (None, None) => builder.with_no_client_auth(),
        (Some(certificate), Some(key)) => {
            let key = PrivateKeyDer::from_pem_file(key)
                .map_err(|error| Error::invalid(format_args!("`sslkey`, {key}, is not a PEM private key: {error}")))?;
            builder.with_client_auth_cert(certificates("sslcert", certificate)?, key).map_err(Error::invalid)?
        }
        _ => bail!("Give both `sslcert` and `sslkey` in `{}`, or neither", target.setting),
    };
    Ok(Arc::new(config).into())
}

fn certificates(parameter: &str, file: &str) -> Result<Vec<CertificateDer<'static>>> {
    CertificateDer::pem_file_iter(file)
        .and_then(Iterator::collect)
        .map_err(|error| Error::invalid(format_args!("`{parameter}`, {file}, is not a PEM certificate: {error}")))
}

/// `tls-server-end-point` (RFC 5929): the certificate's hash, by the algorithm that signed it.
pub fn end_point(certificate: &[u8]) -> Vec<u8> {
    const RSA: [u8; 8] = [0x2a, 0x86, 0x48, 0x86, 0xf7, 0x0d, 1, 1];
    const ECDSA: [u8; 7] = [0x2a, 0x86, 0x48, 0xce, 0x3d, 4, 3];
    let names = |family: &[u8], member: u8| {
        certificate.windows(family.len() + 1).any(|oid| oid.split_last() == Some((&member, family)))
    };
    let algorithm = match () {
        () if names(&RSA, 12) || names(&ECDSA, 3) => &digest::SHA384,
        () if names(&RSA, 13) || names(&ECDSA, 4) => &digest::SHA512,
        () => &digest::SHA256,
    };
    digest::digest(algorithm, certificate).as_ref().to_vec()
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer,
        chain: &[CertificateDer],
        name: &ServerName,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if let Some(roots) = &self.roots {
            let own = ParsedCertificate::try_from(own)?;
            verify_server_cert_signed_by_trust_anchor(&own, roots, chain, now, self.algorithms.all)?;
            if self.checks_name {
                verify_server_name(&own, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, certificate, signed, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature(message, certificate, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
