//! A static web server on loopback. Like real servers, it compares mtimes in whole seconds.

use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use tiny_http::{Header, Request, Response};

pub struct StaticServer {
    pub url: String,
    server: Arc<tiny_http::Server>,
}

impl StaticServer {
    /// Serves each file from the first of these directories that has it.
    pub fn start(directories: &[PathBuf]) -> Self {
        let server = Arc::new(tiny_http::Server::http("127.0.0.1:0").unwrap());
        let listener = server.clone();
        let directories = directories.to_vec();
        std::thread::spawn(move || {
            for request in listener.incoming_requests() {
                // A client may disconnect at any time.
                let _ = respond(request, &directories);
            }
        });
        Self { url: format!("http://{}", server.server_addr()), server }
    }
}

impl Drop for StaticServer {
    fn drop(&mut self) {
        self.server.unblock();
    }
}

fn respond(request: Request, directories: &[PathBuf]) -> std::io::Result<()> {
    let path = percent_encoding::percent_decode_str(&request.url()[1..]).decode_utf8_lossy();
    let Some(file) =
        directories.iter().find_map(|directory| File::open(directory.join(&*path)).ok())
    else {
        return request.respond(Response::empty(404));
    };

    let modified = httpdate::HttpDate::from(file.metadata()?.modified()?);
    let since = request.headers().iter().find(|header| header.field.equiv("If-Modified-Since"));
    let since = since.and_then(|header| httpdate::parse_http_date(header.value.as_str()).ok());
    if since.is_some_and(|since| since >= SystemTime::from(modified)) {
        return request.respond(Response::empty(304));
    }
    let header = Header::from_bytes("Last-Modified", modified.to_string()).unwrap();
    request.respond(Response::from_file(file).with_header(header))
}
