//! A name that starts with `url-` is called by address, and one with `tls12-` speaks only TLS 1.2.

use rcgen::{
    BasicConstraints, CustomExtension, DistinguishedName, DnType, ExtendedKeyUsagePurpose as Usage,
    GeneralSubtree as Subtree, IsCa, KeyPair, KeyUsagePurpose, SanType,
};

use super::setups::*;
use crate::harness::{Cert, ca_params, days, leaf_params};

const SOUND: Option<&str> = None;
const UNTRUSTED: Option<&str> = Some("cert-untrusted");
const WRONG_NAME: Option<&str> = Some("cert-name-mismatch");
const EXPIRED: Option<&str> = Some("cert-expired");
const EARLY: Option<&str> = Some("cert-not-yet-valid");
const UNPARSED: Option<&str> = Some("tls-handshake-failed");
const BAD_BUNDLE: Option<&str> = Some("ca-bundle-invalid");

/// A name, the error to expect, and the setup for a host.
pub type Case = (&'static str, Option<&'static str>, fn(&str) -> Setup);

pub const LEAVES: &[Case] = &[
    ("plain", SOUND, |h| leaf(h, |_| {})),
    ("leaf-is-ca", SOUND, |h| leaf(h, |p| p.is_ca = IsCa::Ca(BasicConstraints::Unconstrained))),
    ("leaf-expired", EXPIRED, |h| leaf(h, expire)),
    ("leaf-early", EARLY, |h| leaf(h, |p| p.not_before = days(2))),
    ("leaf-forever", SOUND, |h| leaf(h, |p| p.not_after = rcgen::date_time_ymd(9999, 12, 31))),
    ("dates-before-name", EXPIRED, |_| leaf("other.svc", expire)),
    ("name-before-chain", WRONG_NAME, |_| (leaf("other.svc", |_| {}).0, Cert::ca("other").pem)),
    ("usage-any", SOUND, |h| leaf(h, |p| p.extended_key_usages = vec![Usage::Any])),
    ("usage-none", SOUND, |h| leaf(h, |p| p.extended_key_usages.clear())),
    ("usage-client", UNTRUSTED, |h| leaf(h, for_clients)),
    ("leaf-may-not-sign", SOUND, |h| leaf(h, |p| p.key_usages = vec![KeyUsagePurpose::CrlSign])),
    ("critical-policy", SOUND, |h| {
        leaf(h, critical(&[2, 5, 29, 32], b"\x30\x06\x30\x04\x06\x02\x2a\x03"))
    }),
    ("critical-unknown", UNTRUSTED, |h| leaf(h, critical(&[1, 2, 3, 4], b"\x05\x00"))),
    ("critical-key-id", UNPARSED, |h| leaf(h, critical(&[2, 5, 29, 35], b"\x30\x03\x80\x01\x01"))),
    ("wildcard", SOUND, |h| leaf(&h.replace("webhook.", "*."), |_| {})),
    ("wildcard-too-high", WRONG_NAME, |_| leaf("*.svc", |_| {})),
    ("wildcard-in-label", WRONG_NAME, |h| leaf(&h.replace("webhook.", "web*."), |_| {})),
    ("capitals", SOUND, |h| leaf(&h.to_uppercase(), |_| {})),
    ("trailing-dot", WRONG_NAME, |h| leaf(&format!("{h}."), |_| {})),
    ("common-name", WRONG_NAME, |h| leaf(h, |p| p.subject_alt_names.clear())),
    ("url-address", SOUND, |h| leaf(h, |_| {})),
    ("url-address-as-dns", WRONG_NAME, |h| leaf(h, |p| p.subject_alt_names = vec![dns(h)])),
    ("key-p384", SOUND, |h| with_key(h, &rcgen::PKCS_ECDSA_P384_SHA384)),
    ("key-p521", SOUND, |h| with_key(h, &rcgen::PKCS_ECDSA_P521_SHA512)),
    ("key-ed25519", SOUND, |h| with_key(h, &rcgen::PKCS_ED25519)),
    ("key-rsa", SOUND, |h| with_key(h, &rcgen::PKCS_RSA_SHA256)),
    ("tls12-key-p384", SOUND, |h| with_key(h, &rcgen::PKCS_ECDSA_P384_SHA384)),
    ("tls12-key-rsa", SOUND, |h| with_key(h, &rcgen::PKCS_RSA_SHA256)),
    ("stolen-certificate", UNPARSED, stolen),
    ("tls12-stolen-certificate", UNPARSED, stolen),
];

