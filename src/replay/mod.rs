//! Sends one write through its chain of webhooks, in the API server's order, to see what each does.
//!
//! ```text
//! SentWrite ──built_ins──▶ the object as the first webhook gets it ──chain──▶ Replay
//!             defaults and plugins                 one review at a time: reviewer
//! ```
//!
//! The API server reports only the final result of a write. A replay shows the steps, and so can say whose patch
//! got an object refused (`blame`) and whose value was lost (`overwritten`). It imitates the API server and can be
//! wrong, so the API server's own dry run takes precedence (`server_outcome`), and `self_check` compares the two.
//!
//! `trace`, `missed`, `preflight` and `explain` all replay through this module. Every review is a dry
//! run, and only `reviewer` sends one.

mod blame;
mod built_ins;
mod call;
mod censor;
mod chain;
mod culprits;
mod defaults;
mod job;
mod objections;
mod original;
mod overwritten;
mod plugins;
mod pod_security;
mod policies;
mod replayer;
mod reviewer;
mod self_check;
mod sent_write;
mod server_outcome;
mod step;
mod suspects;
mod varying;

pub use blame::{Blame, CAUSE_IS_A_PATCH};
pub use censor::{Censor, without_quotation};
pub use defaults::with_defaults;
pub use original::original;
pub use overwritten::{Loss, lacks_a_written_value};
pub use plugins::TOKEN_VOLUME_PREFIX;
pub use replayer::{Replay, Replayer};
pub use reviewer::DEFAULT_REVIEWS_PER_SECOND;
pub use self_check::SelfCheck;
pub use sent_write::{SentWrite, UserInput, WriteMethod};
pub use server_outcome::ServerOutcome;
pub use step::{ChainStep, StepOutcome, WebhookFinding};
pub use varying::Varying;
