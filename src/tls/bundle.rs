//! Reads a caBundle as client-go does: bad PEM blocks are skipped, and one good block is enough.
//!
//! Rust's PEM readers either accept indentation and stray text around the markers, or stop at the
//! first bad block. Both would give a different result from the API server's.

use base64::{
    Engine, alphabet,
    engine::{GeneralPurpose, GeneralPurposeConfig},
};

use super::certificate::Certificate;
use crate::model::text;

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true),
);

/// Why a caBundle gives no certificate, as a clause such as "it holds no PEM block".
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct BundleError(String);

pub fn read(pem: &[u8]) -> Result<Vec<Certificate>, BundleError> {
    let pem = String::from_utf8_lossy(pem);
    let (mut certificates, mut problem) = (Vec::new(), None);
    for (label, der) in blocks(&pem) {
        match (label == "CERTIFICATE").then(|| Certificate::parse(&der)) {
            Some(Ok(certificate)) => certificates.push(certificate),
            Some(Err(why)) => problem = Some(format!("its certificate cannot be parsed: {why}")),
            None => {
                let label = text::excerpt(label, 40);
                problem.get_or_insert(format!("it holds a PEM block of {label}, not CERTIFICATE"));
            }
        }
    }
    if certificates.is_empty() {
        return Err(BundleError(problem.unwrap_or_else(|| why_no_block(&pem).to_owned())));
    }
    Ok(certificates)
}

fn blocks(pem: &str) -> Vec<(&str, Vec<u8>)> {
    let (mut blocks, mut open, mut body) = (Vec::new(), None, String::new());
    for line in pem.lines().map(|line| line.trim_end_matches([' ', '\t'])) {
        if let Some(rest) = line.strip_prefix("-----BEGIN ") {
            open = rest.strip_suffix("-----");
            body.clear();
        } else if let Some(rest) = line.strip_prefix("-----END ") {
            let label = open.take().filter(|label| rest.strip_suffix("-----") == Some(label));
            blocks.extend(label.zip(BASE64.decode(&body).ok()));
        } else {
            body.extend(line.split([' ', '\t', '\r']));
        }
    }
    blocks
}

fn why_no_block(pem: &str) -> &'static str {
    if pem.trim().is_empty() {
        "it holds only white space, as a chart's placeholder does"
    } else if pem.starts_with('\u{feff}') {
        "it starts with a byte-order mark, which hides its PEM block from the API server"
    } else if pem.starts_with("LS0tLS1") {
        "it was encoded as base64 twice"
    } else if pem.contains("-----BEGIN") {
        "its PEM block is damaged, or its BEGIN and END markers lack unindented lines of their own"
    } else {
        "it holds no PEM block"
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn good_blocks_count_and_the_cause_of_none_is_named() {
        let pem = rcgen::generate_simple_self_signed(["a".into()]).unwrap().cert.pem();
        let cut = "-----BEGIN CERTIFICATE-----\nMIIB\n-----END CERTIFICATE-----\n";
        for (bundle, expected) in [
            (format!("{pem}{pem}"), Ok(2)),
            (pem.replace('\n', "\r\n"), Ok(1)),
            (pem.trim().into(), Ok(1)),
            (format!("# the CA\n{cut}-----BEGIN CERTIFICATE-----\n!\n{pem}junk"), Ok(1)),
            ("\n".into(), Err("placeholder")),
            (format!("\u{feff}{pem}"), Err("byte-order mark")),
            (BASE64.encode(&pem), Err("twice")),
            (format!("  {pem}"), Err("unindented")),
            (pem.replace('\n', " "), Err("lines of their own")),
            (format!("{}{pem}", pem.trim()), Err("lines of their own")),
            (pem.replacen('\n', "\nNote: a\n\n", 1), Err("damaged")),
            (pem.replace("CERTIFICATE", "PUBLIC KEY"), Err("PUBLIC KEY")),
            (cut.into(), Err("cannot be parsed")),
        ] {
            match (read(bundle.as_bytes()), expected) {
                (Ok(certificates), Ok(count)) => assert_eq!(certificates.len(), count, "{bundle}"),
                (Err(why), Err(cause)) => assert!(why.0.contains(cause), "{why}"),
                (got, _) => panic!("{bundle}: {got:?}"),
            }
        }
    }
}
