//! Which keys and signatures Go accepts, and which of them aws-lc-rs can verify.

use aws_lc_rs::signature::{self as lc, UnparsedPublicKey, VerificationAlgorithm};
use x509_parser::{
    asn1_rs::Oid,
    num_bigint::BigUint,
    oid_registry as oids,
    public_key::PublicKey as ParsedKey,
    signature_algorithm::RsaSsaPssParams,
    x509::{AlgorithmIdentifier, SubjectPublicKeyInfo},
};

/// Go refuses smaller keys from 1.24 (Kubernetes 1.33) on.
const MIN_RSA_BITS: u64 = 1024;
/// Go's TLS client refuses larger keys in a served certificate, and aws-lc-rs never verifies them.
pub const MAX_RSA_BITS: u64 = 8192;

#[derive(Clone, Debug, PartialEq)]
pub struct PublicKey {
    pub kind: KeyKind,
    bytes: Vec<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum KeyKind {
    Rsa { bits: u64 },
    P224,
    P256,
    P384,
    P521,
    Ed25519,
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Algorithm {
    RsaPkcs1(Hash),
    RsaPss(Hash),
    Ecdsa(Hash),
    Ed25519,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Hash {
    Sha256,
    Sha384,
    Sha512,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum SignatureError {
    #[error("the signature does not match the key")]
    Mismatch,
    #[error("the RSA key has only {0} bits, and the API server wants {MIN_RSA_BITS}")]
    WeakKey(u64),
    /// Go can verify this signature, but we cannot.
    #[error("admitwatch cannot verify this signature by {0}")]
    Unsupported(String),
}

impl PublicKey {
    pub fn parse(info: &SubjectPublicKeyInfo<'_>) -> Result<Self, &'static str> {
        let bytes = info.subject_public_key.data.to_vec();
        let kind = match info.parsed().map_err(|_| "its public key is malformed")? {
            ParsedKey::RSA(key) => {
                KeyKind::Rsa { bits: BigUint::from_bytes_be(key.modulus).bits() }
            }
            ParsedKey::EC(_) if bytes.first() != Some(&4) => return Err("its key is compressed"),
            ParsedKey::EC(_) => {
                curve(&info.algorithm).ok_or("its curve is not a named NIST one")?
            }
            _ if info.algorithm.algorithm == oids::OID_SIG_ED25519 => KeyKind::Ed25519,
            _ => KeyKind::Other,
        };
        Ok(Self { kind, bytes })
    }

    pub fn verify(
        &self,
        algorithm: Algorithm,
        message: &[u8],
        signature: &[u8],
    ) -> Result<(), SignatureError> {
        UnparsedPublicKey::new(self.verifier(algorithm)?, &self.bytes)
            .verify(message, signature)
            .map_err(|_| SignatureError::Mismatch)
    }

    fn verifier(
        &self,
        algorithm: Algorithm,
    ) -> Result<&'static dyn VerificationAlgorithm, SignatureError> {
        use {Algorithm::*, Hash::*, KeyKind::*};
        Ok(match (self.kind, algorithm) {
            (Rsa { bits }, RsaPkcs1(_) | RsaPss(_)) => rsa_verifier(bits, algorithm)?,
            (P256, Ecdsa(Sha256)) => &lc::ECDSA_P256_SHA256_ASN1,
            (P256, Ecdsa(Sha384)) => &lc::ECDSA_P256_SHA384_ASN1,
            (P256, Ecdsa(Sha512)) => &lc::ECDSA_P256_SHA512_ASN1,
            (P384, Ecdsa(Sha256)) => &lc::ECDSA_P384_SHA256_ASN1,
            (P384, Ecdsa(Sha384)) => &lc::ECDSA_P384_SHA384_ASN1,
            (P384, Ecdsa(Sha512)) => &lc::ECDSA_P384_SHA512_ASN1,
            (P521, Ecdsa(Sha256)) => &lc::ECDSA_P521_SHA256_ASN1,
            (P521, Ecdsa(Sha384)) => &lc::ECDSA_P521_SHA384_ASN1,
            (P521, Ecdsa(Sha512)) => &lc::ECDSA_P521_SHA512_ASN1,
            (KeyKind::Ed25519, Algorithm::Ed25519) => &lc::ED25519,
            (P224, Ecdsa(_)) => return Err(SignatureError::Unsupported("a P-224 key".into())),
            _ => return Err(SignatureError::Mismatch),
        })
    }
}

fn rsa_verifier(
    bits: u64,
    algorithm: Algorithm,
) -> Result<&'static lc::RsaParameters, SignatureError> {
    use {Algorithm::*, Hash::*};
    Ok(match (bits, algorithm) {
        (..MIN_RSA_BITS, _) => return Err(SignatureError::WeakKey(bits)),
        (..=MAX_RSA_BITS, RsaPkcs1(Sha256)) => &lc::RSA_PKCS1_1024_8192_SHA256_FOR_LEGACY_USE_ONLY,
        (..=MAX_RSA_BITS, RsaPkcs1(Sha512)) => &lc::RSA_PKCS1_1024_8192_SHA512_FOR_LEGACY_USE_ONLY,
        (2048..=MAX_RSA_BITS, RsaPkcs1(Sha384)) => &lc::RSA_PKCS1_2048_8192_SHA384,
        (2048..=MAX_RSA_BITS, RsaPss(Sha256)) => &lc::RSA_PSS_2048_8192_SHA256,
        (2048..=MAX_RSA_BITS, RsaPss(Sha384)) => &lc::RSA_PSS_2048_8192_SHA384,
        (2048..=MAX_RSA_BITS, RsaPss(Sha512)) => &lc::RSA_PSS_2048_8192_SHA512,
        _ => return Err(SignatureError::Unsupported(format!("an RSA key of {bits} bits"))),
    })
}

fn curve(algorithm: &AlgorithmIdentifier<'_>) -> Option<KeyKind> {
    match algorithm.parameters()?.as_oid().ok()?.to_id_string().as_str() {
        "1.3.132.0.33" => Some(KeyKind::P224),
        "1.2.840.10045.3.1.7" => Some(KeyKind::P256),
        "1.3.132.0.34" => Some(KeyKind::P384),
        "1.3.132.0.35" => Some(KeyKind::P521),
        _ => None,
    }
}

impl Algorithm {
    /// `None` for what Go refuses in a chain: SHA-1, MD5, SHA-224, DSA and all that it does not know.
    pub fn of_certificate(identifier: &AlgorithmIdentifier<'_>) -> Option<Self> {
        if identifier.algorithm == oids::OID_PKCS1_RSASSAPSS {
            return pss_hash(identifier).map(Self::RsaPss);
        }
        let known = [
            (oids::OID_PKCS1_SHA256WITHRSA, Self::RsaPkcs1(Hash::Sha256)),
            (oids::OID_PKCS1_SHA384WITHRSA, Self::RsaPkcs1(Hash::Sha384)),
            (oids::OID_PKCS1_SHA512WITHRSA, Self::RsaPkcs1(Hash::Sha512)),
            (oids::OID_SIG_ECDSA_WITH_SHA256, Self::Ecdsa(Hash::Sha256)),
            (oids::OID_SIG_ECDSA_WITH_SHA384, Self::Ecdsa(Hash::Sha384)),
            (oids::OID_SIG_ECDSA_WITH_SHA512, Self::Ecdsa(Hash::Sha512)),
            (oids::OID_SIG_ED25519, Self::Ed25519),
        ];
        known.into_iter().find(|(oid, _)| *oid == identifier.algorithm).map(|(_, found)| found)
    }
}

/// Go accepts PSS only if the message and the mask use the same hash, and the salt is as long as
/// that hash.
fn pss_hash(identifier: &AlgorithmIdentifier<'_>) -> Option<Hash> {
    let parameters = RsaSsaPssParams::try_from(identifier.parameters()?).ok()?;
    let mask = parameters.mask_gen_algorithm().ok()?;
    let is = |oid: &Oid<'_>, salt| {
        parameters.hash_algorithm_oid() == oid
            && mask.hash == *oid
            && parameters.salt_length() == salt
    };
    [
        (oids::OID_NIST_HASH_SHA256, 32, Hash::Sha256),
        (oids::OID_NIST_HASH_SHA384, 48, Hash::Sha384),
        (oids::OID_NIST_HASH_SHA512, 64, Hash::Sha512),
    ]
    .into_iter()
    .find_map(|(oid, salt, hash)| is(&oid, salt).then_some(hash))
}
