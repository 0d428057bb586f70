//! The API server's refusals to change a field, and the safe way past each.

use crate::model::text::shell_word;

/// How validation, and the usual CEL rules of CRDs, say that a field is fixed.
const WORDINGS: &[&str] = &[
    "is immutable",
    "are immutable",
    "immutable field",
    "may not change once set",
    "may not be changed",
    "may not be updated",
    "cannot be changed",
    "cannot be modified",
    "cannot change roleRef",
    "updates to statefulset spec for fields other than",
    "pod updates may not",
    "field can not be less than",
    "updates to poddisruptionbudget spec are forbidden",
    "updates to parameters are forbidden",
    "updates to provisioner are forbidden",
    "updates to reclaimPolicy are forbidden",
];

/// Where `message`, a validation error, says that a field cannot be changed.
pub fn find(message: &str) -> Option<usize> {
    let places = WORDINGS.iter().flat_map(|wording| message.match_indices(wording).take(16));
    places.map(|(at, _)| at).filter(|at| !message.get(..*at).is_some_and(ends_in_a_value)).min()
}

/// Whether `start` breaks off inside the quotes of a refused value. A paste may have lost the
/// escapes within the value, so the `: ` that ends one counts for more than the number of quotes.
fn ends_in_a_value(start: &str) -> bool {
    let quotes = start.matches('"').count() - start.matches("\\\"").count();
    let since = start.rsplit('"').next().unwrap_or_default();
    quotes % 2 == 1 && !since.starts_with(": ") && !since.contains("}: ")
}

/// How to get the change through, and what that deletes. `namespace` is `None` where it is not known
/// or the kind has none.
pub fn way_through(kind: &str, name: &str, namespace: Option<&str>, field: &str) -> String {
    let scope = namespace.map(|name| format!(" -n {}", shell_word(name))).unwrap_or_default();
    let object = format!("{} {}", shell_word(&kind.to_lowercase()), shell_word(name));
    let delete = format!("\n  kubectl{scope} delete {object}");
    let keep = "Keep the old value, which deletes nothing.";
    match kind {
        "StatefulSet" if !field.starts_with("spec.selector") => format!(
            "{keep} Or delete only the StatefulSet and release again: its pods keep running and are \
             adopted, and existing claims stay as they are.{delete} --cascade=orphan"
        ),
        "Deployment" | "DaemonSet" | "ReplicaSet" | "StatefulSet" => format!(
            "{keep} Or delete the {kind} and release again, which deletes its pods, so it is down \
             meanwhile. With --cascade=orphan the old pods go on serving, and you delete them once \
             the new ones are ready.{delete}"
        ),
        "Service" => format!(
            "Keep the old value, or leave clusterIP out of the manifest; an empty one counts as a \
             change. Do not use helm --force, which replaces the whole object. Deleting the Service \
             gives up its cluster IP, node ports and load balancer, and cuts traffic until it is \
             back.{delete}"
        ),
        "PersistentVolumeClaim" => format!(
            "Keep the old value: a claim can only grow. Do not use helm --force. Deleting the claim \
             deletes its volume and the data on it, unless the volume's reclaim policy is Retain. To \
             move, create a claim under a new name and copy the data. To see the volume:\n  \
             kubectl{scope} get {object} -o wide"
        ),
        "PersistentVolume" | "CustomResourceDefinition" | "Namespace" => format!(
            "{keep} Deleting a {kind} can delete everything that is stored in it, so back that up \
             first, or create a second one under a new name."
        ),
        "Job" => format!(
            "Delete the Job and release again, which deletes its pods and their logs and runs it \
             anew. For good, put the revision in its name or make it a Helm hook.{delete}"
        ),
        "RoleBinding" | "ClusterRoleBinding" => format!(
            "{keep} Or delete the binding and release again; its subjects lack its rights \
             meanwhile.{delete}"
        ),
        "StorageClass" => format!(
            "{keep} Or delete the class and release again, which leaves existing volumes as they \
             are.{delete}"
        ),
        _ => format!(
            "{keep} Or give the object a new name. Deleting it before the release also deletes its \
             contents and whatever it owns.{delete}"
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_words_of_a_refused_value_are_no_verdict() {
        for (message, fixed) in [
            (r#"Invalid value: "this is immutable": must be a label"#, false),
            (r#"Invalid value: {"a":"\"b\" is immutable"}: must be a label"#, false),
            (r#"Invalid value: "is immutable": field is immutable"#, true),
            (r#"Invalid value: {"args":["5" disk"]}: field is immutable"#, true),
            (r#"Invalid value: "string": field "size" is immutable"#, true),
        ] {
            assert_eq!(find(message).is_some(), fixed, "{message}");
        }
    }
}
