//! TLS to PostgreSQL. It is OpenSSL's, as libpq's is, so that both accept the same certificates:
//! rustls refuses those that PostgreSQL's own manual shows how to make.

use std::net::IpAddr;
use std::pin::Pin;

use openssl::error::ErrorStack;
use openssl::pkey::PKey;
use openssl::ssl::{Ssl, SslContext, SslContextBuilder, SslFiletype, SslMethod, SslVerifyMode};
use openssl::x509::X509VerifyResult;
use openssl::x509::store::X509Lookup;
use openssl::x509::verify::X509VerifyFlags;
use tokio::net::TcpStream;
use tokio_openssl::SslStream;

use super::certificate;
use super::target::{Identity, Roots, SslMode, Tls};
use crate::error::{Error, Result, bail};

/// The protocol's name after its length, as ALPN wants it.
const PROTOCOL: &[u8] = b"\x0apostgresql";

/// Reads the files that the URL names, so it may block.
pub fn context(tls: &Tls) -> Result<SslContext> {
    let mut context = SslContext::builder(SslMethod::tls_client()).map_err(Error::invalid)?;
    // A write that had to wait is repeated from wherever the buffer then is.
    context.set_mode(openssl::ssl::SslMode::ACCEPT_MOVING_WRITE_BUFFER | openssl::ssl::SslMode::ENABLE_PARTIAL_WRITE);
    context
        .set_min_proto_version(Some(tls.min_version))
        .map_err(Error::invalid)?;
    context.set_max_proto_version(tls.max_version).map_err(Error::invalid)?;
    context.set_alpn_protos(PROTOCOL).map_err(Error::invalid)?;
    match &tls.roots {
        Roots::Unchecked => {}
        Roots::System => context.set_default_verify_paths().map_err(Error::invalid)?,
        Roots::File(file) => context
            .set_ca_file(file)
            .map_err(unusable("sslrootcert", file, "a PEM certificate"))?,
    }
    if tls.roots != Roots::Unchecked {
        context.set_verify(SslVerifyMode::PEER);
        load_revocations(&mut context, tls)?;
    }
    if let Some(identity) = &tls.identity {
        load_identity(&mut context, identity)?;
    }
    Ok(context.build())
}

fn load_revocations(context: &mut SslContextBuilder, tls: &Tls) -> Result<()> {
    let store = context.cert_store_mut();
    if let Some(file) = &tls.revocation_file {
        let loaded = store
            .add_lookup(X509Lookup::file())
            .and_then(|list| list.load_crl_file(file, SslFiletype::PEM));
        loaded.map_err(unusable("sslcrl", file, "a PEM revocation list"))?;
    }
    if let Some(folder) = &tls.revocation_folder {
        let added = store
            .add_lookup(X509Lookup::hash_dir())
            .and_then(|lists| lists.add_dir(folder, SslFiletype::PEM));
        added.map_err(unusable("sslcrldir", folder, "a folder of revocation lists"))?;
    }
    if tls.revocation_file.is_some() || tls.revocation_folder.is_some() {
        store
            .set_flags(X509VerifyFlags::CRL_CHECK | X509VerifyFlags::CRL_CHECK_ALL)
            .map_err(Error::invalid)?;
    }
    Ok(())
}

fn load_identity(context: &mut SslContextBuilder, identity: &Identity) -> Result<()> {
    let Identity {
        certificate,
        key: file,
        key_password,
    } = identity;
    context
        .set_certificate_chain_file(certificate)
        .map_err(unusable("sslcert", certificate, "a PEM certificate"))?;
    let bytes = std::fs::read(file).map_err(|error| Error::invalid(format_args!("`sslkey`, {file}: {error}")))?;
    let key = PKey::private_key_from_pem_passphrase(&bytes, key_password.as_bytes())
        .or_else(|error| PKey::private_key_from_der(&bytes).map_err(|_| error))
        .map_err(unusable(
            "sslkey",
            file,
            "a private key, or `sslpassword` does not open it",
        ))?;
    let installed = context.set_private_key(&key).and_then(|()| context.check_private_key());
    installed.map_err(unusable("sslkey", file, "the key of `sslcert`"))
}

fn unusable(parameter: &str, file: &str, expected: &str) -> impl FnOnce(ErrorStack) -> Error {
    move |errors| {
        let reason = errors
            .errors()
            .iter()
            .find_map(|error| error.reason())
            .unwrap_or("it cannot be read");
        Error::invalid(format_args!("`{parameter}`, {file}, is not {expected}: {reason}"))
    }
}

/// Checks as much of the server's certificate as `sslmode` asks for.
pub async fn handshake(context: &SslContext, tls: &Tls, host: &str, socket: TcpStream) -> Result<SslStream<TcpStream>> {
    let mut session = Ssl::new(context).map_err(Error::invalid)?;
    if tls.sends_name && host.parse::<IpAddr>().is_err() {
        session.set_hostname(host).map_err(Error::invalid)?;
    }
    let mut stream = SslStream::new(session, socket).map_err(Error::invalid)?;
    if let Err(error) = Pin::new(&mut stream).connect().await {
        let verdict = stream.ssl().verify_result();
        if tls.roots != Roots::Unchecked && verdict != X509VerifyResult::OK {
            bail!("TLS failed: the server's certificate is not trusted ({verdict}). Check `sslrootcert`");
        }
        return Err(super::errors::unavailable(format_args!("TLS failed: {error}")));
    }
    let is_for_host = stream
        .ssl()
        .peer_certificate()
        .is_some_and(|own| certificate::is_for(&own, host));
    if tls.mode == SslMode::VerifyFull && !is_for_host {
        bail!("TLS failed: the server's certificate is not valid for name {host}. Use a host that it names");
    }
    if tls.is_direct && stream.ssl().selected_alpn_protocol() != Some(&PROTOCOL[1..]) {
        bail!("The server does not take `sslnegotiation=direct`, which needs PostgreSQL 17");
    }
    Ok(stream)
}
