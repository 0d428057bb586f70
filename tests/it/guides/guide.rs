//! Runs the commands of a page in `docs/guides/`, one block after the other.
//!
//! A `sh` block is run by bash. A `text` block right after it shows its output, and must match that.

use std::{collections::VecDeque, fs, time::Duration};

use crate::harness::*;

pub struct Guide<'a> {
    cluster: &'a Cluster,
    /// The language and the text of each block that has not been run.
    blocks: VecDeque<(String, String)>,
    patience: Duration,
}

pub fn code_blocks(path: &str) -> VecDeque<(String, String)> {
    let page = fs::read_to_string(path).unwrap();
    let fenced = page.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap());
    fenced.map(|(language, text)| (language.into(), text.into())).collect()
}

/// `…` stands for anything, and all runs of white space are alike.
#[track_caller]
pub fn assert_shows(output: &str, shown: &str) {
    let words = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    let all = words(output);
    let mut rest = all.as_str();
    for part in shown.split('…').map(words) {
        let found = rest.split_once(&part);
        rest =
            found.unwrap_or_else(|| panic!("the page shows `{part}`, but it prints:\n{output}")).1;
    }
}

impl<'a> Guide<'a> {
    pub fn open(cluster: &'a Cluster, name: &str) -> Self {
        sh(&format!(
            "cd {} && mkdir -p bin && ln -sf '{}' bin/admitwatch",
            scratch().display(),
            binary()
        ));
        Self {
            cluster,
            blocks: code_blocks(&format!("docs/guides/{name}.md")),
            patience: WAIT_TIMEOUT,
        }
    }

    pub fn with_patience(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    /// Runs the next block in the test's folder, and gives what it printed.
    #[track_caller]
    pub fn run_next(&mut self, status: i32) -> String {
        let output = self.run_next_with_other_output(status);
        if let Some((_, shown)) = self.blocks.pop_front_if(|(language, _)| language == "text") {
            assert_shows(&output, &shown);
        }
        output
    }

    /// For a cluster that is not in the state that the page shows.
    #[track_caller]
    pub fn run_next_with_other_output(&mut self, status: i32) -> String {
        let (language, script) = self.blocks.pop_front().expect("the guide has no more commands");
        assert_eq!(language, "sh", "{script}");
        // Only the last command of a block may fail.
        let script = format!("exec 2>&1; PATH=$PWD/bin:$PATH; set -e\n{script}");
        let bash = self.cluster.program("bash", &["-c", &script]).current_dir(scratch());
        let run = bash.spawn().wait_within(self.patience);
        assert_eq!(run.status, status, "{script}\n{run}");

        run.stdout
    }

    /// Pastes the first printed command that has these words, as the guide tells its reader to.
    #[track_caller]
    pub fn paste(&self, output: &str, words: &str) {
        let mut commands = output.lines().map(str::trim).filter(|line| line.starts_with("kubectl"));
        let command = commands.find(|command| command.contains(words));
        self.cluster
            .paste(command.unwrap_or_else(|| panic!("no {words} in {output}")))
            .expect_status(0);
    }

    #[track_caller]
    pub fn finish(self) {
        assert!(self.blocks.is_empty(), "these were not run: {:#?}", self.blocks);
    }
}
