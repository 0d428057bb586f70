//! Parses the parameters of `/gate`. A misspelt filter would match no webhook and so open the gate,
//! which is why unknown, repeated and malformed parameters are refused.

use std::{collections::HashSet, time::Duration};

use crate::{
    gate::{self, Filter, Strictness},
    model::{Operation, duration},
};

const MAX_WAIT: Duration = Duration::from_secs(300);

#[derive(Default)]
pub struct GateQuery {
    pub filter: Filter,
    pub wait: Duration,
}

#[derive(Debug, thiserror::Error)]
#[error("{parameter}: {problem}")]
pub struct BadParameter {
    parameter: String,
    problem: &'static str,
}

impl GateQuery {
    pub fn parse(query: &str) -> Result<Self, BadParameter> {
        let (mut parsed, mut seen) = (Self::default(), HashSet::new());
        for (key, value) in form_urlencoded::parse(query.as_bytes()) {
            let set = if seen.insert(key.clone()) {
                parsed.set(&key, &value)
            } else {
                Err("given twice")
            };
            set.map_err(|problem| BadParameter { parameter: key.into(), problem })?;
        }
        Ok(parsed)
    }

    fn set(&mut self, key: &str, value: &str) -> Result<(), &'static str> {
        let filter = &mut self.filter;
        match key {
            "namespace" => filter.namespace = Some(gate::parse_namespace(value)?),
            "resource" => filter.resource = Some(gate::parse_resource(value)?),
            "webhook" if value.is_empty() => return Err("expected a name"),
            "webhook" => filter.webhook = Some(value.to_owned()),
            "operation" => filter.operation = Some(operation(value)?),
            "strict" => {
                filter.strictness =
                    Strictness::from_flag(value.parse().map_err(|_| "expected true or false")?)
            }
            "wait" => self.wait = wait(value)?,
            _ => {
                return Err("not one of namespace, resource, operation, webhook, strict and wait");
            }
        }
        Ok(())
    }
}

fn operation(value: &str) -> Result<Operation, &'static str> {
    let named = |operation: &Operation| operation.as_str().eq_ignore_ascii_case(value);
    Operation::ALL.into_iter().find(named).ok_or("expected CREATE, UPDATE, DELETE or CONNECT")
}

fn wait(value: &str) -> Result<Duration, &'static str> {
    let wait = duration::parse(value).ok().filter(|wait| *wait <= MAX_WAIT);
    wait.ok_or("expected a duration such as 60s, of 5m at most")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_every_parameter() {
        let query = "namespace=a-1&resource=deployments.apps&operation=update&webhook=w&strict=true&wait=5m";
        let GateQuery { filter, wait } = GateQuery::parse(query).unwrap();
        assert_eq!(filter.namespace.as_deref(), Some("a-1"));
        assert_eq!(filter.resource.as_deref(), Some("deployments.apps"));
        assert_eq!(filter.webhook.as_deref(), Some("w"));
        assert_eq!(
            (filter.operation, filter.strictness),
            (Some(Operation::Update), Strictness::Strict)
        );
        assert_eq!(wait, MAX_WAIT);
    }

    #[test]
    fn a_malformed_parameter_is_named() {
        for query in [
            "wait=soon",
            "wait=301s",
            "wait=-1s",
            "strict=yes",
            "operation=PATCH",
            "namespace=",
            "namespace=$(NAMESPACE)",
            "namespace=a&namespace=b",
            "resource=pods,services",
            "resource=pods.",
            "webhook=",
            "namespaces=a",
        ] {
            let problem = GateQuery::parse(query).err().unwrap().to_string();
            assert_eq!(problem.split(':').next(), query.split('=').next(), "{problem}");
        }
    }
}
