//! A certificate reduced to what Go's verifier looks at. What Go cannot parse is refused here too.

use aws_lc_rs::digest;
use jiff::Timestamp;
use x509_parser::{
    asn1_rs::Any,
    num_bigint::BigUint,
    objects::{oid_registry, oid2sn},
    oid_registry as oids,
    prelude::{
        ASN1Time, FromDer, ParsedExtension, X509Certificate, X509Extension, X509Name, X509Version,
    },
};

use super::{
    constraints::Constraints,
    names::Name,
    signature::{Algorithm, PublicKey},
};
use crate::model::text;

/// The details of a certificate that findings show.
#[derive(Clone, Debug, PartialEq)]
pub struct CertInfo {
    pub subject: String,
    pub issuer: String,
    /// SHA-256, in hexadecimal.
    pub fingerprint: String,
    /// The DNS, IP and URI names.
    pub names: Vec<String>,
    pub not_before: Timestamp,
    pub not_after: Timestamp,
}

#[derive(Debug)]
pub struct Certificate {
    pub info: CertInfo,
    pub raw_subject: Vec<u8>,
    pub raw_issuer: Vec<u8>,
    pub key: PublicKey,
    pub algorithm: Result<Algorithm, RefusedAlgorithm>,
    pub signed_part: Vec<u8>,
    pub signature: Vec<u8>,
    /// Whether it is X.509 version 1 or 2, which has no extensions and so cannot say if it is a CA.
    pub predates_extensions: bool,
    pub extensions: Extensions,
}

/// The name of a signature algorithm that Go does not accept.
#[derive(Debug)]
pub struct RefusedAlgorithm(pub String);

#[derive(Debug, Default)]
pub struct Extensions {
    pub names: Vec<Name>,
    pub is_ca: bool,
    pub max_intermediates: Option<u32>,
    pub key_usage_bars_signing: bool,
    pub usage_bars_servers: bool,
    pub constraints: Constraints,
    pub requires_policy: bool,
    /// The OID of a critical extension that Go does not handle.
    pub unhandled: Option<String>,
}

impl Certificate {
    /// The error completes "cannot be parsed: ".
    pub fn parse(der: &[u8]) -> Result<Self, &'static str> {
        let (_, parsed) = X509Certificate::from_der(der).map_err(|_| "it is malformed")?;
        if has_valid_envelope(der, &parsed) != Some(true) {
            return Err("it is malformed");
        }
        if parsed.raw_serial().first().is_some_and(|byte| byte & 0x80 != 0) {
            return Err("its serial number is negative");
        }
        let (predates_extensions, extensions) = match parsed.version() {
            X509Version::V1 | X509Version::V2 => (true, Extensions::default()),
            X509Version::V3 => (false, Extensions::parse(&parsed)?),
            _ => return Err("its version is unknown"),
        };
        Ok(Self {
            info: CertInfo::new(der, &parsed, &extensions.names),
            raw_subject: parsed.subject().as_raw().into(),
            raw_issuer: parsed.issuer().as_raw().into(),
            key: PublicKey::parse(parsed.public_key())?,
            algorithm: Algorithm::of_certificate(&parsed.signature).ok_or_else(|| {
                let oid = &parsed.signature.algorithm;
                RefusedAlgorithm(
                    oid2sn(oid, oid_registry()).map_or_else(|_| oid.to_id_string(), str::to_owned),
                )
            }),
            signed_part: parsed.tbs_certificate.as_ref().into(),
            signature: parsed.signature_value.data.to_vec(),
            predates_extensions,
            extensions,
        })
    }
}

/// Checks the bytes that the signature does not cover, because x509-parser accepts malformed ones
/// that Go refuses.
fn has_valid_envelope(der: &[u8], parsed: &X509Certificate<'_>) -> Option<bool> {
    const SEQUENCE: u8 = 0x30;
    const BIT_STRING: u8 = 0x03;
    let signed = parsed.tbs_certificate.as_ref();
    let (trailing, whole) = Any::from_der(der).ok()?;
    let unsigned = whole.data.strip_prefix(signed)?;
    let (signature, _) = Any::from_der(unsigned).ok()?;
    let algorithm = unsigned.strip_suffix(signature)?;
    Some(
        matches!((der, signature, trailing), ([SEQUENCE, ..], [BIT_STRING, ..], []))
            && parsed.signature_value.unused_bits == 0
            && parsed.signature == parsed.signature_algorithm
            && signed.windows(algorithm.len()).any(|bytes| bytes == algorithm),
    )
}

