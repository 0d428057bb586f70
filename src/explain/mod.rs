//! Names the cause of a pasted error: first from its text, and then from the cluster.
//!
//! ```text
//! pasted text
//!   -> one line without colours, escapes or wrapping  (mod paste)
//!   -> a Rejection for each API server error in it    (rejection::find_all)
//!   -> Causes, from the text alone
//!   -> Causes, checked against the cluster            (mod live, mod other_blockers)
//!   -> and the webhook whose patch is behind one      (mod mutators)
//! ```
//!
//! For `KIND/NAME` nothing is pasted. The module `object` reads the errors from the object's status and
//! Events, and they are then checked in the same way.
//!
//! `rejection` knows what an error of the API server means. This module deals with what is special
//! to pasted text: tools have added their own words and escapes, a terminal has wrapped its lines,
//! it may hold several errors, and it may be cut off and so have more than one meaning.

mod cause;
mod in_cluster;
mod live;
mod meanings;
mod mutators;
mod object;
mod other_blockers;
mod paste;
mod reader;
mod symptoms;
#[cfg(test)]
mod tests;

pub use cause::{Basis, Cause, Explanation};
pub use in_cluster::{check, needs_cluster};
pub use mutators::Leads;
pub use object::{object_named, of_object};
pub use reader::PasteReader;
