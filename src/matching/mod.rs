//! Whether the API server would call a webhook for a request, and if not, why.
//!
//! `decide` takes a webhook and a `Request`, and gives a `Decision`. It goes in the API server's
//! order: the rules, the namespace selector, the object selector, and then the CEL match conditions.
//! `decide_for_policy` does the same for an admission policy and its binding.
//! `longest_wait` adds up how long the webhooks of one request can take.
//!
//! The gate, the risks, `preflight` and the safety check before a dry run all ask this question,
//! mostly about a request that they know only in part. So any part of a `Request` can be unknown,
//! and a decision that depends on an unknown part is `Unknown`.

mod cel_variables;
mod chain_time;
mod conditions;
mod decide;
mod decision;
mod expression;
mod policy;
mod request;
mod rules;
mod selectors;
#[cfg(test)]
mod tests;

pub use chain_time::{calls_in_series, longest_wait};
pub use conditions::has_run_out_of_budget;
pub use decide::{decide, decide_by_settings};
pub use decision::{Decision, Match, SkipReason};
pub use policy::decide_for_policy;
pub use request::Request;
