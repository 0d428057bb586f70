//! A command for the user to paste. admitwatch prints commands, and never runs them.
//!
//! A command stays a list of words until it is shown, and `Display` here is the only code that
//! quotes for a shell. So a name from a cluster or a pasted error cannot become shell syntax.

use std::fmt;

use serde::{Serialize, Serializer};

use super::{names::ObjectName, text};

/// How the user chose the cluster. A printed command repeats it, so that it reaches the same cluster
/// whatever the current context is by the time that it is pasted.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct KubeContext {
    /// The value of `--kubeconfig`.
    pub kubeconfig: Option<String>,
    /// `None` in a pod, which has no kubeconfig.
    pub name: Option<String>,
    /// The value of `--as`.
    pub as_user: Option<String>,
    /// The values of `--as-group`.
    pub as_groups: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Command {
    program: Program,
    namespace: Option<String>,
    words: Vec<Word>,
    context: KubeContext,
    output_file: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Program {
    Kubectl,
    Helm,
    Admitwatch,
    /// A cloud provider's tool, which knows nothing of kubeconfigs.
    Cloud(&'static str),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Word {
    Text(String),
    /// A shell variable that the user has to set.
    Variable(&'static str),
    /// Text into which the shell puts the contents of a file, as base64.
    AroundFile {
        before: String,
        file: &'static str,
        after: String,
    },
}

impl Command {
    fn new(program: Program, words: &[&str]) -> Self {
        let (namespace, output_file, context) = (None, None, KubeContext::default());
        Self { program, namespace, words: Vec::new(), context, output_file }.args(words)
    }

    pub fn kubectl(words: &[&str]) -> Self {
        Self::new(Program::Kubectl, words)
    }

    /// `kubectl VERB… KIND.GROUP/NAME`, in the object's namespace. In that form, a name that starts
    /// with a dash is not taken for a flag.
    pub fn kubectl_on(verb: &[&str], object: &ObjectName) -> Self {
        let ObjectName { group, kind, namespace, name } = object;
        let dot = if group.is_empty() { "" } else { "." };
        let command =
            Self::kubectl(verb).arg(format!("{}{dot}{group}/{name}", kind.to_lowercase()));
        Self { namespace: namespace.clone(), ..command }
    }

    pub fn helm(words: &[&str]) -> Self {
        Self::new(Program::Helm, words)
    }

    pub fn admitwatch(words: &[&str]) -> Self {
        Self::new(Program::Admitwatch, words)
    }

    pub fn cloud(program: &'static str, words: &[&str]) -> Self {
        Self::new(Program::Cloud(program), words)
    }

    pub fn arg(mut self, word: impl ToString) -> Self {
        self.words.push(Word::Text(word.to_string()));
        self
    }

    pub fn args(self, words: &[&str]) -> Self {
        words.iter().fold(self, Self::arg)
    }

    /// Adds a flag whose value is a shell variable.
    pub fn flag_from_variable(self, flag: &str, variable: &'static str) -> Self {
        let mut command = self.arg(flag);
        command.words.push(Word::Variable(variable));
        command
    }

    /// Adds one word: `before`, the contents of `file` as base64, and `after`.
    pub fn arg_around_file(mut self, before: &str, file: &'static str, after: &str) -> Self {
        self.words.push(Word::AroundFile { before: before.into(), file, after: after.into() });
        self
    }

    pub fn in_namespace(self, namespace: &str) -> Self {
        Self { namespace: Some(namespace.into()), ..self }
    }

    pub fn saved_to(self, file: String) -> Self {
        Self { output_file: Some(file), ..self }
    }

    pub fn set_context(&mut self, context: &KubeContext) {
        self.context = context.clone();
    }
}

impl fmt::Display for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const KUBECTL_FLAGS: [&str; 3] = ["--context", "--as", "--as-group"];
        const HELM_FLAGS: [&str; 3] = ["--kube-context", "--kube-as-user", "--kube-as-group"];
        let (program, cluster_flags) = match self.program {
            Program::Kubectl => ("kubectl", Some(KUBECTL_FLAGS)),
            Program::Helm => ("helm", Some(HELM_FLAGS)),
            Program::Admitwatch => ("admitwatch", Some(KUBECTL_FLAGS)),
            Program::Cloud(program) => (program, None),
        };
        let option = |f: &mut fmt::Formatter<'_>, flag: &str, value: &Option<String>| {
            value.iter().try_for_each(|value| write!(f, " {flag} {}", quoted(value)))
        };
        f.write_str(program)?;
        option(f, "-n", &self.namespace)?;
        for word in &self.words {
            match word {
                Word::Text(text) => write!(f, " {}", quoted(text))?,
                Word::Variable(name) => write!(f, " \"${name}\"")?,
                Word::AroundFile { before, file, after } => write!(
                    f,
                    r#" {}"$(base64 < {file} | tr -d '\n')"{}"#,
                    quoted(before),
                    quoted(after)
                )?,
            }
        }
        if let Some([context_flag, user_flag, group_flag]) = cluster_flags {
            option(f, "--kubeconfig", &self.context.kubeconfig)?;
            option(f, context_flag, &self.context.name)?;
            option(f, user_flag, &self.context.as_user)?;
            for group in &self.context.as_groups {
                write!(f, " {group_flag} {}", quoted(group))?;
            }
        }
        option(f, ">", &self.output_file)
    }
}