pub const CHAINS: &[Case] = &[
    ("leaf-in-bundle", SOUND, |h| trusted_itself(leaf(h, |_| {}).0)),
    ("self-signed", SOUND, |h| trusted_itself(Cert::self_signed(leaf_params(&[h])))),
    ("client-in-bundle", UNTRUSTED, |h| trusted_itself(leaf(h, for_clients).0)),
    ("negative-serial", UNPARSED, |h| {
        let (mut served, bundle) = leaf(h, |p| p.serial_number = Some(0x7abc_def0_1234.into()));
        served.pem = with_bytes(&served, b"\x7a\xbc\xde\xf0\x12\x34", b"\xfa\xbc\xde\xf0\x12\x34");
        (served, bundle)
    }),
    ("same-name-other-key", UNTRUSTED, |h| (leaf(h, |_| {}).0, Cert::ca("ca").pem)),
    ("served-ca-only", UNTRUSTED, |h| {
        (serve_too(leaf(h, |_| {}), |ca| ca.into()).0, Cert::ca("b").pem)
    }),
    ("unused-served", SOUND, |h| serve_too(leaf(h, |_| {}), |_| anchor("a", expire).1)),
    ("junk-served", UNPARSED, |h| serve_too(leaf(h, |_| {}), |_| pem(b"\x30\x03\x02\x01\x01"))),
    ("ca-expired", EXPIRED, |h| anchor(h, expire)),
    ("ca-early", EARLY, |h| anchor(h, |p| p.not_before = days(2))),
    ("ca-is-none", UNTRUSTED, |h| anchor(h, |p| p.is_ca = IsCa::ExplicitNoCa)),
    ("ca-unmarked", UNTRUSTED, |h| anchor(h, |p| p.is_ca = IsCa::NoCa)),
    ("ca-version-1", SOUND, |h| {
        let ca = Cert::self_signed(edited(ca_params("ca"), |p| p.is_ca = IsCa::NoCa));
        (ca.issue(&[h]), with_bytes(&ca, b"\xa0\x03\x02\x01\x02", b"\xa0\x03\x02\x01\x00"))
    }),
    ("ca-may-not-sign", UNTRUSTED, |h| {
        anchor(h, |p| p.key_usages = vec![KeyUsagePurpose::CrlSign])
    }),
    ("ca-no-key-usage", SOUND, |h| anchor(h, |p| p.key_usages.clear())),
    ("ca-for-clients", UNTRUSTED, |h| anchor(h, for_clients)),
    ("ca-critical-unknown", UNTRUSTED, |h| anchor(h, critical(&[1, 2, 3, 4], b"\x05\x00"))),
    ("ca-renewed", SOUND, |h| {
        let (root, key) = (Cert::ca("root"), KeyPair::generate().unwrap());
        let old = root.sign_key(edited(ca_params("ca"), expire), &key);
        (old.issue(&[h]), old.pem + &root.sign_key(ca_params("ca"), &key).pem)
    }),
    ("pathlen-met", SOUND, |h| ladder(h, 1, pathlen(1), |_| {})),
    ("pathlen-exceeded", UNTRUSTED, |h| ladder(h, 2, pathlen(1), |_| {})),
    ("ten-intermediates", SOUND, |h| ladder(h, 10, |_| {}, |_| {})),
    ("too-many-to-check", UNTRUSTED, |h| ladder(h, 101, |_| {}, |_| {})),
    ("intermediate-expired", EXPIRED, |h| ladder(h, 1, |_| {}, expire)),
    ("intermediate-no-ca", UNTRUSTED, |h| ladder(h, 1, |_| {}, |p| p.is_ca = IsCa::NoCa)),
    ("intermediate-missing", UNTRUSTED, |h| {
        let (mut served, bundle) = ladder(h, 1, |_| {}, |_| {});
        served.pem = pem(&served.chain()[0]);
        (served, bundle)
    }),
    ("bundle-with-junk", SOUND, |h| bundle(h, |ca| format!("note\n{}{ca}more", pem(b"junk")))),
    ("bundle-crlf", SOUND, |h| bundle(h, |ca| ca.replace('\n', "\r\n"))),
    ("bundle-spaces", SOUND, |h| bundle(h, |ca| ca.replace("\nM", "\n  M").replace('\n', " \n"))),
    ("bundle-indented", BAD_BUNDLE, |h| bundle(h, |ca| format!("  {ca}"))),
    ("bundle-marked", BAD_BUNDLE, |h| bundle(h, |ca| format!("\u{feff}{ca}"))),
    ("bundle-run-together", BAD_BUNDLE, |h| bundle(h, |ca| format!("{}{ca}", ca.trim()))),
    ("bundle-empty", UNTRUSTED, |h| bundle(h, |_| String::new())),
];

