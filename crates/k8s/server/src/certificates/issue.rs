//! Issues a CA and a serving certificate.

use std::time::Duration;

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair,
    KeyUsagePurpose, PKCS_ECDSA_P256_SHA256,
};
use serde::{Deserialize, Serialize};

/// Certificates start this many seconds early, for callers whose clocks run behind.
const CLOCK_SKEW: i64 = 3600;

/// A CA and the only certificate that it will ever sign: its key is dropped at once, so cannot leak.
/// Times are seconds since 1970.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Generation {
    pub ca: String,
    pub certificate: String,
    pub key: String,
    pub names: Vec<String>,
    pub issued: i64,
    pub expires: i64,
}

/// Generates a P-256 key. The library's default, P-384, costs a millisecond of CPU for each handshake.
fn new_key() -> Result<KeyPair, rcgen::Error> {
    KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)
}

impl Generation {
    /// Issues a new CA and a certificate for `names`, valid for `lifetime` seconds.
    pub fn issue(names: Vec<String>, now: i64, lifetime: i64) -> Result<Self, rcgen::Error> {
        let expires = now + lifetime;
        let date =
            |seconds: i64| rcgen::date_time_ymd(1970, 1, 1) + Duration::from_secs(seconds.unsigned_abs());
        let named = |mut params: CertificateParams, name: &str| {
            params.distinguished_name.push(DnType::CommonName, name);
            (params.not_before, params.not_after) = (date(now - CLOCK_SKEW), date(expires));
            params
        };

        let mut authority = named(CertificateParams::default(), &format!("stanchion-ca@{now}"));
        authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        authority.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let authority = CertifiedIssuer::self_signed(authority, new_key()?)?;

        let mut leaf = named(CertificateParams::new(names.clone())?, "stanchion");
        leaf.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        leaf.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        leaf.use_authority_key_identifier_extension = true;
        let key = new_key()?;
        let certificate = leaf.signed_by(&key, &authority)?.pem();
        Ok(Self { ca: authority.pem(), certificate, key: key.serialize_pem(), names, issued: now, expires })
    }
}
