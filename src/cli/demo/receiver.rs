//! The demo's webhook endpoint on loopback.

use std::net::{SocketAddr, TcpListener};
use std::sync::mpsc;

use anyhow::Result;
use axum::http::HeaderMap;
use base64::Engine;

pub struct Receiver {
    address: SocketAddr,
    received: mpsc::Receiver<String>,
}

impl Receiver {
    /// It listens until the process ends.
    pub fn start() -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        listener.set_nonblocking(true)?;
        let address = listener.local_addr()?;
        let (sender, received) = mpsc::channel();
        let handler =
            async move |headers: HeaderMap, axum::Json(body): axum::Json<serde_json::Value>| {
                let signature = headers
                    .get("webhook-signature")
                    .and_then(|value| value.to_str().ok())
                    .unwrap_or("none");
                let text = |value: &serde_json::Value| value.as_str().unwrap_or("-").to_owned();
                let _ = sender.send(format!(
                    "{:18} {}  signature {signature:.16}...",
                    text(&body["type"]),
                    text(&body["data"]["version"])
                ));
            };
        let routes = axum::Router::new().route("/", axum::routing::post(handler));
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        std::thread::spawn(move || {
            runtime.block_on(async {
                axum::serve(tokio::net::TcpListener::from_std(listener)?, routes).await
            })
        });
        Ok(Self { address, received })
    }

    /// The config table that points at it.
    pub fn config(&self) -> String {
        let secret = base64::prelude::BASE64_STANDARD.encode(rand::random::<[u8; 32]>());
        format!(
            "\n[[webhook]]\nname = \"demo-receiver\"\nurl = \"http://{}/\"\nsecret = \"whsec_{secret}\"\n",
            self.address
        )
    }

    /// A line for each event so far.
    pub fn received(&self) -> Vec<String> {
        self.received.try_iter().collect()
    }
}
