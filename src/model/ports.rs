//! The named ports of a Service or a pod, as findings speak of them.

use super::{Pod, Service, text};

pub struct Ports<'a>(Vec<(&'a str, u16)>);

impl Service {
    pub fn named_ports(&self) -> Ports<'_> {
        Ports(self.ports.iter().map(|port| (port.name.as_str(), port.port)).collect())
    }
}

impl Pod {
    pub fn named_ports(&self) -> Ports<'_> {
        Ports(self.ports.iter().map(|port| (port.name.as_str(), port.port)).collect())
    }
}

impl Ports<'_> {
    /// "only 8080 (http), 9090", or "no ports".
    pub fn described(&self) -> String {
        let each = self.0.iter().map(|&(name, port)| match name {
            "" => port.to_string(),
            name => format!("{port} ({name})"),
        });
        if self.0.is_empty() { "no ports".into() } else { format!("only {}", text::list(each, 8)) }
    }

    pub fn has(&self, number: u16) -> bool {
        self.0.iter().any(|&(_, port)| port == number)
    }

    /// The one that looks most like a webhook server's.
    pub fn likeliest(&self) -> Option<u16> {
        let named = |hint: &str| self.0.iter().find(|(name, _)| name.contains(hint));
        let hinted = ["hook", "admission", "https"].into_iter().find_map(named);
        hinted.or(self.0.first()).map(|&(_, port)| port)
    }
}
