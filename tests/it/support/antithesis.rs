//! A mock of the Antithesis API on loopback.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard};

use serde_json::{Value, json};

use super::openapi;
use super::server::{Reply, Request, serve};

pub const API_KEY: &str = "planted-api-key-0123456789";
/// Smaller than topo asks for, so that paging is always exercised.
const PAGE_SIZE: usize = 2;

/// What happens to one launch request.
#[derive(Clone, Copy, Debug)]
pub enum Launch {
    Accept,
    /// As live tenants have answered, against the specification.
    AcceptAsLive,
    AcceptWithoutId,
    AcceptThenAnswer(u16),
    AcceptThenHangUp,
    AcceptThenSayNothing,
    Refuse(u16),
}

#[derive(Default)]
pub struct Tenant {
    /// For the next launch requests. After these, they are accepted.
    pub script: VecDeque<Launch>,
    /// The path and the `Authorization` header of each launch request.
    pub launch_requests: Vec<(String, String)>,
    /// The parameters of each run, whose id is `run-` and its index.
    pub runs: Vec<Value>,
    /// Each read of a run takes the next of these. After them, it is completed.
    pub statuses: VecDeque<&'static str>,
    pub properties: Vec<Value>,
    pub dropped_parameter: Option<&'static str>,
    /// How many listings miss the newest run.
    pub listing_lag: usize,
    pub stale_cursors: usize,
    pub failing_reads: usize,
    violations: Vec<String>,
}

pub struct Mock {
    tenant: Arc<Mutex<Tenant>>,
    pub url: String,
}

impl Mock {
    pub fn start() -> Self {
        let tenant = Arc::new(Mutex::new(Tenant {
            properties: vec![property("Commands exit 0", "Passing")],
            ..Tenant::default()
        }));
        let shared = tenant.clone();
        let host = serve(move |request| {
            let body = serde_json::from_slice(&request.read_body()).unwrap_or_default();
            let mut tenant = shared.lock().unwrap();
            let (status, reply) = tenant.answer(request, &body);
            let is_documented =
                ![0, 1, 502, 504].contains(&status) && (status, request.target.contains("/launch/")) != (200, true);
            tenant.violations.extend(openapi::violations(request, &body, is_documented.then_some((status, &reply))));
            drop(tenant);
            if status == 1 {
                std::thread::sleep(std::time::Duration::from_secs(20));
            }
            if status <= 1 { Reply::HANG_UP } else { Reply::json(status, &reply).header("retry-after", "1") }
        });
        Self { tenant, url: format!("http://{host}") }
    }

    pub fn tenant(&self) -> MutexGuard<'_, Tenant> {
        self.tenant.lock().unwrap()
    }

    /// Put before a command line.
    pub fn variables(&self) -> String {
        format!("ANTITHESIS_BASE_URL={} ANTITHESIS_API_KEY={API_KEY}", self.url)
    }
}

impl Drop for Mock {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            assert_eq!(self.tenant().violations, [""; 0]);
        }
    }
}

pub fn property(name: &str, status: &str) -> Value {
    json!({"name": name, "status": status, "is_event": true, "counterexample_count": usize::from(status == "Failing")})
}

impl Tenant {
    fn answer(&mut self, request: &Request, body: &Value) -> (u16, Value) {
        let url = request.url();
        let path: Vec<&str> = url.path_segments().unwrap().skip(2).collect();
        let authorization = request.header("authorization");
        if path[0] == "launch" {
            self.launch_requests.push((url.path().into(), authorization.into()));
            return self.launch(body);
        }
        let error = |status, message: &str| (status, json!({"message": message}));
        if authorization != format!("Bearer {API_KEY}") {
            return error(401, &format!("cannot accept {authorization}"));
        }
        if take_one(&mut self.failing_reads) {
            return error(500, "try later");
        }
        if !request.query("after").is_empty() && take_one(&mut self.stale_cursors) {
            return error(400, "stale cursor");
        }
        let index =
            path.get(1).and_then(|id| id.strip_prefix("run-")?.parse().ok()).filter(|index| *index < self.runs.len());
        match (&path[1..], index) {
            ([], _) => {
                let listed = self.runs.len().saturating_sub(take_one(&mut self.listing_lag).into());
                page(request, (0..listed).rev().map(|index| self.run(index, "in_progress")).collect())
            }
            ([_], Some(index)) => {
                let status = self.statuses.pop_front().unwrap_or("completed");
                (200, self.run(index, status))
            }
            ([_, "properties"], Some(_)) => page(request, self.properties.clone()),
            ([_, "cancel"], Some(_)) if self.statuses.is_empty() => error(409, "already finished"),
            ([_, "cancel"], Some(_)) => {
                self.statuses = ["cancelled"].into();
                (200, json!({}))
            }
            _ => error(404, "no such run"),
        }
    }

    fn launch(&mut self, body: &Value) -> (u16, Value) {
        let (step, id) = (self.script.pop_front().unwrap_or(Launch::Accept), format!("run-{}", self.runs.len()));
        if !matches!(step, Launch::Refuse(_)) {
            self.runs.push(body["params"].clone());
        }
        match step {
            Launch::Accept => (202, json!({"statusCode": 202, "runId": id})),
            Launch::AcceptAsLive => (200, json!({"run_id": id})),
            Launch::AcceptWithoutId => (202, json!({"statusCode": 202, "runId": null})),
            Launch::AcceptThenAnswer(status) | Launch::Refuse(status) => (status, json!({"statusCode": status})),
            Launch::AcceptThenHangUp => (0, Value::Null),
            Launch::AcceptThenSayNothing => (1, Value::Null),
        }
    }

    fn run(&self, index: usize, status: &str) -> Value {
        let mut parameters = self.runs[index].clone();
        parameters.as_object_mut().unwrap().retain(|key, _| Some(key.as_str()) != self.dropped_parameter);
        json!({
            "run_id": format!("run-{index}"), "status": status, "created_at": "2026-01-02T03:04:05Z", "launcher": "basic_test",
            "parameters": parameters, "links": {"triage_report": format!("https://tenant.example/report/{index}")},
        })
    }
}

fn take_one(count: &mut usize) -> bool {
    std::mem::replace(count, count.saturating_sub(1)) > 0
}

fn page(request: &Request, items: Vec<Value>) -> (u16, Value) {
    let start: usize = request.query("after").first().map_or(0, |cursor| cursor.parse().unwrap());
    let next = (start + PAGE_SIZE < items.len()).then(|| (start + PAGE_SIZE).to_string());
    (200, json!({"data": items.into_iter().skip(start).take(PAGE_SIZE).collect::<Vec<_>>(), "next_cursor": next}))
}
