//! A loopback HTTP server that can also misbehave: hang up, or say nothing.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;

use serde_json::Value;

pub struct Request<'a> {
    pub method: String,
    pub target: String,
    /// By lower-case name.
    pub headers: BTreeMap<String, String>,
    pub body: &'a mut dyn Read,
}

impl Request<'_> {
    pub fn url(&self) -> reqwest::Url {
        format!("http://server{}", self.target).parse().unwrap()
    }

    pub fn query(&self, name: &str) -> Vec<String> {
        self.url().query_pairs().filter(|(key, _)| key == name).map(|(_, value)| value.into()).collect()
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", String::as_str)
    }

    pub fn read_body(&mut self) -> Vec<u8> {
        let mut body = Vec::new();
        let _ = self.body.read_to_end(&mut body);
        body
    }

    /// Passes the request on to `host`, and returns its reply.
    pub fn forward(&mut self, host: &str) -> Reply {
        let mut upstream = TcpStream::connect(host).unwrap();
        // HTTP/1.0 keeps the reply free of chunks.
        let headers: String = self.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let mut bytes = Vec::new();
        let _ = write!(upstream, "{} {} HTTP/1.0\r\n{headers}\r\n", self.method, self.target);
        let sent = std::io::copy(self.body, &mut upstream).unwrap_or(0);
        if sent < self.header("content-length").parse().unwrap_or(0) {
            return Reply::HANG_UP;
        }
        let _ = upstream.read_to_end(&mut bytes);
        let mut reader = &bytes[..];
        let Some((first_line, headers)) = read_head(&mut reader) else { return Reply::HANG_UP };
        Reply { status: first_line[1].parse().unwrap(), headers, body: reader.to_vec() }
    }
}

pub struct Reply {
    pub status: u16,
    pub headers: BTreeMap<String, String>,
    pub body: Vec<u8>,
}

impl Reply {
    /// Closes the connection with whatever is still unread, which resets it.
    pub const HANG_UP: Self = Self::status(0);

    pub const fn status(status: u16) -> Self {
        Self { status, headers: BTreeMap::new(), body: Vec::new() }
    }

    pub fn json(status: u16, body: &Value) -> Self {
        Self { body: body.to_string().into(), ..Self::status(status) }.header("content-type", "application/json")
    }

    pub fn header(mut self, name: &str, value: impl Into<String>) -> Self {
        self.headers.insert(name.into(), value.into());
        self
    }
}

/// Serves until the tests end, and returns `127.0.0.1:PORT`.
pub fn serve(handler: impl Fn(&mut Request) -> Reply + Send + Sync + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (host, handler) = (listener.local_addr().unwrap().to_string(), Arc::new(handler));
    std::thread::spawn(move || {
        for connection in listener.incoming().flatten() {
            let handler = handler.clone();
            std::thread::spawn(move || answer(&connection, &*handler));
        }
    });
    host
}

fn answer(mut connection: &TcpStream, handler: &dyn Fn(&mut Request) -> Reply) -> Option<()> {
    let mut reader = BufReader::new(connection);
    if !reader.fill_buf().ok()?.first()?.is_ascii_uppercase() {
        return None;
    }
    let (first_line, headers) = read_head(&mut reader)?;
    let mut body = reader.take(headers.get("content-length").map_or(0, |length| length.parse().unwrap()));
    let mut request =
        Request { method: first_line[0].clone(), target: first_line[1].clone(), headers, body: &mut body };
    let reply = handler(&mut request);
    if reply.status == 0 {
        return None;
    }
    request.read_body();
    let length = reply.body.len().to_string();
    let reply = reply.header("connection", "close").header("content-length", length);
    let headers: String = reply.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
    connection
        .write_all(&[format!("HTTP/1.1 {} -\r\n{headers}\r\n", reply.status).as_bytes(), &reply.body].concat())
        .ok()
}

fn read_head(reader: &mut impl BufRead) -> Option<(Vec<String>, BTreeMap<String, String>)> {
    let mut lines = reader.lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let first_line = lines.next()?.split(' ').map(str::to_owned).collect();
    let header =
        |line: String| line.split_once(':').map(|(name, value)| (name.to_lowercase(), value.trim().to_owned()));
    Some((first_line, lines.filter_map(header).collect()))
}
