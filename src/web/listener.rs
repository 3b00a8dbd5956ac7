//! The TCP listener, and the limits on each connection.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::Router;
use axum::http::{Request, StatusCode};
use debwright_model::config::http::{Http, Listen};
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Semaphore, watch};
use tokio::task::{JoinHandle, JoinSet};

use super::error::HttpError;
use super::login_throttle::Peer;
use super::write_timeout::WriteTimeout;

/// Even if each connection has a file open, these and the rejected connections stay well under
/// 1024 file descriptors.
const MAX_CONNECTIONS: usize = 256;
/// How many surplus connections get a 503 at once. Further connections are simply closed.
const MAX_REJECTIONS: usize = 64;
const HEADER_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_HEADER_SIZE: usize = 32 << 10;
/// How long a client may leave a response unread.
const WRITE_TIMEOUT: Duration = Duration::from_secs(60);
/// How long a closing connection may take to send its last response and discard its input.
const LINGER: Duration = Duration::from_secs(1);

/// A listening socket. Dropping it closes its connections too, so that no connection outlives the
/// access rules of its address.
pub struct Listener {
    /// The address in the config.
    pub configured: Listen,
    /// The actual address, which differs if the config asks for port 0.
    pub bound: SocketAddr,
    routes: watch::Sender<Router>,
    task: JoinHandle<()>,
}

impl Listener {
    /// Binds the address and serves the routes in a background task.
    pub fn start(http: &Http, routes: Router) -> io::Result<Self> {
        let socket = std::net::TcpListener::bind(http.listen.0)?;
        socket.set_nonblocking(true)?;
        let bound = socket.local_addr()?;
        let (routes, current_routes) = watch::channel(routes);
        let task = tokio::spawn(accept(TcpListener::from_std(socket)?, current_routes));
        Ok(Self { configured: http.listen, bound, routes, task })
    }

    /// Replaces the routes from the next request on, for open connections too.
    pub fn set_routes(&self, routes: Router) {
        let _old = self.routes.send_replace(routes);
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn accept(socket: TcpListener, routes: watch::Receiver<Router>) {
    let connection_permits = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    let rejection_permits = Arc::new(Semaphore::new(MAX_REJECTIONS));
    let mut connections = JoinSet::new();
    loop {
        let mut stream = match socket.accept().await {
            Ok((stream, _)) => stream,
            Err(error) => {
                tracing::warn!("cannot accept an HTTP connection: {error}");
                tokio::time::sleep(Duration::from_millis(200)).await;
                continue;
            }
        };
        while connections.try_join_next().is_some() {}

        if let Ok(permit) = connection_permits.clone().try_acquire_owned() {
            let routes = routes.clone();
            connections.spawn(async move {
                let error = serve(&mut stream, routes).await;
                close(stream, error).await;
                drop(permit);
            });
        } else if let Ok(permit) = rejection_permits.clone().try_acquire_owned() {
            let message = format!("all {MAX_CONNECTIONS} connections are in use");
            let error =
                HttpError::new(StatusCode::SERVICE_UNAVAILABLE, message).hint("try again shortly");
            connections.spawn(async move {
                close(stream, Some(error)).await;
                drop(permit);
            });
        }
    }
}

/// Serves one connection. Returns the error that still has to be sent to the client, if any.
async fn serve(stream: &mut TcpStream, routes: watch::Receiver<Router>) -> Option<HttpError> {
    let _ = stream.set_nodelay(true);
    let has_had_request = AtomicBool::new(false);
    let peer = stream.peer_addr().ok().map(Peer);
    let service = service_fn(|mut request: Request<_>| {
        if let Some(peer) = peer {
            request.extensions_mut().insert(peer);
        }
        has_had_request.store(true, Ordering::Relaxed);
        TowerToHyperService::new(routes.borrow().clone()).call(request)
    });
    let result = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(HEADER_TIMEOUT)
        .max_header_size(MAX_HEADER_SIZE)
        .half_close(true)
        .serve_connection(TokioIo::new(WriteTimeout::new(stream, WRITE_TIMEOUT)), service)
        .await;

    // A client that is merely idle would mistake an error for the response to its next request.
    let timed_out = result.is_err_and(|error| error.is_timeout());
    if !timed_out || has_had_request.load(Ordering::Relaxed) {
        return None;
    }
    let message = format!("the request's headers took more than {} s", HEADER_TIMEOUT.as_secs());
    Some(HttpError::new(StatusCode::REQUEST_TIMEOUT, message))
}

/// Sends the error, if any, and discards the remaining input. Closing a connection with unread
/// input resets it, and the client would never see the response.
async fn close(mut stream: TcpStream, error: Option<HttpError>) {
    let shut_down = async {
        if let Some(error) = error {
            let status = error.status;
            let body = error.json().to_string();
            let response = format!(
                "HTTP/1.1 {status}\r\ncontent-type: application/json\r\ncontent-length: {}\r\n\
                 retry-after: 1\r\nconnection: close\r\n\r\n{body}",
                body.len()
            );
            stream.write_all(response.as_bytes()).await?;
        }
        let _ = stream.shutdown().await;
        tokio::io::copy(&mut stream, &mut tokio::io::sink()).await
    };
    let _ = tokio::time::timeout(LINGER, shut_down).await;
}
