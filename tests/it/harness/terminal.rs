//! Runs a program on a real pseudo-terminal, by way of `script`.

use std::{
    fs::{File, OpenOptions},
    io::Write,
};

use super::{Cluster, Process, Run, binary, scratch, sh, wait_until};

pub struct Terminal {
    script: Process,
    keyboard: File,
}

/// A named pipe in the test's folder, and its path. It is open for reading and writing, so that
/// neither end waits for the other.
pub fn named_pipe(name: &str) -> (File, String) {
    let path = scratch().join(name).display().to_string();
    sh(&format!("rm -f {path}; mkfifo {path}"));
    (OpenOptions::new().read(true).write(true).open(&path).unwrap(), path)
}

impl Cluster {
    /// `arguments` are read by a shell, so they can hold redirections.
    pub fn admitwatch_on_terminal(&self, arguments: &str) -> Terminal {
        let (keyboard, path) = named_pipe("keyboard");
        let command = format!("stty cols 200 rows 50; exec {} {arguments}", binary());
        let script = format!("exec script -qefc \"$0\" /dev/null < {path}");
        let program = self.program("sh", &["-c", &script, &command]).current_dir(scratch());
        let program = program.env("SHELL", "/bin/sh").env("TERM", "xterm").env_remove("COLUMNS");
        Terminal { script: program.spawn(), keyboard }
    }
}

impl Terminal {
    /// Everything that has been written so far, without colours and cursor movements.
    pub fn text(&self) -> String {
        plain(&self.script.stdout())
    }

    #[track_caller]
    pub fn wait_for(&mut self, words: &str) {
        wait_until(&format!("the terminal shows {words}"), || {
            let (is_running, text) = (self.script.is_running(), self.text());
            assert!(is_running || text.contains(words), "it ended without {words}: {text}");
            text.contains(words)
        });
    }

    pub fn press_ctrl_c(&mut self) {
        self.keyboard.write_all(b"\x03").unwrap();
    }

    /// `Run::stdout` is all that the terminal has shown.
    pub fn wait(self) -> Run {
        let run = self.script.wait();
        Run { stdout: plain(&run.stdout), ..run }
    }
}

fn plain(written: &str) -> String {
    anstream::adapter::strip_str(written).to_string().replace("\r\n", "\n").replace('\r', "\n")
}
