//! A webhook endpoint on the loopback interface, which receives the demo's notifications.

use std::net::{SocketAddr, TcpListener};
use std::sync::mpsc;

use anyhow::Result;
use axum::http::HeaderMap;
use axum::routing::post;
use axum::{Json, Router};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

/// A running endpoint, which keeps a summary of each event that it receives.
pub struct Receiver {
    address: SocketAddr,
    received: mpsc::Receiver<String>,
}

impl Receiver {
    /// Starts the endpoint on a free port. It listens until the process ends.
    pub fn start() -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        listener.set_nonblocking(true)?;
        let address = listener.local_addr()?;
        let (sender, received) = mpsc::channel();

        let handler = async move |headers: HeaderMap, Json(body): Json<Value>| {
            let _ = sender.send(summarize(&headers, &body));
        };
        let routes = Router::new().route("/", post(handler));
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        std::thread::spawn(move || {
            runtime.block_on(async {
                axum::serve(tokio::net::TcpListener::from_std(listener)?, routes).await
            })
        });
        Ok(Self { address, received })
    }

    /// A `webhook` config table for this endpoint, with a random secret.
    pub fn config(&self) -> String {
        let secret = BASE64_STANDARD.encode(rand::random::<[u8; 32]>());
        format!(
            "\n[[webhook]]\nname = \"demo-receiver\"\nurl = \"http://{}/\"\n\
             secret = \"whsec_{secret}\"\n",
            self.address
        )
    }

    /// Returns a line for each event that has arrived since the last call.
    pub fn received(&self) -> Vec<String> {
        self.received.try_iter().collect()
    }
}

/// Formats an event's type, version and the start of its signature as one line.
fn summarize(headers: &HeaderMap, body: &Value) -> String {
    let event = body["type"].as_str().unwrap_or("-");
    let version = body["data"]["version"].as_str().unwrap_or("-");
    let signature =
        headers.get("webhook-signature").and_then(|value| value.to_str().ok()).unwrap_or("none");
    format!("{event:18} {version}  signature {signature:.16}...")
}
