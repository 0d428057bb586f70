//! Headless Chromium, driven through its DevTools pipe. Only for an isolated test.

use std::{
    io::{BufRead, BufReader, Write},
    process::{Child, Command, Stdio},
    sync::mpsc,
    thread,
};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::{WAIT_TIMEOUT, file, scratch, wait_until};

/// The test runs as root in its user namespace, and Chromium cannot use its sandbox as root. It
/// reads DevTools commands from fd 3 and writes to fd 4.
const START: &str = r#"exec chromium --headless --no-sandbox --disable-gpu --no-first-run \
    --disable-background-networking --disable-component-update --remote-debugging-pipe \
    --window-size=1280,800 --user-data-dir="$HOME/chromium" 3<&0 4>&1 >/dev/null 2>&1"#;

pub struct Browser {
    chromium: Child,
    messages: mpsc::Receiver<Vec<u8>>,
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
        let (pipe, (sender, messages)) = (chromium.stdout.take().unwrap(), mpsc::channel());
        thread::spawn(move || {
            BufReader::new(pipe).split(0).map_while(Result::ok).try_for_each(|m| sender.send(m))
        });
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
        browser.go_to(url);
        browser
    }

    /// Loads the address afresh, as a new tab would.
    pub fn go_to(&mut self, url: &str) {
        self.call("Page.navigate", json!({"url": "about:blank"}));
        self.wait_until("location.href == 'about:blank'");
        self.call("Page.navigate", json!({"url": url}));
        self.wait_until("location.protocol == 'http:' && document.readyState == 'complete'");
    }

    pub fn reload(&mut self) {
        self.eval("window.isOld = true");
        self.call("Page.reload", json!({}));
        self.wait_until("!window.isOld && document.readyState == 'complete'");
    }

    /// A DevTools command.
    #[track_caller]
    pub fn call(&mut self, method: &str, params: Value) -> Value {
        let mut answer = self.send(method, params);
        assert!(answer["error"].is_null(), "{method}: {answer}");
        answer["result"].take()
    }

    fn send(&mut self, method: &str, params: Value) -> Value {
        self.last_id += 1;
        let mut command = json!({"id": self.last_id, "method": method, "params": params});
        if let Some(session) = &self.session {
            command["sessionId"] = session.clone();
        }
        self.chromium.stdin.as_ref().unwrap().write_all(format!("{command}\0").as_bytes()).unwrap();
        loop {
            let bytes = self.messages.recv_timeout(WAIT_TIMEOUT);
            let bytes = bytes.unwrap_or_else(|error| panic!("no answer to {command}: {error}"));
            let mut message: Value = serde_json::from_slice(&bytes).unwrap();
            if message["id"] == self.last_id {
                return message;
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
        let mut outcome = self.call("Runtime.evaluate", evaluation(expression));
        assert!(outcome["exceptionDetails"].is_null(), "{expression}: {outcome}");
        outcome["result"]["value"].take()
    }

    /// The text that an expression gives.
    #[track_caller]
    pub fn text(&mut self, expression: &str) -> String {
        let value = self.eval(expression);
        value.as_str().unwrap_or_else(|| panic!("{expression} is {value}")).into()
    }

    /// An expression can fail while a page is loading, which counts as "not yet".
    #[track_caller]
    pub fn wait_until(&mut self, expression: &str) {
        wait_until(expression, || {
            self.send("Runtime.evaluate", evaluation(expression))["result"]["result"]["value"]
                == true
        });
    }

    /// Scrolls to the element that the expression gives, and clicks it with the mouse.
    #[track_caller]
    pub fn click(&mut self, element: &str) {
        let point = self.eval(&format!(
            "{{ const element = {element}; element.scrollIntoView({{block: 'nearest'}});
               const {{ left, top }} = element.getClientRects()[0], [x, y] = [left + 8, top + 8];
               ({{ x, y, isHit: element.contains(document.elementFromPoint(x, y)) }}) }}"
        ));
        assert_eq!(point["isHit"], true, "{element} is covered");
        for kind in ["mousePressed", "mouseReleased"] {
            let (x, y) = (&point["x"], &point["y"]);
            let event = json!({"type": kind, "x": x, "y": y, "button": "left", "clickCount": 1});
            self.call("Input.dispatchMouseEvent", event);
        }
    }

    pub fn press_tab(&mut self, with_shift: bool) {
        let modifiers = if with_shift { 8 } else { 0 };
        for kind in ["keyDown", "keyUp"] {
            let event = json!({
                "type": kind, "key": "Tab", "windowsVirtualKeyCode": 9, "modifiers": modifiers,
            });
            self.call("Input.dispatchKeyEvent", event);
        }
    }

    pub fn resize(&mut self, width: u32, height: u32) {
        let screen =
            json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        self.call("Emulation.setDeviceMetricsOverride", screen);
    }

    /// Saves NAME.png in the test's folder, which ADMITWATCH_TEST_KEEP=1 keeps.
    pub fn screenshot(&mut self, name: &str) {
        let picture = self.call("Page.captureScreenshot", json!({}));
        let picture = BASE64_STANDARD.decode(picture["data"].as_str().unwrap()).unwrap();
        file(&format!("{name}.png"), picture);
    }

    /// Replaces the text of an input, as typing does.
    pub fn type_into(&mut self, selector: &str, text: &str) {
        self.eval(&format!("$('{selector}').focus(); $('{selector}').select()"));
        self.call("Input.insertText", json!({"text": text}));
    }
}

fn evaluation(expression: &str) -> Value {
    json!({
        "expression": expression, "includeCommandLineAPI": true,
        "returnByValue": true, "awaitPromise": true, "userGesture": true,
    })
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = self.chromium.kill();
        let _ = self.chromium.wait();
    }
}
