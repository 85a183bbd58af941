//! As much of HTTP as a scrape needs: one request a connection.

use std::io::{self, BufWriter, Read, Write};
use std::net::{SocketAddr, TcpListener};

use super::door::{Door, Line, PATIENCE};
use super::{Handle, metrics};

/// The longest head of a request.
const LONGEST: usize = 16 << 10;

pub(super) fn open(address: SocketAddr, daemon: Handle) -> io::Result<Door> {
    let listener = TcpListener::bind(address)?;
    let serve = move |line: &mut Line| answer(line, &daemon);
    Ok(Door::new("metrics", listener, |_| true, serve))
}

fn answer(line: &mut Line, daemon: &Handle) -> io::Result<()> {
    let status = match read(line)? {
        Ok(()) => daemon.status().ok_or("503 Service Unavailable"),
        Err(refusal) => Err(refusal),
    };
    line.allow(PATIENCE);
    let mut out = BufWriter::with_capacity(1 << 16, line);
    let code = *status.as_ref().err().unwrap_or(&"200 OK");
    write!(
        out,
        "HTTP/1.1 {code}\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\n\
         Allow: GET\r\nConnection: close\r\n"
    )?;
    let mut body = String::new();
    match status {
        Ok(status) => metrics::write(&mut body, &status).map_err(io::Error::other)?,
        Err(code) => body = format!("{code}: the metrics are at GET /metrics\n"),
    }
    write!(out, "Content-Length: {}\r\n\r\n{body}", body.len())?;
    out.flush()
}

/// Reads a request. The inner error is the status for any but one for the metrics.
fn read(line: &mut Line) -> io::Result<Result<(), &'static str>> {
    let (mut head, mut len) = (vec![0; LONGEST], 0);
    while len < LONGEST {
        match line.read(&mut head[len..])? {
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            count => len += count,
        }
        let mut headers = [httparse::EMPTY_HEADER; 100];
        let mut request = httparse::Request::new(&mut headers);
        let parsed = request.parse(&head[..len]);
        let path = request.path.and_then(|path| path.split('?').next());
        return Ok(match (parsed, request.method, path) {
            (Ok(httparse::Status::Partial), ..) => continue,
            (Ok(_), Some("GET"), Some("/metrics")) => Ok(()),
            (Ok(_), Some("GET"), _) => Err("404 Not Found"),
            (Ok(_), ..) => Err("405 Method Not Allowed"),
            (Err(_), ..) => Err("400 Bad Request"),
        });
    }
    Ok(Err("431 Request Header Fields Too Large"))
}