impl Serialize for Command {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// Quotes `word` so that a POSIX shell reads it as one argument, whatever it contains.
fn quoted(word: &str) -> String {
    let word = text::one_line(word);
    let plain = |c: char| c.is_ascii_alphanumeric() || "-_./:=,@".contains(c);
    if !word.is_empty() && word.chars().all(plain) {
        return word;
    }
    // Single quotes keep JSON readable, where shlex would escape every double quote.
    format!("'{}'", word.replace('\'', r"'\''"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shell_reads_back_the_same_words() {
        let words = ["plain", "a b", "$(id)", "it's", r#"{"a":"`b`"}"#, ""];
        let read_back = shlex::split(&Command::kubectl(&words).to_string()).unwrap();
        assert_eq!(read_back[1..], words);
    }

    #[test]
    fn a_command_names_its_group_its_namespace_and_its_cluster() {
        let context = KubeContext {
            kubeconfig: Some("my file".into()),
            name: Some("prod".into()),
            ..KubeContext::default()
        };
        let shown = |mut command: Command| {
            command.set_context(&context);
            command.to_string()
        };
        let database = ObjectName::new("db.example.com", "Cluster", Some("shop"), "--all");
        assert_eq!(
            shown(Command::kubectl_on(&["get"], &database).saved_to("a.yaml".into())),
            "kubectl -n shop get cluster.db.example.com/--all --kubeconfig 'my file' --context prod > a.yaml"
        );
        assert_eq!(
            shown(Command::helm(&["list"])),
            "helm list --kubeconfig 'my file' --kube-context prod"
        );
        assert_eq!(shown(Command::cloud("az", &["login"])), "az login");
    }

    #[test]
    fn a_command_impersonates_whom_the_user_did() {
        let as_groups = vec!["dev".into(), "on call".into()];
        let context = KubeContext { as_user: Some("jo".into()), as_groups, ..Default::default() };
        for (mut command, expected) in [
            (Command::kubectl(&[]), "kubectl --as jo --as-group dev --as-group 'on call'"),
            (Command::admitwatch(&[]), "admitwatch --as jo --as-group dev --as-group 'on call'"),
            (
                Command::helm(&[]),
                "helm --kube-as-user jo --kube-as-group dev --kube-as-group 'on call'",
            ),
        ] {
            command.set_context(&context);
            assert_eq!(command.to_string(), expected);
        }
    }
}
