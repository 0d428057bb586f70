//! Headless Chromium, driven through its DevTools pipe. Only for an isolated test.

use std::{
    io::{BufRead, BufReader, Write},
    process::{Child, ChildStdout, Command, Stdio},
};

use serde_json::{Value, json};

use super::{scratch, wait_until};

/// The test runs as root in its user namespace, and Chromium cannot use its sandbox as root. It
/// reads DevTools commands from fd 3 and writes to fd 4.
const START: &str = r#"exec chromium --headless --no-sandbox --disable-gpu --no-first-run \
    --disable-background-networking --disable-component-update --remote-debugging-pipe \
    --window-size=1280,800 --user-data-dir="$HOME/chromium" 3<&0 4>&1 >/dev/null 2>&1"#;

pub struct Browser {
    chromium: Child,
    messages: BufReader<ChildStdout>,
    session: Option<Value>,
    last_id: u64,
    /// Script errors, refusals by the content policy and failed loads.
    pub complaints: Vec<Value>,
}

impl Browser {
    pub fn open(url: &str) -> Self {
        let mut command = Command::new("sh");
        command.args(["-c", START]).env("HOME", scratch());
        let mut chromium = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let messages = BufReader::new(chromium.stdout.take().unwrap());
        let mut browser =
            Self { chromium, messages, session: None, last_id: 0, complaints: vec![] };

        let permissions = ["clipboardReadWrite", "clipboardSanitizedWrite"];
        browser.call("Browser.grantPermissions", json!({"permissions": permissions}));
        let tab = browser.call("Target.createTarget", json!({"url": "about:blank"}));
        let attach = json!({"targetId": tab["targetId"], "flatten": true});
        browser.session = Some(browser.call("Target.attachToTarget", attach)["sessionId"].take());
        browser.call("Log.enable", json!({}));
        browser.call("Runtime.enable", json!({}));
        browser.call("Emulation.setFocusEmulationEnabled", json!({"enabled": true}));
        browser.call("Page.navigate", json!({"url": url}));
        browser.wait_until("location.protocol == 'http:' && document.readyState == 'complete'");
        browser
    }

    /// A DevTools command.
    pub fn call(&mut self, method: &str, params: Value) -> Value {
        self.last_id += 1;
        let mut command = json!({"id": self.last_id, "method": method, "params": params});
        if let Some(session) = &self.session {
            command["sessionId"] = session.clone();
        }
        self.chromium.stdin.as_ref().unwrap().write_all(format!("{command}\0").as_bytes()).unwrap();
        loop {
            let mut bytes = Vec::new();
            self.messages.read_until(0, &mut bytes).unwrap();
            assert_eq!(bytes.pop(), Some(0), "Chromium stopped");
            let mut message: Value = serde_json::from_slice(&bytes).unwrap();
            if message["id"] == self.last_id {
                assert!(message["error"].is_null(), "{method}: {message}");
                return message["result"].take();
            }
            if matches!(
                message["method"].as_str(),
                Some("Log.entryAdded" | "Runtime.exceptionThrown")
            ) {
                self.complaints.push(message["params"].take());
            }
        }
    }

    /// The value of a JavaScript expression, in which `$` and `$$` find elements.
    #[track_caller]
    pub fn eval(&mut self, expression: &str) -> Value {
        let params = json!({
            "expression": expression, "includeCommandLineAPI": true,
            "returnByValue": true, "awaitPromise": true, "userGesture": true,
        });
        let mut outcome = self.call("Runtime.evaluate", params);
        assert!(outcome["exceptionDetails"].is_null(), "{expression}: {outcome}");
        outcome["result"]["value"].take()
    }

    #[track_caller]
    pub fn wait_until(&mut self, expression: &str) {
        wait_until(expression, || self.eval(expression) == true);
    }

    /// Replaces the text of an input, as typing does.
    pub fn type_into(&mut self, selector: &str, text: &str) {
        self.eval(&format!("$('{selector}').focus(); $('{selector}').select()"));
        self.call("Input.insertText", json!({"text": text}));
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = self.chromium.kill();
        let _ = self.chromium.wait();
    }
}
