//! Asks the API server for the rights that Helm needs while it waits.

use std::{
    collections::HashMap,
    sync::{Mutex, PoisonError},
};

use super::waiting::{Read, ReadMethod, ReadRights};
use crate::client::{Client, ObjectPath};

/// Remembers its answers, because most objects of a release share their kind and namespace.
pub struct ReadTrier<'a> {
    client: &'a Client,
    answers: Mutex<HashMap<Read, ReadRights>>,
}

impl<'a> ReadTrier<'a> {
    pub fn new(client: &'a Client) -> Self {
        Self { client, answers: Mutex::default() }
    }

    /// `None` for a name that is not valid, which has a finding of its own.
    pub async fn try_read(&self, read: Read) -> Option<ReadRights> {
        let answers = || self.answers.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = answers().get(&read) {
            return Some(known.clone());
        }
        let path = ObjectPath::new(&read.resource, read.namespace.as_deref(), &read.name).ok()?;
        let list = self.client.right_to_list(&path).await;
        let watch = match read.method {
            ReadMethod::List => None,
            ReadMethod::ListThenWatch | ReadMethod::WatchOrElseList => {
                Some(self.client.right_to_watch(&path).await)
            }
        };
        let rights = ReadRights { read: read.clone(), list, watch };
        answers().insert(read, rights.clone());
        Some(rights)
    }
}
