//! Headless Chromium, driven through chromedriver's WebDriver protocol.

use std::os::unix::process::CommandExt;

use nix::sys::signal::{Signal, killpg};
use nix::unistd::{Pid, geteuid};
use reqwest::Method;
use serde_json::{Value, json};

use super::send_request;
use crate::support::library::Library;
use crate::support::servers::wait_for_server;
use crate::support::{Background, becomes_true};

const DESKTOP: u32 = 1280;
const PHONE: u32 = 360;

pub struct Browser {
    driver: Background,
    session: String,
}

impl Browser {
    pub fn start(library: &Library) -> Self {
        let mut command = library.command("chromedriver");
        command.arg("--port=0").env("TMPDIR", library.path("")).process_group(0);
        let mut browser =
            Self { driver: library.start_command("driver", &mut command), session: String::new() };
        let port = || {
            let log = library.read("driver.out");
            Some(log.split_once("successfully on port ")?.1.split_once('.')?.0.to_owned())
        };
        wait_for_server(library, "driver", || port().is_some());
        let mut flags = vec![
            "--headless",
            "--disable-gpu",
            "--disable-quic",
            "--disable-dev-shm-usage",
            "--no-first-run",
            "--disable-background-networking",
            "--disable-component-update",
            "--disable-sync",
        ];
        if geteuid().is_root() {
            flags.push("--no-sandbox");
        }
        let capabilities = json!({
            "goog:chromeOptions": { "args": flags },
            "goog:loggingPrefs": { "browser": "SEVERE" },
        });
        browser.session = format!("http://127.0.0.1:{}/session", port().unwrap());
        let session = browser.post("", json!({ "capabilities": { "alwaysMatch": capabilities } }));
        browser.session += &format!("/{}", session["sessionId"].as_str().unwrap());
        browser
    }

    #[track_caller]
    fn post(&self, path: &str, body: Value) -> Value {
        let url = format!("{}{path}", self.session);
        send_request(Method::POST, &url, &[], &body.to_string()).has_status(200).json()["value"]
            .take()
    }

    pub fn open(&self, url: &str) {
        self.post("/url", json!({ "url": url }));
    }

    #[track_caller]
    pub fn eval(&self, expression: &str) -> Value {
        self.post("/execute/sync", json!({ "script": format!("return {expression}"), "args": [] }))
    }

    /// Waits until the element shows this text.
    #[track_caller]
    pub fn wait_for_text(&self, selector: &str, text: &str) {
        let shown = format!("document.querySelector('{selector}:not([hidden])')?.innerText");
        let is_shown =
            becomes_true(|| self.eval(&shown).as_str().is_some_and(|shown| shown.contains(text)));
        assert!(is_shown, "{selector} does not show {text:?} in:\n{}", self.text("body"));
    }

    /// Waits until an element matches, and returns the first match.
    #[track_caller]
    fn find(&self, using: &str, value: &str) -> Value {
        let matches = || self.post("/elements", json!({ "using": using, "value": value }));
        let is_found = becomes_true(|| !matches()[0].is_null());
        assert!(is_found, "there is no {value} in:\n{}", self.text("body"));
        matches()[0].take()
    }

    #[track_caller]
    fn send_to_element(&self, element: &Value, command: &str, body: Value) {
        let id = element.as_object().unwrap().values().next().unwrap().as_str().unwrap();
        self.post(&format!("/element/{id}/{command}"), body);
    }

    #[track_caller]
    pub fn click(&self, selector: &str) {
        self.send_to_element(&self.find("css selector", selector), "click", json!({}));
    }

    /// Clicks the link that has this text.
    #[track_caller]
    pub fn follow(&self, link: &str) {
        self.send_to_element(&self.find("link text", link), "click", json!({}));
    }

    /// Replaces the text in a field. A final newline submits the form.
    #[track_caller]
    pub fn fill(&self, selector: &str, text: &str) {
        let field = self.find("css selector", selector);
        self.send_to_element(&field, "clear", json!({}));
        self.send_to_element(&field, "value", json!({ "text": text }));
    }

    /// Presses the mouse button on the element, and keeps it pressed.
    pub fn mouse_down(&self, selector: &str) {
        let origin = self.find("css selector", selector);
        let move_to_element = json!({ "type": "pointerMove", "origin": origin, "x": 0, "y": 0 });
        self.send_mouse_actions(json!([move_to_element, { "type": "pointerDown", "button": 0 }]));
    }

    pub fn mouse_up(&self) {
        self.send_mouse_actions(json!([{ "type": "pointerUp", "button": 0 }]));
    }

    fn send_mouse_actions(&self, actions: Value) {
        let mouse = json!({ "type": "pointer", "id": "mouse", "actions": actions });
        self.post("/actions", json!({ "actions": [mouse] }));
    }

    pub fn press(&self, key: char) {
        let keystrokes =
            json!([{ "type": "keyDown", "value": key }, { "type": "keyUp", "value": key }]);
        self.post(
            "/actions",
            json!({ "actions": [{ "type": "key", "id": "keys", "actions": keystrokes }] }),
        );
    }

    /// Resizes the window, and returns whether the page then needs no sideways scrolling.
    fn fits(&self, width: u32) -> bool {
        let size =
            json!({ "width": width, "height": 740, "deviceScaleFactor": 1, "mobile": false });
        self.post(
            "/goog/cdp/execute",
            json!({ "cmd": "Emulation.setDeviceMetricsOverride", "params": size }),
        );
        // An element with its own scroll bar would hide part of a table.
        let is_cut_off = "element => element.scrollWidth > element.clientWidth + 1";
        let lists = "[...document.querySelectorAll('.card, .rows')]";
        self.eval(&format!(
            "document.documentElement.scrollWidth <= {width} && !{lists}.some({is_cut_off})"
        )) == true
    }

    pub fn fits_a_phone(&self) -> bool {
        self.fits(PHONE)
    }

    /// Waits for the text at desktop width and then at phone width. The page must fit both widths.
    #[track_caller]
    pub fn shows(&self, selector: &str, text: &str) {
        self.wait_for_text(selector, text);
        for width in [DESKTOP, PHONE] {
            assert!(self.fits(width), "the page is wider than {width} pixels");
            self.wait_for_text(selector, text);
        }
    }

    /// Returns the text of all matching elements.
    pub fn text(&self, selector: &str) -> String {
        let elements = format!("[...document.querySelectorAll('{selector}')]");
        let text = self.eval(&format!("{elements}.map(element => element.innerText).join('\\n')"));
        text.as_str().unwrap().to_owned()
    }

    /// Returns the script errors, failed loads and content security policy violations so far.
    pub fn errors(&self) -> Value {
        self.post("/se/log", json!({ "type": "browser" }))
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // Chromium would outlive its driver.
        let _ = killpg(Pid::from_raw(self.driver.0.id().cast_signed()), Signal::SIGKILL);
    }
}
