//! Pastes printed commands into a shell, and tells what they changed in the cluster.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{Cluster, Program, Run, scratch};

/// Every kind that a printed command may change, and those that a wrong one would.
const KINDS: &str = "validatingwebhookconfigurations,mutatingwebhookconfigurations,crds,namespaces,\
    services,networkpolicies,deployments,statefulsets,jobs,configmaps,rolebindings,storageclasses";
/// The API server and the controllers write these.
const BOOKKEEPING: [&str; 4] = ["status", "resourceVersion", "generation", "managedFields"];

/// The commands in a finding's fix.
pub fn commands_of(finding: &Value) -> Vec<&str> {
    finding["fix"].as_str().unwrap().lines().filter_map(|line| line.strip_prefix("  ")).collect()
}

impl Cluster {
    /// The shell has no kubeconfig, so a command works only if it names its cluster.
    pub fn paste(&self, command: &str) -> Run {
        let shell = Program::new("sh", &["-c", command]).current_dir(scratch());
        shell.env("HOME", scratch()).env("KUBE_EDITOR", "true").run()
    }

    /// Pastes the commands, and then all of them again. Returns the fields that changed, each as
    /// `Kind NAMESPACE/NAME .path`, or without a path if the object came or went.
    ///
    /// The first paste must succeed. The second may fail, and must not change any other field.
    #[track_caller]
    pub fn paste_twice(&self, commands: &[&str]) -> Vec<String> {
        assert!(!commands.is_empty(), "there is no command to paste");
        let before = self.fields();
        for command in commands {
            let run = self.paste(command);
            assert_eq!(run.status, 0, "{command}\n{run}");
        }
        let after_first = self.fields();
        commands.iter().for_each(|command| drop(self.paste(command)));
        let mut again = differences(&after_first, &self.fields());
        // A restart is meant to happen each time.
        again.retain(|field| !field.ends_with("/restartedAt") && !field.ends_with("/revision"));
        assert!(again.is_empty(), "a second paste of {commands:#?} changed {again:#?}");
        differences(&before, &after_first)
    }

    fn fields(&self) -> BTreeMap<String, BTreeMap<String, Value>> {
        let list = self.kubectl(&["get", KINDS, "-A", "-o", "json"]).run().expect_status(0).json();
        let objects = list["items"].as_array().unwrap().iter().map(|object| {
            let text =
                |pointer| object.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
            let id = format!(
                "{} {}/{}",
                text("/kind"),
                text("/metadata/namespace"),
                text("/metadata/name")
            );
            let mut fields = BTreeMap::new();
            flatten(String::new(), object, &mut fields);
            (id, fields)
        });
        objects.collect()
    }
}

/// The entries of a list go by their names where they have them, so that a removal moves no other.
fn flatten(path: String, value: &Value, fields: &mut BTreeMap<String, Value>) {
    match value {
        Value::Object(map) => {
            let own = map.iter().filter(|(key, _)| !BOOKKEEPING.contains(&key.as_str()));
            own.for_each(|(key, value)| flatten(format!("{path}.{key}"), value, fields));
        }
        Value::Array(entries) if entries.iter().all(|entry| entry["name"].is_string()) => {
            for entry in entries {
                flatten(format!("{path}[{}]", entry["name"].as_str().unwrap()), entry, fields);
            }
        }
        _ => drop(fields.insert(path, value.clone())),
    }
}

fn differences(
    before: &BTreeMap<String, BTreeMap<String, Value>>,
    after: &BTreeMap<String, BTreeMap<String, Value>>,
) -> Vec<String> {
    let ids: BTreeSet<_> = before.keys().chain(after.keys()).collect();
    let each = ids.into_iter().flat_map(|id| match (before.get(id), after.get(id)) {
        (Some(old), Some(new)) => {
            let paths: BTreeSet<_> = old.keys().chain(new.keys()).collect();
            let changed = paths.into_iter().filter(|path| old.get(*path) != new.get(*path));
            changed.map(|path| format!("{id} {path}")).collect()
        }
        _ => vec![id.clone()],
    });
    each.collect()
}
