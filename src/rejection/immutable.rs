//! How the API server says that a field cannot be changed, and how to get such a change through.

use crate::model::{Command, Fix, ObjectName};

/// How validation, and the usual CEL rules of CRDs, say that a field is immutable.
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

/// The offset at which a validation error says that a field cannot be changed, if it says so.
pub fn find(message: &str) -> Option<usize> {
    let places = WORDINGS.iter().flat_map(|wording| message.match_indices(wording).take(16));
    places.map(|(at, _)| at).filter(|at| !message.get(..*at).is_some_and(ends_in_a_value)).min()
}

/// Whether `start` ends inside the quotes of a refused value. An odd number of quotes is not proof,
/// because a paste can lose the backslashes before inner quotes. So this also looks for the `: ` that
/// follows a value.
fn ends_in_a_value(start: &str) -> bool {
    let quotes = start.matches('"').count() - start.matches("\\\"").count();
    let since = start.rsplit('"').next().unwrap_or_default();
    quotes % 2 == 1 && !since.starts_with(": ") && !since.contains("}: ")
}

/// How to get the change through, and what that deletes.
///
/// Commands are given only with `object`: a pasted error does not tell the namespace, and a command without
/// it could delete another object. No command deletes a custom resource or any other kind for which we do not
/// know what would be lost.
pub fn fix(kind: &str, field: &str, object: Option<&ObjectName>) -> Fix {
    let built_in_groups = ["", "apps", "batch", "rbac.authorization.k8s.io", "storage.k8s.io"];
    let is_custom = object.is_some_and(|object| {
        !built_in_groups.contains(&object.group.as_str()) && kind != "CustomResourceDefinition"
    });
    let delete = object.map(|object| Command::kubectl_on(&["delete"], object));
    let keep = "Keep the old value, which deletes nothing.";
    match if is_custom { "" } else { kind } {
        "StatefulSet" if !field.starts_with("spec.selector") => Fix::say(format!(
            "{keep} Or delete only the StatefulSet, with --cascade=orphan, and deploy again: its \
             pods keep running and are adopted, and existing claims stay as they are."
        ))
        .then_run(delete.map(|command| command.arg("--cascade=orphan"))),
        // No command is given, because a StatefulSet's retention policy can delete its claims with it.
        "StatefulSet" => Fix::say(format!(
            "{keep} Or delete the StatefulSet with --cascade=orphan and deploy again. Its old pods do \
             not match the new selector, so delete them afterwards. Without --cascade=orphan, its \
             persistentVolumeClaimRetentionPolicy may delete its claims and their data."
        )),
        "Deployment" | "DaemonSet" | "ReplicaSet" => Fix::say(format!(
            "{keep} Or delete the {kind} and deploy again, which deletes its pods, so it is down \
             meanwhile. With --cascade=orphan the old pods go on serving, and you delete them once \
             the new ones are ready."
        ))
        .then_run(delete),
        "Service" => Fix::say(
            "Keep the old value, or leave clusterIP out of the manifest; an empty one counts as a \
             change. Do not use helm --force, which replaces the whole object. Deleting the Service \
             gives up its cluster IP, node ports and load balancer, and cuts traffic until it is \
             back.",
        ),
        "PersistentVolumeClaim" => Fix::say(
            "Keep the old value: a claim can only grow. Do not use helm --force. Deleting the \
             claim deletes its volume and the data on it, unless the volume's reclaim policy is \
             Retain. To change anything else, create a claim under a new name and copy the data.",
        )
        .then_run(object.map(|claim| Command::kubectl_on(&["get"], claim).args(&["-o", "wide"]))),
        "PersistentVolume" | "CustomResourceDefinition" | "Namespace" => Fix::say(format!(
            "{keep} Deleting a {kind} can delete everything that is stored in it, so back that up \
             first, or create a second one under a new name."
        )),
        "Job" => Fix::say(
            "Delete the Job and deploy again, which deletes its pods and their logs and runs it \
             again. To avoid this in future, put the revision in its name or make it a Helm hook.",
        )
        .then_run(delete),
        "RoleBinding" | "ClusterRoleBinding" => Fix::say(format!(
            "{keep} Or delete the binding and deploy again; its subjects lose its permissions meanwhile."
        ))
        .then_run(delete),
        "StorageClass" => Fix::say(format!(
            "{keep} Or delete the class and deploy again, which leaves existing volumes as they are."
        ))
        .then_run(delete),
        _ => Fix::say(format!(
            "{keep} Or give the object a new name. Deleting it before the release also deletes its \
             contents and whatever it owns."
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_same_words_inside_a_refused_value_do_not_count() {
        for (message, immutable) in [
            (r#"Invalid value: "this is immutable": must be a label"#, false),
            (r#"Invalid value: {"a":"\"b\" is immutable"}: must be a label"#, false),
            (r#"Invalid value: "is immutable": field is immutable"#, true),
            (r#"Invalid value: {"args":["5" disk"]}: field is immutable"#, true),
            (r#"Invalid value: "string": field "size" is immutable"#, true),
        ] {
            assert_eq!(find(message).is_some(), immutable, "{message}");
        }
    }

    #[test]
    fn a_delete_names_its_group_and_is_printed_only_for_a_known_object_of_a_known_kind() {
        let command = |group, kind| {
            let object = ObjectName::new(group, kind, Some("shop"), "web");
            fix(kind, "spec", Some(&object)).to_string().lines().nth(1).map(str::to_owned)
        };
        assert_eq!(command("batch", "Job").unwrap(), "  kubectl -n shop delete job.batch/web");
        assert_eq!(command("", "Service"), None);
        assert!(command("apps", "StatefulSet").unwrap().ends_with("web --cascade=orphan"));
        assert_eq!(command("batch.volcano.sh", "Job"), None);
        assert_eq!(command("db.example.com", "Cluster"), None);
        assert_eq!(command("apiextensions.k8s.io", "CustomResourceDefinition"), None);
        assert_eq!(fix("Job", "spec", None).steps().len(), 1);
    }
}
