//! A command for the user to paste. admitwatch prints commands, and never runs them.
//!
//! A command stays a list of words until it is shown, and `Display` here is the only code that
//! quotes for a shell. So a name from a cluster or a pasted error cannot become shell syntax.

use std::{
    fmt,
    path::{self, PathBuf},
};

use serde::{Serialize, Serializer};
use serde_json::Value;

use super::{names::ObjectName, text};

/// How the user chose the cluster. A printed command repeats it, so that it reaches the same cluster
/// whatever the current context is by the time that it is pasted.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct KubeContext {
    /// The value of `--kubeconfig`.
    pub kubeconfig: Option<String>,
    /// The value of KUBECONFIG if it lists several files, which no flag can do.
    pub kubeconfig_list: Option<String>,
    /// `None` in a pod, which has no kubeconfig.
    pub name: Option<String>,
    /// The API server, if a flag of Helm has named another than the kubeconfig's.
    pub server: Option<String>,
    /// The value of `--as`.
    pub as_user: Option<String>,
    /// The values of `--as-group`.
    pub as_groups: Vec<String>,
}

impl KubeContext {
    /// The paths are made absolute, because a command may be pasted in another directory.
    pub fn with_kubeconfigs(self, files: &[PathBuf]) -> Self {
        let absolute =
            files.iter().map(|file| path::absolute(file).unwrap_or_else(|_| file.clone()));
        let absolute: Vec<_> = absolute.map(|file| file.display().to_string()).collect();
        match absolute.as_slice() {
            [] => self,
            [only] => Self { kubeconfig: Some(only.clone()), ..self },
            several => Self { kubeconfig_list: Some(several.join(":")), ..self },
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Command {
    program: Program,
    namespace: Option<String>,
    words: Vec<Word>,
    context: Box<KubeContext>,
    pipe: Option<Pipe>,
    write: Option<CommandWrite>,
    /// It runs only if this command succeeds.
    next: Option<Box<Command>>,
}

/// Where the output of a command goes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Pipe {
    BackupFile(String),
    /// Nowhere. The command fails unless its output has this text.
    MustContain(String),
}

/// What a command writes to the cluster. A broken webhook may refuse that write.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum CommandWrite {
    Restart(ObjectName),
    Scale(ObjectName),
    Update(ObjectName),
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
    /// It stays JSON, so that the patches for several webhooks of one object can become one.
    Patch(Value),
}

/// The base64 of the certificates in ca.crt, without a private key that may be there too. If there
/// are none, it gives text that is not base64, so the API server refuses the patch and keeps the
/// caBundle that it has.
const READ_CA_FILE: &str = r#""$(sed -n '/BEGIN CERTIFICATE/,/END CERTIFICATE/p' ca.crt | base64 | tr -d '\n' | grep . || echo 'ca.crt holds no certificate')""#;

impl Command {
    /// In a patch, this stands for the certificates in the user's file ca.crt. No name of a
    /// Kubernetes object can contain it.
    pub const CA_FILE: &str = "<ca.crt>";

