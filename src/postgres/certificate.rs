//! What libpq reads from a server's certificate, beyond the chain that OpenSSL has checked.

use std::ffi::{c_int, c_void};
use std::net::IpAddr;
use std::ptr::null_mut;

use foreign_types::ForeignTypeRef;
use openssl::hash::MessageDigest;
use openssl::nid::Nid;
use openssl::x509::X509Ref;

/// Whether the certificate is for this host name or IP address. Its Common Name counts only if it has no
/// alternative name of the host's kind. Unlike OpenSSL's own check, libpq's finds an address there too.
pub fn is_for(certificate: &X509Ref, host: &str) -> bool {
    let address = host.parse().ok().map(|address| match address {
        IpAddr::V4(address) => address.octets().to_vec(),
        IpAddr::V6(address) => address.octets().to_vec(),
    });
    let mut has_name_of_kind = false;
    for alternative in certificate.subject_alt_names().into_iter().flatten() {
        if let Some(name) = alternative.dnsname() {
            has_name_of_kind |= address.is_none();
            if matches(name.as_bytes(), host) {
                return true;
            }
        }
        if let (Some(listed), Some(address)) = (alternative.ipaddress(), &address) {
            has_name_of_kind = true;
            if listed == address {
                return true;
            }
        }
    }
    let common_name = certificate.subject_name().entries_by_nid(Nid::COMMONNAME).next();
    !has_name_of_kind && common_name.is_some_and(|name| matches(name.data().as_slice(), host))
}

/// `*.example.com` stands for exactly one more label.
fn matches(pattern: &[u8], host: &str) -> bool {
    match (pattern.strip_prefix(b"*."), host.split_once('.')) {
        (Some(domain), Some((label, rest))) => {
            !label.is_empty() && !domain.is_empty() && domain.eq_ignore_ascii_case(rest.as_bytes())
        }
        _ => pattern.eq_ignore_ascii_case(host.as_bytes()),
    }
}

// The openssl crate has no wrapper for this, and no other way to read the hash of an RSA-PSS signature.
unsafe extern "C" {
    fn X509_get_signature_info(
        certificate: *mut c_void,
        hash: *mut c_int,
        key: *mut c_int,
        bits: *mut c_int,
        flags: *mut u32,
    ) -> c_int;
}

/// `tls-server-end-point` (RFC 5929): the certificate's hash, by the algorithm of its signature.
/// `None` for a signature that has no separate hash, such as Ed25519.
pub fn end_point(certificate: &X509Ref) -> Option<Vec<u8>> {
    let mut hash = Nid::UNDEF.as_raw();
    // SAFETY: the certificate and `hash` outlive the call, and OpenSSL skips the outputs that are null.
    unsafe {
        X509_get_signature_info(
            certificate.as_ptr().cast(),
            &mut hash,
            null_mut(),
            null_mut(),
            null_mut(),
        )
    };
    let algorithm = match Nid::from_raw(hash) {
        Nid::UNDEF => return None,
        Nid::MD5 | Nid::SHA1 => MessageDigest::sha256(),
        other => MessageDigest::from_nid(other)?,
    };
    Some(certificate.digest(algorithm).ok()?.to_vec())
}
