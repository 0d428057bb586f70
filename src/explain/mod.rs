//! Names the cause of a pasted error: from its text, and then from the cluster.

mod cause;
mod failed_call;
mod grammar;
mod live;
mod meaning;
mod paste;
mod sidecar;
#[cfg(test)]
mod tests;

use std::collections::HashSet;

pub use cause::{Basis, Cause, Explanation};
pub use live::{concerns_webhooks, consult};

use crate::model::{Code, text};

/// More than anybody reads; a whole log can hold thousands.
const MAX_CAUSES: usize = 100;

pub struct Reader {
    unwrapper: paste::Unwrapper,
    grammar: grammar::Grammar,
}

impl Reader {
    pub fn new() -> Result<Self, regex::Error> {
        Ok(Self { unwrapper: paste::Unwrapper::new()?, grammar: grammar::Grammar::new()? })
    }

    /// The causes that the text alone supports, in its order, and after them what else it can mean.
    pub fn read(&self, pasted: &str) -> Explanation {
        let readings = self.unwrapper.readings(pasted);
        // Of equally good readings, `max_by_key` takes the last.
        let readings = readings.iter().rev().map(|paste| self.causes(paste));
        let mut causes = readings.max_by_key(|causes| clarity(causes)).unwrap_or_default();
        causes.sort_by_key(|cause| cause.basis);
        let left_out = causes.len().saturating_sub(MAX_CAUSES);
        causes.truncate(MAX_CAUSES);
        let mut explanation = Explanation::new(causes);
        if left_out > 0 {
            explanation.notes.push(format!("{left_out} more causes are not shown."));
        }
        explanation
    }

    /// Tools repeat an error with each retry, so each counts once.
    fn causes(&self, paste: &paste::Paste) -> Vec<Cause> {
        let mut seen = HashSet::new();
        let sentences = self.grammar.sentences(paste);
        let causes = sentences.iter().flat_map(meaning::read).filter(|cause| {
            let Cause { finding, webhook, service, .. } = cause;
            seen.insert((finding.code, finding.message.clone(), webhook.clone(), service.clone()))
        });
        causes.collect()
    }
}

/// How well a reading has gone. A wrong one breaks words, and so loses names or exact causes.
fn clarity(causes: &[Cause]) -> impl Ord + use<> {
    let stated = || causes.iter().filter(|cause| cause.basis == Basis::Text);
    let named = || stated().filter(|cause| cause.webhook.is_some() || cause.converts.is_some());
    (
        // A reading that misses a denial finds the errors that it quotes instead.
        named().filter(|cause| cause.code() == Code::Denied).count(),
        named().count(),
        named().map(precision).sum::<usize>(),
        named().filter(|cause| cause.service.is_some()).count(),
        stated().map(precision).max(),
    )
}

/// Some codes are what is left when only the first words of a sentence could be read.
fn precision(cause: &Cause) -> usize {
    use Code::*;
    match cause.code() {
        RealCallsFailing | InvalidObject => 0,
        Denied | HttpError | CertUntrusted | CallTimeout | TlsHandshakeFailed => 1,
        CertExpired => 2,
        _ => 3,
    }
}

/// The start of somebody's words, without the fields that follow them in a structured log.
fn quote(words: &str) -> String {
    let words = text::excerpt(words, 600);
    let end = ["\",\"", "\"}"].iter().filter_map(|close| words.find(close)).min();
    let logged = end.filter(|end| words.get(..*end).is_some_and(|said| !said.contains('{')));
    logged.and_then(|end| words.get(..end)).unwrap_or(&words).to_owned()
}
