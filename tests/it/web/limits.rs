//! Requests that are too large, too slow or too many.

use std::io::{Read, Write};
use std::net::TcpStream;

use super::{BEARER, RELEASES, Site};
use crate::support::wait_until;

fn send(site: &Site, request: &str) -> TcpStream {
    let mut stream = TcpStream::connect(site.address()).unwrap();
    stream.write_all(request.as_bytes()).unwrap();
    stream
}

fn read_response(mut stream: TcpStream) -> String {
    let mut text = String::new();
    stream.read_to_string(&mut text).unwrap();
    text
}

/// Sends these exact bytes, which an HTTP client would normalize, and reads until the server closes
/// the connection.
pub fn exchange(site: &Site, request: &str) -> String {
    read_response(send(site, request))
}

#[test]
fn large_and_slow_requests_are_refused_with_the_reason() {
    let site = Site::new();
    let hook = "POST /hooks/tiny HTTP/1.1\r\nhost: localhost\r\n";
    let slow_headers = send(&site, hook);
    let slow_body = send(&site, &format!("{hook}content-length: 9\r\n\r\n{{"));

    site.post(RELEASES, &[BEARER], &" ".repeat(5000)).has_status(413).body_has("4 KiB");
    let announced = exchange(&site, &format!("{hook}content-length: 99999999999\r\n\r\n"));
    let chunk = "x".repeat(0x190_0001);
    let chunked =
        exchange(&site, &format!("{hook}transfer-encoding: chunked\r\n\r\n1900001\r\n{chunk}"));
    let headers = exchange(&site, &format!("{hook}cookie: {}\r\n\r\n", "x".repeat(40_000)));
    for (text, status, reason) in [
        (announced, 413, "25600 KiB"),
        (chunked, 413, "25600 KiB"),
        (headers, 431, "Too Large"),
        (read_response(slow_headers), 408, "headers took more"),
        (read_response(slow_body), 408, "body took more"),
    ] {
        assert!(text.starts_with(&format!("HTTP/1.1 {status}")) && text.contains(reason), "{text}");
    }
}

#[test]
fn connections_above_the_limit_get_503_until_others_close() {
    let site = Site::new();
    let address = site.address();
    let health = "GET /healthz HTTP/1.0\r\n\r\n";
    let idle_connections: Vec<_> =
        (0..256).map(|_| TcpStream::connect(&address).unwrap()).collect();
    let refusal = exchange(&site, health);
    assert!(
        refusal.starts_with("HTTP/1.1 503") && refusal.contains("256 connections"),
        "{refusal}"
    );
    drop(idle_connections);
    wait_until("connections are accepted again", || exchange(&site, health).ends_with("ok\n"));
}
