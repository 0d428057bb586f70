//! A map whose values are computed once, however many tasks need them at the same time.

use std::{
    collections::HashMap,
    convert::Infallible,
    hash::Hash,
    sync::{Arc, Mutex, PoisonError},
};

use tokio::sync::OnceCell;

pub struct OnceMap<Key, Value>(Mutex<HashMap<Key, Arc<OnceCell<Value>>>>);

impl<Key, Value> Default for OnceMap<Key, Value> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<Key: Eq + Hash, Value: Clone> OnceMap<Key, Value> {
    pub async fn get(&self, key: Key, compute: impl Future<Output = Value>) -> Value {
        let Ok(value) = self.try_get(key, async { Ok::<_, Infallible>(compute.await) }).await;
        value
    }

    /// Like `get`, but an error is not stored, so the next caller computes the value again.
    pub async fn try_get<Error>(
        &self,
        key: Key,
        compute: impl Future<Output = Result<Value, Error>>,
    ) -> Result<Value, Error> {
        let cell = {
            let mut cells = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            cells.entry(key).or_default().clone()
        };
        cell.get_or_try_init(|| compute).await.cloned()
    }
}
