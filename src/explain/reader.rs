//! Finds the causes in pasted text. Its lines may have been wrapped in different ways, so each way
//! of joining them (a "reading") is tried, and the best is kept.

use std::collections::HashSet;

use super::{
    cause::{Basis, Cause, Explanation},
    meanings,
    paste::{Paste, PasteCleaner},
    symptoms,
};
use crate::{model::Code, rejection};

/// A whole log can hold thousands of errors, which nobody would read.
const MAX_CAUSES: usize = 100;

pub struct PasteReader(PasteCleaner);

impl PasteReader {
    pub fn new() -> Result<Self, regex::Error> {
        PasteCleaner::new().map(Self)
    }

    /// The causes that the text states, in the order in which they appear, followed by the other
    /// causes that are possible.
    pub fn read(&self, pasted: &str) -> Explanation {
        // Of equally good readings `max_by_key` takes the last, so the likeliest has to come last.
        let readings = self.0.readings(pasted).into_iter().rev().map(|paste| causes(&paste));
        let mut causes = readings.max_by_key(|causes| quality(causes)).unwrap_or_default();
        causes.sort_by_key(|cause| cause.basis);
        let left_out = causes.len().saturating_sub(MAX_CAUSES);
        causes.truncate(MAX_CAUSES);
        let mut explanation = Explanation::new(causes);
        if left_out > 0 {
            explanation.notes.push(format!("{left_out} more causes are not shown."));
        }
        explanation
    }
}

/// Tools repeat an error with each retry, so each counts once.
fn causes(paste: &Paste) -> Vec<Cause> {
    let mut seen = HashSet::new();
    let found = rejection::find_all(&paste.text, |offset| paste.end_of_error(offset));
    let causes = found.iter().flat_map(meanings::of).filter(|cause| {
        let Cause { finding, webhook, service, .. } = cause;
        seen.insert((finding.code, finding.message.clone(), webhook.clone(), service.clone()))
    });
    let causes: Vec<_> = causes.collect();
    if causes.is_empty() { symptoms::causes(&paste.text) } else { causes }
}

/// A score for the causes of one reading. Joining the lines wrongly breaks words apart, which loses
/// webhook names or exact causes.
fn quality(causes: &[Cause]) -> impl Ord + use<> {
    let stated = || causes.iter().filter(|cause| cause.basis == Basis::Text);
    let named = || stated().filter(|cause| cause.webhook.is_some() || cause.converts.is_some());
    (
        // A reading that misses a denial finds the errors that the denial quotes instead.
        named().filter(|cause| matches!(cause.code(), Code::Denied | Code::HandlerError)).count(),
        named().count(),
        named().map(precision).sum::<usize>(),
        named().filter(|cause| cause.service.is_some()).count(),
        stated().map(precision).max(),
    )
}

/// Some codes are fallbacks, given when only the first words of an error could be parsed. A code
/// that needs more of the error to be parsed ranks higher.
fn precision(cause: &Cause) -> usize {
    const VAGUEST_FIRST: [&[Code]; 3] = [
        &[Code::RealCallsFailing, Code::InvalidObject, Code::ConversionFailed],
        &[
            Code::Denied,
            Code::HttpError,
            Code::CertUntrusted,
            Code::CallTimeout,
            Code::TlsHandshakeFailed,
        ],
        &[Code::CertExpired],
    ];
    VAGUEST_FIRST.iter().take_while(|codes| !codes.contains(&cause.code())).count()
}
