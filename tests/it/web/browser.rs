//! Headless Chromium, driven through chromedriver's WebDriver protocol.

use std::os::unix::process::CommandExt;

use nix::sys::signal::{Signal, killpg};
use nix::unistd::{Pid, geteuid};
use reqwest::Method;
use serde_json::{Value, json};

use super::call;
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
        flags.extend(geteuid().is_root().then_some("--no-sandbox"));
        let wanted = json!({ "goog:chromeOptions": { "args": flags }, "goog:loggingPrefs": { "browser": "SEVERE" } });
        browser.session = format!("http://127.0.0.1:{}/session", port().unwrap());
        let session = browser.ask("", json!({ "capabilities": { "alwaysMatch": wanted } }));
        browser.session += &format!("/{}", session["sessionId"].as_str().unwrap());
        browser
    }

    #[track_caller]
    fn ask(&self, path: &str, body: Value) -> Value {
        let url = format!("{}{path}", self.session);
        call(Method::POST, &url, &[], &body.to_string()).is(200).json()["value"].take()
    }

    pub fn open(&self, url: &str) {
        self.ask("/url", json!({ "url": url }));
    }

    #[track_caller]
    pub fn eval(&self, expression: &str) -> Value {
        self.ask("/execute/sync", json!({ "script": format!("return {expression}"), "args": [] }))
    }

    /// Waits until the element shows this text.
    #[track_caller]
    pub fn sees(&self, selector: &str, text: &str) {
        let shown = format!("document.querySelector('{selector}:not([hidden])')?.innerText");
        let is_seen =
            becomes_true(|| self.eval(&shown).as_str().is_some_and(|shown| shown.contains(text)));
        assert!(is_seen, "{selector} does not show {text:?} in:\n{}", self.text("body"));
    }

    /// The first that there is, once there is one.
    #[track_caller]
    fn find(&self, using: &str, value: &str) -> Value {
        let all = || self.ask("/elements", json!({ "using": using, "value": value }));
        let is_found = becomes_true(|| !all()[0].is_null());
        assert!(is_found, "there is no {value} in:\n{}", self.text("body"));
        all()[0].take()
    }

    #[track_caller]
    fn tell(&self, element: &Value, order: &str, body: Value) {
        let id = element.as_object().unwrap().values().next().unwrap().as_str().unwrap();
        self.ask(&format!("/element/{id}/{order}"), body);
    }

    #[track_caller]
    pub fn click(&self, selector: &str) {
        self.tell(&self.find("css selector", selector), "click", json!({}));
    }

    #[track_caller]
    pub fn follow(&self, link: &str) {
        self.tell(&self.find("link text", link), "click", json!({}));
    }

    /// A final newline sends the form.
    #[track_caller]
    pub fn fill(&self, selector: &str, text: &str) {
        let field = self.find("css selector", selector);
        self.tell(&field, "clear", json!({}));
        self.tell(&field, "value", json!({ "text": text }));
    }

    /// Puts the mouse button down on the element.
    pub fn hold(&self, selector: &str) {
        let origin = self.find("css selector", selector);
        let go_there = json!({ "type": "pointerMove", "origin": origin, "x": 0, "y": 0 });
        self.point(json!([go_there, { "type": "pointerDown", "button": 0 }]));
    }

    pub fn let_go(&self) {
        self.point(json!([{ "type": "pointerUp", "button": 0 }]));
    }

    fn point(&self, moves: Value) {
        let mouse = json!({ "type": "pointer", "id": "mouse", "actions": moves });
        self.ask("/actions", json!({ "actions": [mouse] }));
    }

    pub fn press(&self, key: char) {
        let strokes =
            json!([{ "type": "keyDown", "value": key }, { "type": "keyUp", "value": key }]);
        self.ask(
            "/actions",
            json!({ "actions": [{ "type": "key", "id": "keys", "actions": strokes }] }),
        );
    }

    /// Resizes the window, and returns whether the page then needs no sideways scrolling.
    fn fits(&self, width: u32) -> bool {
        let size =
            json!({ "width": width, "height": 740, "deviceScaleFactor": 1, "mobile": false });
        self.ask(
            "/goog/cdp/execute",
            json!({ "cmd": "Emulation.setDeviceMetricsOverride", "params": size }),
        );
        // An element that scrolls by itself would hide a part of a table.
        let is_cut_off = "element => element.scrollWidth > element.clientWidth + 1";
        let lists = "[...document.querySelectorAll('.card, .rows')]";
        self.eval(&format!(
            "document.documentElement.scrollWidth <= {width} && !{lists}.some({is_cut_off})"
        )) == true
    }

    pub fn fits_a_phone(&self) -> bool {
        self.fits(PHONE)
    }

    /// Like [`Self::sees`], on a desktop and then on a phone. The page must fit both.
    #[track_caller]
    pub fn shows(&self, selector: &str, text: &str) {
        self.sees(selector, text);
        for width in [DESKTOP, PHONE] {
            assert!(self.fits(width), "the page is wider than {width} pixels");
            self.sees(selector, text);
        }
    }

    pub fn text(&self, selector: &str) -> String {
        let all = format!("[...document.querySelectorAll('{selector}')]");
        let text = self.eval(&format!("{all}.map(element => element.innerText).join('\\n')"));
        text.as_str().unwrap().to_owned()
    }

    /// Script errors, failed loads and breaches of the content security policy so far.
    pub fn errors(&self) -> Value {
        self.ask("/se/log", json!({ "type": "browser" }))
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // Chromium would outlive its driver.
        let _ = killpg(Pid::from_raw(self.driver.0.id().cast_signed()), Signal::SIGKILL);
    }
}
