//! Names the cause of a pasted error: first from its text, and then from the cluster.
//!
//! ```text
//! pasted text ──paste──▶ one clean line ──rejection::find_all──▶ Rejections ──▶ Causes ──live──▶ Causes
//! ```
//!
//! What an error means is known to `rejection`, as for any other error of the API server. This module
//! deals with what is special to a paste: tools have wrapped it, a terminal has folded it, it may hold
//! several errors, and it may be cut off and so have more than one meaning.

mod cause;
mod live;
mod meanings;
mod paste;
mod reader;
#[cfg(test)]
mod tests;

pub use cause::{Basis, Cause, Explanation};
pub use live::{concerns_webhooks, consult};
pub use reader::PasteReader;
