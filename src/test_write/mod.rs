//! Has the API server call each webhook itself, by a server-side dry run that matches it.
//!
//! ```text
//! webhook ──choose──▶ Write ──DryRunner──▶ Attempt ──attribute──▶ Try ──▶ TestWrites
//!          a stored or a made-up object              what it shows of this webhook
//! ```
//!
//! A probe sends a made-up object over a route of our own. A test write takes the API server's real
//! route, with a stored object where there is one. A conversion webhook gets a read instead.
//!
//! Like a probe, a test write only observes, and `verdict` draws the conclusions. Every write goes
//! through `client::DryRunner`, which makes sure that nothing is stored.

mod attribute;
mod choose;
mod conversion;
mod copy;
mod policies;
mod record;
mod round;
mod tester;

pub use copy::for_create;
pub use policies::{PolicyTests, PolicyTry, of_policies};
pub use record::{ProbeSummary, Source, TestObject, TestWrites, Try, TryResult};
pub use round::{Round, TestWriteMode, read_counters, round};
