//! An object of any kind that kube can list and watch, left as JSON text for `reduce`.

use std::borrow::Cow;

use kube::{Resource, api::ObjectMeta, core::DynamicResourceScope};
use serde::{Deserialize, Deserializer, de::Error as _};
use serde_json::value::RawValue;

use crate::{model::ObjectRef, source::reduce::ObjectKind};

#[derive(Clone, Debug)]
pub struct Unparsed {
    meta: ObjectMeta,
    pub json: Box<RawValue>,
}

impl Unparsed {
    pub fn id(&self) -> ObjectRef {
        let ObjectMeta { namespace, name, .. } = &self.meta;
        ObjectRef::new(namespace.as_deref().unwrap_or(""), name.as_deref().unwrap_or(""))
    }
}

impl<'de> Deserialize<'de> for Unparsed {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Head {
            metadata: Identity,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Identity {
            namespace: Option<String>,
            name: Option<String>,
            resource_version: Option<String>,
        }
        let json = Box::<RawValue>::deserialize(deserializer)?;
        let head: Head = serde_json::from_str(json.get()).map_err(D::Error::custom)?;
        let Identity { namespace, name, resource_version } = head.metadata;
        Ok(Self {
            meta: ObjectMeta { namespace, name, resource_version, ..ObjectMeta::default() },
            json,
        })
    }
}

fn group_and_plural(kind: ObjectKind) -> (&'static str, &'static str) {
    match kind {
        ObjectKind::Mutating => ("admissionregistration.k8s.io", "mutatingwebhookconfigurations"),
        ObjectKind::Validating => {
            ("admissionregistration.k8s.io", "validatingwebhookconfigurations")
        }
        ObjectKind::Crd => ("apiextensions.k8s.io", "customresourcedefinitions"),
        ObjectKind::Namespace => ("", "namespaces"),
        ObjectKind::Service => ("", "services"),
        ObjectKind::Slice => ("discovery.k8s.io", "endpointslices"),
        ObjectKind::Pod => ("", "pods"),
        ObjectKind::Workload => ("apps", "deployments"),
        ObjectKind::Policy => ("networking.k8s.io", "networkpolicies"),
    }
}

impl Resource for Unparsed {
    type DynamicType = ObjectKind;
    type Scope = DynamicResourceScope;

    fn kind(kind: &ObjectKind) -> Cow<'_, str> {
        format!("{kind:?}").into()
    }

    fn group(kind: &ObjectKind) -> Cow<'_, str> {
        group_and_plural(*kind).0.into()
    }

    fn version(_: &ObjectKind) -> Cow<'_, str> {
        "v1".into()
    }

    fn plural(kind: &ObjectKind) -> Cow<'_, str> {
        group_and_plural(*kind).1.into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.meta
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.meta
    }
}
