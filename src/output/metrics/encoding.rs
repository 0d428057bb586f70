//! The parts of a series that several metrics share.

use std::fmt;

use prometheus_client::{
    encoding::{DescriptorEncoder, MetricEncoder},
    metrics::MetricType,
};

use crate::model::{BackendName, text};

/// The longest DNS name. The API server does not validate the Service's name in a webhook, nor the
/// resources in its rules, so they can hold any text.
const LONGEST_VALUE: usize = 253;

pub fn gauge<'a>(
    encoder: &'a mut DescriptorEncoder,
    name: &'a str,
    help: &str,
) -> Result<MetricEncoder<'a>, fmt::Error> {
    encoder.encode_descriptor(name, help, None, MetricType::Gauge)
}

/// Text from the cluster as one line of bounded length.
pub fn label_value(text: &str) -> String {
    text::excerpt(text, LONGEST_VALUE)
}

/// The host of a URL is shown as a Service that has no namespace.
pub fn backend_labels(backend: &BackendName) -> [(&'static str, String); 2] {
    let (namespace, name) = match backend {
        BackendName::Service(service) => (service.namespace.as_str(), &service.name),
        BackendName::Host(host) => ("", host),
    };
    [("backend_namespace", label_value(namespace)), ("backend_service", label_value(name))]
}
