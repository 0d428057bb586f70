//! Ways to make an odd chain or caBundle.

use rcgen::{
    BasicConstraints, CertificateParams as Params, CidrSubnet, CustomExtension,
    ExtendedKeyUsagePurpose as Usage, GeneralSubtree as Subtree, IsCa, KeyPair, NameConstraints,
    SanType,
};

use crate::harness::{Cert, base64, ca_params, days, leaf_params, sh};

/// What is served, and the caBundle.
pub type Setup = (Cert, String);

pub fn edited(mut params: Params, edit: impl FnOnce(&mut Params)) -> Params {
    edit(&mut params);
    params
}

pub fn leaf(host: &str, edit: impl FnOnce(&mut Params)) -> Setup {
    let ca = Cert::ca("ca");
    (ca.sign(edited(leaf_params(&[host]), edit)), ca.pem)
}

pub fn anchor(host: &str, edit: impl FnOnce(&mut Params)) -> Setup {
    ladder(host, 0, edit, |_| {})
}

pub fn ladder(
    host: &str,
    intermediates: usize,
    edit_anchor: impl FnOnce(&mut Params),
    edit_intermediate: impl Fn(&mut Params),
) -> Setup {
    let ca = Cert::self_signed(edited(ca_params("ca"), edit_anchor));
    let issuer = (0..intermediates).fold(ca.clone(), |issuer, n| {
        issuer.sign(edited(ca_params(&n.to_string()), &edit_intermediate))
    });
    (issuer.issue(&[host]), ca.pem)
}

pub fn bundle(host: &str, rewrite: fn(&str) -> String) -> Setup {
    let (served, bundle) = leaf(host, |_| {});
    (served, rewrite(&bundle))
}

pub fn serve_too((mut served, bundle): Setup, extra: fn(&str) -> String) -> Setup {
    served.pem += &extra(&bundle);
    (served, bundle)
}

pub fn trusted_itself(served: Cert) -> Setup {
    (served.clone(), served.pem)
}

pub fn with_key(host: &str, algorithm: &'static rcgen::SignatureAlgorithm) -> Setup {
    let ca = Cert::ca("ca");
    (ca.sign_key(leaf_params(&[host]), &KeyPair::generate_for(algorithm).unwrap()), ca.pem)
}

/// A working chain, from a server that does not hold its key.
pub fn stolen(host: &str) -> Setup {
    let (mut served, bundle) = leaf(host, |_| {});
    served.key_pem = KeyPair::generate().unwrap().serialize_pem();
    (served, bundle)
}

/// The CA permits (`Ok`) or excludes (`Err`) a subtree, and the leaf has one more name.
pub fn constrained(host: &str, subtree: Result<Subtree, Subtree>, name: SanType) -> Setup {
    let constraints = NameConstraints {
        permitted_subtrees: subtree.clone().into_iter().collect(),
        excluded_subtrees: subtree.err().into_iter().collect(),
    };
    with_name(host, |p| p.name_constraints = Some(constraints), name)
}

pub fn uri_constrained(host: &str, uri: &str) -> Setup {
    let only_local = critical(&[2, 5, 29, 30], b"\x30\x0c\xa0\x0a\x30\x08\x86\x06.local");
    with_name(host, only_local, SanType::URI(uri.try_into().unwrap()))
}

fn with_name(host: &str, edit_anchor: impl FnOnce(&mut Params), name: SanType) -> Setup {
    let ca = Cert::self_signed(edited(ca_params("ca"), edit_anchor));
    (ca.sign(edited(leaf_params(&[host]), |p| p.subject_alt_names.push(name))), ca.pem)
}

pub fn by_openssl(host: &str, ca_key: &str, signing: &str) -> Setup {
    let mut served = Cert::self_signed(leaf_params(&[host]));
    let (_, key) = served.files(host);
    sh(&format!(
        "openssl req -x509 -newkey {ca_key} -nodes -keyout {key}.ca-key -out {key}.ca -subj /CN=ca"
    ));
    served.pem = sh(&format!(
        "openssl req -x509 -key {key} -CA {key}.ca -CAkey {key}.ca-key {signing} -subj /CN=leaf \
         -addext subjectAltName=DNS:{host}"
    ));
    (served, std::fs::read_to_string(format!("{key}.ca")).unwrap())
}

pub fn pss(salt: &str) -> String {
    format!("-sha256 -sigopt rsa_padding_mode:pss -sigopt rsa_pss_saltlen:{salt}")
}

pub fn expire(params: &mut Params) {
    (params.not_before, params.not_after) = (days(-9), days(-2));
}

pub fn for_clients(params: &mut Params) {
    params.extended_key_usages = vec![Usage::ClientAuth];
}

pub fn pathlen(intermediates: u8) -> impl Fn(&mut Params) {
    move |params| params.is_ca = IsCa::Ca(BasicConstraints::Constrained(intermediates))
}

pub fn critical(oid: &[u64], der: &[u8]) -> impl Fn(&mut Params) {
    let mut extension = CustomExtension::from_oid_content(oid, der.into());
    extension.set_criticality(true);
    move |params| params.custom_extensions.push(extension.clone())
}

pub fn dns(name: &str) -> SanType {
    SanType::DnsName(name.try_into().unwrap())
}

pub fn mail(address: &str) -> SanType {
    SanType::Rfc822Name(address.try_into().unwrap())
}

pub fn range() -> Subtree {
    Subtree::IpAddress(CidrSubnet::from_v4_prefix([10, 0, 0, 0], 8))
}

pub fn with_bytes(cert: &Cert, old: &[u8], new: &[u8]) -> String {
    let mut der = cert.chain()[0].to_vec();
    let start = der.windows(old.len()).position(|bytes| bytes == old).unwrap();
    der[start..start + new.len()].copy_from_slice(new);
    pem(&der)
}

pub fn pem(der: &[u8]) -> String {
    format!("-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n", base64(der))
}