impl CertInfo {
    fn new(der: &[u8], parsed: &X509Certificate<'_>, names: &[Name]) -> Self {
        let readable = |name: &X509Name<'_>| text::excerpt(&name.to_string(), 200);
        // jiff's range ends a day before 9999-12-31, which certificates use for "never".
        let time = |at: ASN1Time| Timestamp::from_second(at.timestamp()).unwrap_or(Timestamp::MAX);
        let hash = BigUint::from_bytes_be(digest::digest(&digest::SHA256, der).as_ref());
        let server_names = names.iter().filter(|name| !matches!(name, Name::Email(_)));
        Self {
            subject: readable(parsed.subject()),
            issuer: readable(parsed.issuer()),
            fingerprint: format!("{hash:064x}"),
            names: server_names.map(|name| text::excerpt(&name.to_string(), 253)).collect(),
            not_before: time(parsed.validity().not_before),
            not_after: time(parsed.validity().not_after),
        }
    }
}

impl Extensions {
    fn parse(certificate: &X509Certificate<'_>) -> Result<Self, &'static str> {
        certificate.extensions_map().map_err(|_| "it has the same extension twice")?;
        let mut extensions = Self::default();
        for extension in certificate.extensions() {
            if !extensions.read(extension)? && extension.critical {
                extensions.unhandled = Some(extension.oid.to_id_string());
            }
        }
        Ok(extensions)
    }

    /// Returns whether Go understands all of the extension.
    fn read(&mut self, extension: &X509Extension<'_>) -> Result<bool, &'static str> {
        use ParsedExtension::*;
        match extension.parsed_extension() {
            SubjectAlternativeName(list) => {
                let names = list.general_names.iter().filter_map(|n| Name::parse(n).transpose());
                self.names = names.collect::<Result<_, _>>()?;
                return Ok(!self.names.is_empty());
            }
            NameConstraints(constraints) => {
                self.constraints = Constraints::new(constraints);
                return Ok(!self.constraints.partly_understood);
            }
            BasicConstraints(basic) => {
                (self.is_ca, self.max_intermediates) = (basic.ca, basic.path_len_constraint);
            }
            KeyUsage(usage) => {
                self.key_usage_bars_signing = usage.flags != 0 && !usage.key_cert_sign();
            }
            ExtendedKeyUsage(usage) => {
                let lists_nothing = extension.value == [0x30, 0];
                self.usage_bars_servers = !(usage.any || usage.server_auth || lists_nothing);
            }
            PolicyConstraints(policy) => {
                self.requires_policy = policy.require_explicit_policy.is_some();
            }
            AuthorityKeyIdentifier(_) | SubjectKeyIdentifier(_) | AuthorityInfoAccess(_)
                if extension.critical =>
            {
                return Err("a key identifier or its authority information is marked critical");
            }
            CertificatePolicies(_)
            | PolicyMappings(_)
            | InhibitAnyPolicy(_)
            | CRLDistributionPoints(_) => {}
            ParseError { .. } if PARSED_BY_GO.contains(&extension.oid) => {
                return Err("one of its extensions is malformed");
            }
            _ => return Ok(false),
        }
        Ok(true)
    }
}

const PARSED_BY_GO: [oids::Oid<'static>; 10] = [
    oids::OID_X509_EXT_SUBJECT_ALT_NAME,
    oids::OID_X509_EXT_NAME_CONSTRAINTS,
    oids::OID_X509_EXT_BASIC_CONSTRAINTS,
    oids::OID_X509_EXT_KEY_USAGE,
    oids::OID_X509_EXT_EXTENDED_KEY_USAGE,
    oids::OID_X509_EXT_POLICY_CONSTRAINTS,
    oids::OID_X509_EXT_CERTIFICATE_POLICIES,
    oids::OID_X509_EXT_AUTHORITY_KEY_IDENTIFIER,
    oids::OID_X509_EXT_SUBJECT_KEY_IDENTIFIER,
    oids::OID_X509_EXT_CRL_DISTRIBUTION_POINTS,
];
