//! Names the cause of a pasted error: first from its text, and then from the cluster.
//!
//! ```text
//! pasted text
//!   -> one line without colours, escapes or wrapping  (mod paste)
//!   -> a Rejection for each API server error in it    (rejection::find_all)
//!   -> Causes, from the text alone
//!   -> Causes, checked against the cluster            (mod live)
//!   -> and the webhook whose patch is behind one      (mod mutators)
//! ```
//!
//! `rejection` knows what an error of the API server means. This module deals with what is special
//! to pasted text: tools have added their own words and escapes, a terminal has wrapped its lines,
//! it may hold several errors, and it may be cut off and so have more than one meaning.

mod cause;
mod live;
mod meanings;
mod mutators;
mod paste;
mod reader;
mod symptoms;
#[cfg(test)]
mod tests;

pub use cause::{Basis, Cause, Explanation};
pub use live::{check_cluster, concerns_webhooks};
pub use mutators::{Leads, may_come_from_a_patch, name_mutators};
pub use reader::PasteReader;
