//! The release that the user is about to apply, and the objects in it that the cluster may not have
//! yet.

use std::{collections::HashSet, sync::Arc};

use super::{helm::CommandFacts, object::ReleaseObject, passwords::Passwords};
use crate::{
    check,
    gate::Filter,
    model::{ApiResource, Namespace, Report, Snapshot},
    rejection::{MissingObject, Rejection},
    source::files::{Collector, Manifest, PackedManifest},
};

pub struct Release {
    pub manifests: Vec<PackedManifest>,
    /// The namespace for objects that have none in their manifest.
    pub namespace: String,
    /// The name of the Helm release. `None` if another tool may apply the manifests.
    pub name: Option<String>,
    /// Helm will get `--create-namespace`.
    pub creates_namespace: bool,
    /// `None` unless Helm's own command has rendered the manifests.
    pub(super) command: Option<CommandFacts>,
    /// The values that Helm is given.
    pub(super) passwords: Passwords,
}

impl Release {
    /// Manifests that no particular tool is known to apply.
    pub fn of_manifests(manifests: Vec<PackedManifest>, namespace: String) -> Self {
        Self {
            manifests,
            namespace,
            name: None,
            creates_namespace: false,
            command: None,
            passwords: Passwords::default(),
        }
    }
}

pub struct ReleaseContents {
    /// Its webhooks, CRDs and namespaces.
    pub snapshot: Snapshot,
    /// What `check -f` reports for its webhooks.
    pub report: Report,
    /// The namespace that Helm creates before anything else.
    pub created_namespace: Option<String>,
    objects: HashSet<Key>,
}

/// A kind, a namespace and a name.
type Key = (String, String, String);

/// Of the kinds that a rejection can name as missing, only these two have a namespace.
fn key(kind: &str, namespace: &str, name: &str) -> Key {
    let namespace = if matches!(kind, "ServiceAccount" | "Role") { namespace } else { "" };
    (kind.into(), namespace.into(), name.into())
}

impl Default for ReleaseContents {
    fn default() -> Self {
        Self::new(std::iter::empty(), "", None)
    }
}

impl ReleaseContents {
    pub fn new(
        manifests: impl Iterator<Item = Manifest>,
        namespace: &str,
        created_namespace: Option<String>,
    ) -> Self {
        let mut collector = Collector::default();
        let mut objects: HashSet<_> =
            created_namespace.iter().map(|name| key("Namespace", "", name)).collect();
        for manifest in manifests {
            // An invalid object is ignored here, because its dry run will give a clearer error.
            let _ = collector.add(&manifest, namespace);
            objects.insert(key(manifest.kind(), manifest.namespace_or(namespace), manifest.name()));
        }
        let mut snapshot = collector.finish();
        if let Some((namespaces, name)) =
            snapshot.namespaces.as_mut().zip(created_namespace.as_ref())
        {
            let created =
                Namespace { labels: Namespace::bare_labels(name), ..Namespace::default() };
            Arc::make_mut(namespaces).entry(name.clone()).or_insert(created.into());
        }
        let report = check::check_manifests(&snapshot, |_| true, &Filter::default());
        Self { snapshot, report, created_namespace, objects }
    }

    /// Lets namespace selectors see the labels of the namespaces that are yet to be created.
    pub fn add_namespaces_to(&self, cluster: &mut Snapshot) {
        if let Some((known, new)) =
            cluster.namespaces.as_mut().zip(self.snapshot.namespaces.as_ref())
        {
            for (name, namespace) in new.iter() {
                Arc::make_mut(known).entry(name.clone()).or_insert_with(|| namespace.clone());
            }
        }
    }

    /// The object's kind, if a CRD in the release defines it.
    pub fn defines_kind_of(&self, object: &ReleaseObject) -> Option<&ApiResource> {
        let mut resources = self.snapshot.resources.iter();
        resources.find(|r| r.kind == object.kind() && r.api_version() == object.api_version())
    }

    /// If `refused` was rejected because another object is missing, and the release contains that
    /// object, returns it.
    pub fn missing_object_in_release<'a>(
        &self,
        refused: &ReleaseObject,
        rejection: &'a Rejection,
    ) -> Option<MissingObject<'a>> {
        let namespace = refused.namespace().unwrap_or_default();
        rejection
            .missing_object()
            .filter(|missing| self.objects.contains(&key(missing.kind, namespace, missing.name)))
    }
}
