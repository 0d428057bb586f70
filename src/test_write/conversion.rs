//! Has the API server call a conversion webhook, by reading a stored object at up to four served
//! versions.

use super::record::{ProbeSummary, Source, TestObject, TestWrites, Try, TryResult};
use crate::{
    client::{BRIEF_WAIT, Client, ClientError, ObjectPath},
    model::{ConvertedResource, json::text_at},
    rejection::Rejection,
};

/// If one object fails, a second tells whether all do.
const OBJECTS_TRIED: usize = 2;

pub async fn test(client: &Client, crd: &ConvertedResource, probed: ProbeSummary) -> TestWrites {
    let mut record = TestWrites::default();
    let reads = read_objects(client, crd, &mut record);
    let obstacle = match probed.expects_hang {
        true => tokio::time::timeout(BRIEF_WAIT, reads)
            .await
            .unwrap_or(Some("the API server did not answer at once".into())),
        false => reads.await,
    };
    TestWrites { obstacle, ..record }
}

/// Returns the reason if it has to stop early.
async fn read_objects(
    client: &Client,
    crd: &ConvertedResource,
    record: &mut TestWrites,
) -> Option<String> {
    // Most objects are stored in the storage version, and can be listed there without a conversion.
    let mut versions: Vec<_> = crd.served_versions.iter().collect();
    versions.sort_by_key(|version| **version != crd.stored_version);
    let collection = ObjectPath::new(&crd.at_version(versions.first()?), None, "").ok()?;
    let stored = match client.first_objects(&collection, "").await {
        Ok(first) if first.objects.is_empty() => {
            return Some("it has no stored object to convert".into());
        }
        Ok(first) => first.objects,
        Err(error) => {
            return record_error(record, &error, format!("a list of {}", crd.plural), crd);
        }
    };
    for object in stored.iter().take(OBJECTS_TRIED) {
        let namespace = crd.namespaced.then(|| text_at(object, "/metadata/namespace"));
        let name = text_at(object, "/metadata/name");
        let full_name = namespace.map_or(name.into(), |namespace| format!("{namespace}/{name}"));
        let request = |version: &str| format!("a read of {} {full_name} at {version}", crd.kind);
        // A list can be served from the API server's cache, and a read of one object is not.
        let mut failure = None;
        for version in versions.iter().take(4) {
            let path = ObjectPath::new(&crd.at_version(version), namespace, name).ok()?;
            match client.get_object(&path).await {
                Ok(Some(_)) => continue,
                Ok(None) => return Some("its object was deleted meanwhile".into()),
                Err(error) => failure = Some((error, request(version))),
            }
            break;
        }
        let Some((error, request)) = failure else {
            let result = match versions.len() {
                1 => TryResult::Unconfirmed { why: "only one version is served".into() },
                _ => TryResult::Allowed,
            };
            record.tries.push(stored_try(request(versions.get(1).or(versions.first())?), result));
            return None;
        };
        let obstacle = record_error(record, &error, request, crd);
        if !record.tries.last().is_some_and(|tried| tried.result.may_depend_on_object()) {
            return obstacle;
        }
    }
    None
}

/// Records a failed conversion as a try, and gives any other error as a reason.
fn record_error(
    record: &mut TestWrites,
    error: &ClientError,
    request: String,
    crd: &ConvertedResource,
) -> Option<String> {
    let rejection = match error {
        ClientError::Status(status) => Some(Rejection::from_status(status)),
        _ => None,
    };
    match rejection.as_ref().and_then(Rejection::failed_call) {
        Some(call) => {
            record.tries.push(stored_try(request, TryResult::CallFailed(call.clone())));
            None
        }
        None if error.is_access_denied() => {
            Some(format!("this account may not list and get {}", crd.plural))
        }
        None => {
            record.was_interrupted = error.is_transient();
            Some(error.to_string())
        }
    }
}

fn stored_try(request: String, result: TryResult) -> Try {
    Try {
        request,
        object: TestObject::Stored,
        namespace: String::new(),
        name: String::new(),
        result,
        source: Source::Own,
    }
}
