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

use super::guessing::Peer;
use super::refusal::Refusal;
use super::stall::Impatient;

/// With a file each, and those being turned away, they stay well under 1024 descriptors.
const CONNECTIONS: usize = 256;
const TURNED_AWAY: usize = 64;
const HEADER_TIME: Duration = Duration::from_secs(10);
const HEADER_SIZE: usize = 32 << 10;
/// How long a client may leave an answer unread.
const STALL: Duration = Duration::from_secs(60);
const LINGER: Duration = Duration::from_secs(1);

/// Dropping it closes its connections too, so none outlives the access rules of its address.
pub struct Listener {
    pub asked: Listen,
    pub bound: SocketAddr,
    routes: watch::Sender<Router>,
    task: JoinHandle<()>,
}

impl Listener {
    pub fn start(http: &Http, routes: Router) -> io::Result<Self> {
        let socket = std::net::TcpListener::bind(http.listen.0)?;
        socket.set_nonblocking(true)?;
        let (bound, (routes, current)) = (socket.local_addr()?, watch::channel(routes));
        let task = tokio::spawn(accept(TcpListener::from_std(socket)?, current));
        Ok(Self { asked: http.listen, bound, routes, task })
    }

    /// Holds from the next request on, also for connections that are open.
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
    let [seats, doorway] = [CONNECTIONS, TURNED_AWAY].map(|room| Arc::new(Semaphore::new(room)));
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
        if let Ok(seat) = seats.clone().try_acquire_owned() {
            let routes = routes.clone();
            connections.spawn(async move {
                let refusal = serve(&mut stream, routes).await;
                close(stream, refusal).await;
                drop(seat);
            });
        } else if let Ok(place) = doorway.clone().try_acquire_owned() {
            let message = format!("all {CONNECTIONS} connections are in use; try again shortly");
            connections.spawn(async move {
                close(stream, Some(Refusal::new(StatusCode::SERVICE_UNAVAILABLE, message))).await;
                drop(place);
            });
        }
    }
}

/// Returns what the client has yet to be told.
async fn serve(stream: &mut TcpStream, routes: watch::Receiver<Router>) -> Option<Refusal> {
    let _ = stream.set_nodelay(true);
    let used = AtomicBool::new(false);
    let peer = stream.peer_addr().ok().map(Peer);
    let service = service_fn(|mut request: Request<_>| {
        if let Some(peer) = peer {
            request.extensions_mut().insert(peer);
        }
        used.store(true, Ordering::Relaxed);
        TowerToHyperService::new(routes.borrow().clone()).call(request)
    });
    let ended = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(HEADER_TIME)
        .max_header_size(HEADER_SIZE)
        .half_close(true)
        .serve_connection(TokioIo::new(Impatient::new(stream, STALL)), service)
        .await;
    // A client that is merely idle would take a refusal for the answer to its next request.
    (ended.is_err_and(|error| error.is_timeout()) && !used.load(Ordering::Relaxed)).then(|| {
        let message = format!("the request's headers took more than {} s", HEADER_TIME.as_secs());
        Refusal::new(StatusCode::REQUEST_TIMEOUT, message)
    })
}

/// Closing with input unread resets the connection, and the client would never see our answer.
async fn close(mut stream: TcpStream, refusal: Option<Refusal>) {
    let part = async {
        if let Some(refusal) = refusal {
            let (status, body) = (refusal.status, refusal.json().to_string());
            let answer = format!(
                "HTTP/1.1 {status}\r\ncontent-type: application/json\r\ncontent-length: {}\r\n\
                 retry-after: 1\r\nconnection: close\r\n\r\n{body}",
                body.len()
            );
            stream.write_all(answer.as_bytes()).await?;
        }
        let _ = stream.shutdown().await;
        tokio::io::copy(&mut stream, &mut tokio::io::sink()).await
    };
    let _ = tokio::time::timeout(LINGER, part).await;
}