    fn new(program: Program, words: &[&str]) -> Self {
        let command = Self {
            program,
            namespace: None,
            words: Vec::new(),
            context: Box::default(),
            pipe: None,
            write: None,
            next: None,
        };
        command.args(words)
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

    /// A strategic merge patch, unless the caller adds another `--type`. Pasting it twice does no
    /// more than pasting it once.
    pub fn patch(object: &ObjectName, patch: Value) -> Self {
        let mut command = Self::kubectl_on(&["patch"], object).arg("-p");
        command.words.push(Word::Patch(patch));
        Self { write: Some(CommandWrite::Update(object.clone())), ..command }
    }

    pub fn edit(object: &ObjectName) -> Self {
        let write = Some(CommandWrite::Update(object.clone()));
        Self { write, ..Self::kubectl_on(&["edit"], object) }
    }

    pub fn restart(workload: &ObjectName) -> Self {
        let write = Some(CommandWrite::Restart(workload.clone()));
        Self { write, ..Self::kubectl_on(&["rollout", "restart"], workload) }
    }

    /// It fails if the workload no longer has `from` replicas, so a late paste never scales it down.
    pub fn scale(workload: &ObjectName, from: u32, to: u32) -> Self {
        let command = Self::kubectl_on(&["scale"], workload)
            .arg(format!("--current-replicas={from}"))
            .arg(format!("--replicas={to}"));
        Self { write: Some(CommandWrite::Scale(workload.clone())), ..command }
    }

    /// Saves an object so that it can be applied again, even after it was changed or deleted. A
    /// second paste leaves the file as it is.
    pub fn backup(object: &ObjectName, file: String) -> Self {
        Self {
            pipe: Some(Pipe::BackupFile(file)),
            ..Self::kubectl_on(&["get"], object).args(&["-o", "yaml"])
        }
    }

    /// Fails if the object is gone, or if another of the same name has taken its place.
    pub fn require_uid(object: &ObjectName, uid: &str) -> Self {
        let command = Self::kubectl_on(&["get"], object).args(&["-o", "jsonpath={.metadata.uid}"]);
        Self { pipe: Some(Pipe::MustContain(uid.into())), ..command }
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

    /// Adds a flag whose value is a shell variable. If that is not set, the shell runs nothing.
    pub fn flag_from_variable(self, flag: &str, variable: &'static str) -> Self {
        let mut command = self.arg(flag);
        command.words.push(Word::Variable(variable));
        command
    }

    pub fn in_namespace(self, namespace: &str) -> Self {
        Self { namespace: Some(namespace.into()), ..self }
    }

    /// Joins the two with `&&`.
    pub fn and_then(mut self, next: Self) -> Self {
        self.next = Some(Box::new(match self.next.take() {
            Some(own) => own.and_then(next),
            None => next,
        }));
        self
    }

    pub fn write(&self) -> Option<&CommandWrite> {
        self.write.as_ref()
    }

    /// The fewest commands that do what all of these do: repeats are dropped, and the patches for
    /// the webhooks of one configuration become one patch.
    pub fn combined(commands: impl IntoIterator<Item = Self>) -> Vec<Self> {
        let mut kept: Vec<Self> = Vec::new();
        for command in commands {
            match kept.iter_mut().find(|earlier| earlier.can_absorb(&command)) {
                Some(earlier) => earlier.absorb(command),
                None => kept.push(command),
            }
        }
        kept
    }

    /// Like `combined`, but on one line. `None` if there are no commands.
    pub fn combined_into_one(commands: impl IntoIterator<Item = Self>) -> Option<Self> {
        Self::combined(commands).into_iter().reduce(Self::and_then)
    }

    fn can_absorb(&self, other: &Self) -> bool {
        let words_agree = |pair: (&Word, &Word)| match pair {
            (Word::Patch(own), Word::Patch(other)) => own == other || own.get("webhooks").is_some(),
            (own, other) => own == other,
        };
        (self.program, &self.namespace, &self.pipe, self.words.len())
            == (other.program, &other.namespace, &other.pipe, other.words.len())
            && self.words.iter().zip(&other.words).all(words_agree)
            && match (&self.next, &other.next) {
                (Some(own), Some(other)) => own.can_absorb(other),
                (own, other) => own == other,
            }
    }

    fn absorb(&mut self, other: Self) {
        for pair in self.words.iter_mut().zip(other.words) {
            if let (Word::Patch(own), Word::Patch(other)) = pair {
                merge(own, other);
            }
        }
        if let (Some(own), Some(other)) = (&mut self.next, other.next) {
            own.absorb(*other);
        }
    }

    pub fn set_context(&mut self, context: &KubeContext) {
        *self.context = context.clone();
        self.next.iter_mut().for_each(|next| next.set_context(context));
    }
}

/// Unlike a JSON merge patch, this keeps a `null`, and appends to a list.
fn merge(into: &mut Value, more: Value) {
    match (into, more) {
        (Value::Object(own), Value::Object(more)) => {
            more.into_iter()
                .for_each(|(key, value)| merge(own.entry(key).or_insert(Value::Null), value));
        }
        (Value::Array(own), Value::Array(mut more)) => {
            more.retain(|entry| !own.contains(entry));
            own.extend(more);
        }
        (own, more) => *own = more,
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
        if let Some(files) = cluster_flags.and(self.context.kubeconfig_list.as_ref()) {
            write!(f, "KUBECONFIG={} ", quoted(files))?;
        }
        f.write_str(program)?;
        // admitwatch takes its flags only after the command's name.
        let has_namespace_last = self.program == Program::Admitwatch;
        option(f, "-n", if has_namespace_last { &None } else { &self.namespace })?;
        for word in &self.words {
            match word {
                Word::Text(text) => write!(f, " {}", quoted(text))?,
                Word::Variable(name) => write!(f, " \"${{{name}:?}}\"")?,
                Word::Patch(patch) => {
                    let parts: Vec<_> =
                        patch.to_string().split(Self::CA_FILE).map(quoted).collect();
                    write!(f, " {}", parts.join(READ_CA_FILE))?;
                }
            }
        }
        option(f, "-n", if has_namespace_last { &self.namespace } else { &None })?;
        if let Some([context_flag, user_flag, group_flag]) = cluster_flags {
            option(f, "--kubeconfig", &self.context.kubeconfig)?;
            option(f, context_flag, &self.context.name)?;
            match self.program {
                Program::Kubectl => option(f, "--server", &self.context.server)?,
                Program::Helm => option(f, "--kube-apiserver", &self.context.server)?,
                // admitwatch has no such flag, and only reads.
                Program::Admitwatch | Program::Cloud(_) => {}
            }
            option(f, user_flag, &self.context.as_user)?;
            for group in &self.context.as_groups {
                write!(f, " {group_flag} {}", quoted(group))?;
            }
        }
        match &self.pipe {
            Some(Pipe::BackupFile(file)) => {
                // The API server refuses an object whose resourceVersion or uid is out of date.
                let (file, without_ids) = (quoted(file), "grep -Ev '^  (resourceVersion|uid):'");
                write!(f, " | {{ test -s {file} || {without_ids} > {file}; }}")?;
            }
            Some(Pipe::MustContain(text)) => write!(f, " | grep -qFe {}", quoted(text))?,
            None => {}
        }
        self.next.iter().try_for_each(|next| write!(f, " && {next}"))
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
            shown(Command::kubectl_on(&["get"], &database).and_then(Command::kubectl(&["top"]))),
            "kubectl -n shop get cluster.db.example.com/--all --kubeconfig 'my file' --context prod \
             && kubectl top --kubeconfig 'my file' --context prod"
        );
        assert_eq!(
            shown(Command::helm(&["list"])),
            "helm list --kubeconfig 'my file' --kube-context prod"
        );
        assert_eq!(shown(Command::cloud("az", &["login"])), "az login");
    }

    #[test]
    fn several_kubeconfigs_are_named_in_the_environment() {
        let mut command = Command::helm(&["list"]);
        let kubeconfig_list = Some("/a:/b c".into());
        command.set_context(&KubeContext { kubeconfig_list, ..KubeContext::default() });
        assert_eq!(command.to_string(), "KUBECONFIG='/a:/b c' helm list");
    }

    #[test]
    fn a_shell_runs_nothing_if_a_variable_is_not_set() {
        let command = Command::cloud("echo", &[]).flag_from_variable("--network", "NETWORK");
        let run = |value: &str| {
            let mut shell = std::process::Command::new("sh");
            shell.args(["-c", &command.to_string()]).env("NETWORK", value).output().unwrap().stdout
        };
        assert_eq!(run(""), b"");
        assert_eq!(run("a b"), b"--network a b\n");
    }

    #[test]
    fn the_patches_of_one_object_become_one() {
        let patch = |object: &str, webhook: &str| {
            let patch = serde_json::json!({"metadata": {webhook: null}, "webhooks": [webhook]});
            Command::patch(&ObjectName::new("", "A", None, object), patch)
        };
        let commands = [patch("x", "a"), patch("y", "b"), patch("x", "c"), patch("x", "a")];
        assert_eq!(
            Command::combined_into_one(commands).unwrap().to_string(),
            r#"kubectl patch a/x -p '{"metadata":{"a":null,"c":null},"webhooks":["a","c"]}' && "#
                .to_owned()
                + r#"kubectl patch a/y -p '{"metadata":{"b":null},"webhooks":["b"]}'"#
        );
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
