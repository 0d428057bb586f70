//! The objects of the last revision, of which Helm deletes those that the chart no longer has.

use std::collections::BTreeMap;

use super::{helm::Phase, object::ReleaseObject, record::RecordedRelease};
use crate::{
    model::group_of,
    source::files::{self, Manifest, PackedManifest},
};

/// A group, a kind, a namespace and a name. Another version of a kind holds the same objects.
type Key = [String; 4];

#[derive(Default)]
pub struct PreviousManifests(BTreeMap<Key, PackedManifest>);

fn key(manifest: &Manifest, namespace: &str) -> Key {
    [
        group_of(manifest.api_version()),
        manifest.kind(),
        manifest.namespace_or(namespace),
        manifest.name(),
    ]
    .map(Into::into)
}

impl PreviousManifests {
    /// `None` if the manifest does not parse.
    pub fn read(release: &RecordedRelease, namespace: &str) -> Option<Self> {
        let mut all = BTreeMap::new();
        let keep =
            |manifest: Manifest| drop(all.insert(key(&manifest, namespace), manifest.pack()));
        files::read_rendered("the last revision", release.manifest.as_bytes(), keep).ok()?;
        Some(Self(all))
    }

    pub fn all(&self) -> impl Iterator<Item = &PackedManifest> {
        self.0.values()
    }

    /// Removes and returns the last revision's version of `manifest`. The objects that remain after all manifests
    /// have been taken are those that the chart no longer has.
    pub fn take(&mut self, manifest: &Manifest, namespace: &str) -> Option<PackedManifest> {
        self.0.remove(&key(manifest, namespace))
    }
}

pub fn object(manifest: Manifest, namespace: &str) -> ReleaseObject {
    ReleaseObject {
        phase: Phase::Dropped,
        location: None,
        ..ReleaseObject::from_manifest(manifest, namespace, None)
    }
}