pub const CONSTRAINTS: &[Case] = &[
    ("permitted", SOUND, |h| constrained(h, Ok(Subtree::DnsName(".svc".into())), dns("a.svc"))),
    ("one-not-permitted", UNTRUSTED, |h| {
        constrained(h, Ok(Subtree::DnsName("svc".into())), dns("a.b"))
    }),
    ("excluded", UNTRUSTED, |h| constrained(h, Err(Subtree::DnsName("b".into())), dns("a.b"))),
    ("range-permitted", SOUND, |h| {
        constrained(h, Ok(range()), SanType::IpAddress([10, 1, 1, 1].into()))
    }),
    ("range-missed", UNTRUSTED, |h| {
        constrained(h, Ok(range()), SanType::IpAddress([11, 1, 1, 1].into()))
    }),
    ("mail-permitted", SOUND, |h| {
        constrained(h, Ok(Subtree::Rfc822Name("b.c".into())), mail("a@b.c"))
    }),
    ("mail-missed", UNTRUSTED, |h| {
        constrained(h, Ok(Subtree::Rfc822Name("b.c".into())), mail("a@d.c"))
    }),
    ("uri-permitted", SOUND, |h| uri_constrained(h, "spiffe://mesh.local/a")),
    ("uri-missed", UNTRUSTED, |h| uri_constrained(h, "spiffe://mesh.other/a")),
    ("directory-critical", UNTRUSTED, |h| {
        let mut name = DistinguishedName::new();
        name.push(DnType::CommonName, h);
        constrained(h, Ok(Subtree::DirectoryName(name)), dns("a"))
    }),
    ("directory-ignored", SOUND, |h| {
        let constraint = b"\x30\x08\xa0\x06\x30\x04\xa4\x02\x30\x00".to_vec();
        let extension = CustomExtension::from_oid_content(&[2, 5, 29, 30], constraint);
        anchor(h, |p| p.custom_extensions.push(extension))
    }),
];

/// Signatures that rcgen cannot make.
pub const SIGNATURES: &[Case] = &[
    ("by-rsa-1024", SOUND, |h| by_openssl(h, "rsa:1024", "-sha256")),
    ("by-rsa-512", UNTRUSTED, |h| by_openssl(h, "rsa:512", "-sha256")),
    ("by-rsa-sha384", SOUND, |h| by_openssl(h, "rsa:2048", "-sha384")),
    ("by-rsa-sha1", UNTRUSTED, |h| by_openssl(h, "rsa:2048", "-sha1")),
    ("by-pss", SOUND, |h| by_openssl(h, "rsa:2048", &pss("digest"))),
    ("by-pss-odd-salt", UNTRUSTED, |h| by_openssl(h, "rsa:2048", &pss("20"))),
    ("by-p256-sha512", SOUND, |h| by_openssl(h, "ec -pkeyopt ec_paramgen_curve:P-256", "-sha512")),
    ("by-p256-sha224", UNTRUSTED, |h| {
        by_openssl(h, "ec -pkeyopt ec_paramgen_curve:P-256", "-sha224")
    }),
    ("by-p521-sha256", SOUND, |h| by_openssl(h, "ec -pkeyopt ec_paramgen_curve:P-521", "-sha256")),
    ("by-ed25519", SOUND, |h| by_openssl(h, "ed25519", "")),
];

/// The API server accepts these, and we cannot tell.
pub const BEYOND_US: &[Case] = &[
    ("by-rsa-1024-pss", SOUND, |h| by_openssl(h, "rsa:1024", &pss("digest"))),
    ("by-p224", SOUND, |h| by_openssl(h, "ec -pkeyopt ec_paramgen_curve:P-224", "-sha256")),
    ("explicit-policy", SOUND, |h| {
        ladder(h, 1, |_| {}, critical(&[2, 5, 29, 36], b"\x30\x03\x80\x01\x05"))
    }),
];
