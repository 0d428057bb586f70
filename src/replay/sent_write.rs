//! One write, as a client sends it to the API server.

use std::borrow::Cow;

use serde_json::Value;

use super::{original::original, server_outcome::ServerOutcome};
use crate::model::{ApiResource, Operation};

#[derive(Clone, Copy)]
pub struct SentWrite<'a> {
    pub resource: &'a ApiResource,
    pub object: &'a Value,
    pub method: WriteMethod<'a>,
    pub input: UserInput<'a>,
    pub outcome: ServerOutcome<'a>,
}

#[derive(Clone, Copy)]
pub enum WriteMethod<'a> {
    Create,
    /// The object takes the place of `stored`.
    Replace {
        stored: &'a Value,
    },
    /// The object is merged into `stored`, by a server-side apply.
    Apply {
        stored: &'a Value,
        manager: &'a str,
    },
}

/// What the user asked for. For a workload's pod, it lacks what webhooks have added to the workload's template.
#[derive(Clone, Copy)]
pub enum UserInput<'a> {
    Manifest(&'a Value),
    /// An object from the cluster, in which a default looks the same as a value that the user set.
    Stored(&'a Value),
}

impl<'a> WriteMethod<'a> {
    pub fn stored(self) -> Option<&'a Value> {
        match self {
            Self::Create => None,
            Self::Replace { stored } | Self::Apply { stored, .. } => Some(stored),
        }
    }

    pub fn operation(self) -> Operation {
        self.stored().map_or(Operation::Create, |_| Operation::Update)
    }
}

impl<'a> UserInput<'a> {
    pub fn object(self) -> Cow<'a, Value> {
        match self {
            Self::Manifest(manifest) => Cow::Borrowed(manifest),
            Self::Stored(stored) => Cow::Owned(original(stored)),
        }
    }
}
