//! Stands between the controller and the test cluster, to fail requests and to silence watches.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use super::api::Api;
use super::{Repeating, Value, json};

pub struct Proxy {
    port: u16,
    state: Arc<Mutex<State>>,
    _accepting: Repeating,
}

#[derive(Default)]
struct State {
    /// Each for one request whose first line has the text.
    failures: Vec<(&'static str, u16)>,
    requests: Vec<(String, Instant)>,
    is_muted: bool,
    /// What the `Date` of its replies is ahead of this machine's clock.
    clock_offset: chrono::TimeDelta,
    /// The replies to requests whose first line has this text are lost.
    unanswered: Option<&'static str>,
    /// What it answers by itself, by path.
    pages: Vec<(String, String)>,
}

impl Proxy {
    pub fn start(api: &Api) -> Self {
        let (listener, state) =
            (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<Mutex<State>>::default());
        listener.set_nonblocking(true).unwrap();
        let (port, api, shared) =
            (listener.local_addr().unwrap().port(), api.clone(), state.clone());
        let accepting = Repeating::start(move || {
            while let Ok((stream, _)) = listener.accept() {
                let (api, state) = (api.clone(), shared.clone());
                std::thread::spawn(move || relay(stream, &api, &state));
            }
        });
        Self { port, state, _accepting: accepting }
    }

    pub fn kubeconfig(&self) -> String {
        let cluster = json!({"name": "proxy", "cluster": {"server": format!("http://127.0.0.1:{}", self.port)}});
        json!({"current-context": "proxy", "clusters": [cluster], "contexts": [{"name": "proxy", "context": {"cluster": "proxy"}}]}).to_string()
    }

    pub fn fail(&self, text: &'static str, codes: impl IntoIterator<Item = u16>) {
        self.state.lock().unwrap().failures.extend(codes.into_iter().map(|code| (text, code)));
    }

    /// As the API server's proxy to a pod would, which refuses one on loopback.
    pub fn serve(&self, path: &str, text: String) {
        self.state.lock().unwrap().pages.insert(0, (path.into(), text));
    }

    pub fn lose_replies(&self, text: Option<&'static str>) {
        self.state.lock().unwrap().unanswered = text;
    }

    pub fn set_clock_ahead(&self, offset: chrono::TimeDelta) {
        self.state.lock().unwrap().clock_offset = offset;
    }

    pub fn mute_watches(&self) {
        self.state.lock().unwrap().is_muted = true;
    }

    pub fn times_of(&self, text: &str) -> Vec<Instant> {
        self.state
            .lock()
            .unwrap()
            .requests
            .iter()
            .filter(|(line, _)| line.contains(text))
            .map(|(_, time)| *time)
            .collect()
    }
}

/// The method, the path with its query, and the JSON body.
pub fn read_request(reader: &mut impl BufRead) -> Option<(String, String, Value)> {
    let head: Vec<String> =
        reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    reader.read_exact(&mut body).ok()?;
    let [method, path, _] = head.first()?.split(' ').collect::<Vec<_>>()[..] else { return None };
    Some((method.into(), path.into(), serde_json::from_slice(&body).unwrap_or_default()))
}

fn relay(mut stream: TcpStream, api: &Api, state: &Mutex<State>) -> Option<()> {
    stream.set_nonblocking(false).ok()?;
    let mut reader = BufReader::new(stream.try_clone().ok()?);
    let (method, path, body) = read_request(&mut reader)?;
    let first_line = format!("{method} {path}");
    let failure = {
        let mut state = state.lock().unwrap();
        state.requests.push((first_line.clone(), Instant::now()));
        state
            .failures
            .iter()
            .position(|(text, _)| first_line.contains(text))
            .map(|place| state.failures.remove(place).1)
    };
    let page = state.lock().unwrap().pages.iter().find(|(each, _)| *each == path).cloned();
    if let Some((_, text)) = page.filter(|_| failure.is_none()) {
        return write!(stream, "HTTP/1.0 200 OK\r\n\r\n{text}").ok();
    }
    let status = |code: u16| json!({"kind": "Status", "status": "Failure", "code": code, "message": "refused"});
    let (code, reply) = match failure {
        Some(410) => (200, json!({"type": "ERROR", "object": status(410)})),
        Some(code) => (code, status(code)),
        None if path.contains("watch=true") => {
            write!(stream, "HTTP/1.0 200 OK\r\n\r\n").ok()?;
            api.each_line(&path, |line| {
                state.lock().unwrap().is_muted || writeln!(stream, "{line}").is_ok()
            });
            return None;
        }
        None => match api.call(&method, &path, &body) {
            Ok(reply) => (200, reply),
            Err(kube::Error::Api(refusal)) => (refusal.code, json!(refusal)),
            Err(_) => return None,
        },
    };
    if state.lock().unwrap().unanswered.is_some_and(|text| first_line.contains(text)) {
        return reader.read_to_end(&mut Vec::new()).ok().map(drop);
    }
    let header = if code == 429 { "Retry-After: 1\r\n" } else { "" };
    let date = (chrono::Utc::now() + state.lock().unwrap().clock_offset).to_rfc2822();
    writeln!(stream, "HTTP/1.0 {code} Relayed\r\nDate: {date}\r\n{header}\r\n{reply}").ok()
}
