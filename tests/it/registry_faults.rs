//! Pushing to a real registry through a proxy that injects faults.

use std::process::Stdio;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::json;

use crate::registry_auth::log_in;
use crate::support::registry::Registry;
use crate::support::server::{Reply, Request, serve};
use crate::support::{Folder, Ran, TOPO, noise, reference, wait_until};

const PAYLOAD_BYTES: usize = 8 << 20;

fn is_large_upload(request: &Request) -> bool {
    request.method == "PUT"
        && request.header("content-length").parse().is_ok_and(|length: usize| length > PAYLOAD_BYTES)
}

/// `fault` is given the request and the real registry's host.
fn push_through(
    folder: &Folder,
    registry: &Registry,
    fault: impl Fn(&mut Request, &str) -> Reply + Send + Sync + 'static,
) -> Ran {
    let real = registry.host.clone();
    let proxy = serve(move |request| fault(request, &real));
    log_in(folder, &proxy, "user:s3cret");
    folder.ok("topo build t.yml --no-load");
    folder.run(&format!("DOCKER_CONFIG=docker topo push --tag moving --json --registry {proxy}"))
}

#[test]
fn every_kind_of_request_survives_passing_failures_and_the_order_is_safe() {
    let (folder, registry) = (Folder::with_payload(PAYLOAD_BYTES), Registry::open());
    let seen = Mutex::new(std::collections::HashMap::new());
    let ran = push_through(&folder, &registry, move |request, real| {
        let kind = (request.method.clone(), request.target.contains("/manifests/"), request.target == "/v2/");
        let count = *seen.lock().unwrap().entry(kind).and_modify(|count| *count += 1).or_insert(0);
        match (count, request.method.as_str()) {
            (0, "GET") => Reply::status(503),
            (0, "HEAD") => Reply::status(429),
            (0, "POST") => Reply::HANG_UP,
            (0, "PUT") => Reply::status(502),
            _ => request.forward(real).header("warning", "299 - \"be careful\""),
        }
    });
    let pushed = ran.exits(0).json();
    registry.assert_holds(&pushed);
    assert_eq!(ran.stderr.matches("be careful").count(), 1);
    let by_content = ["app", "workload", "t"].map(|name| reference(&pushed, name));
    assert_eq!(
        registry.manifests_stored(),
        [by_content, ["app", "workload", "t"].map(|name| format!("{name}:moving"))].concat()
    );
    let requests = registry.requests();
    let last_blob = requests.iter().rposition(|request| request.contains("/blobs/")).unwrap();
    assert!(
        requests[..last_blob].iter().all(|request| !(request.starts_with("PUT") && request.contains("/manifests/")))
    );
}

#[test]
fn an_upload_is_repeated_after_a_reset_an_expired_token_and_the_wait_that_was_asked_for() {
    let folder = Folder::with_payload(PAYLOAD_BYTES);
    let registry = Registry::with_tokens(&folder, "s3cret", |_| 300);
    let attempts = Arc::new(Mutex::new(Vec::new()));
    let log = attempts.clone();
    let ran = push_through(&folder, &registry, move |request, real| {
        if !is_large_upload(request) {
            return request.forward(real);
        }
        log.lock().unwrap().push((Instant::now(), request.header("authorization").to_owned()));
        let number = log.lock().unwrap().len();
        match number {
            1 => request.body.read_exact(&mut vec![0; PAYLOAD_BYTES / 2]).map(|()| Reply::HANG_UP).unwrap(),
            2 => Reply::status(429).header("retry-after", "2"),
            3 => Reply::status(401),
            _ => request.forward(real),
        }
    });
    registry.assert_holds(&ran.exits(0).json());
    let attempts = attempts.lock().unwrap();
    assert_eq!(attempts.len(), 4, "the second image mounts the layer");
    assert!(attempts[2].0 - attempts[1].0 >= Duration::from_secs(2));
    assert_ne!(attempts[2].1, attempts[3].1);
}

#[test]
fn a_lasting_failure_is_reported_and_leaves_no_manifest() {
    let denied = || Reply::json(404, &json!({"errors": [{"code": "NAME_UNKNOWN", "message": "no such repository"}]}));
    type Fault = fn() -> Reply;
    let faults: [(Fault, &str); 3] = [
        (|| Reply::status(500), "in 6 attempts: the registry answered 500"),
        (|| Reply::status(429).header("retry-after", "Fri, 01 Jan 2100 00:00:00 GMT"), "asks for a wait"),
        (denied, "created first"),
    ];
    for (fault, message) in faults {
        let (folder, registry) = (Folder::with_payload(PAYLOAD_BYTES), Registry::open());
        push_through(
            &folder,
            &registry,
            move |request, real| if is_large_upload(request) { fault() } else { request.forward(real) },
        )
        .exits(4)
        .says(message);
        assert_eq!(registry.manifests_stored(), [""; 0]);
    }
}

#[test]
fn a_wrong_digest_from_the_registry_fails_the_push_before_any_tag_moves() {
    let (folder, registry) = (Folder::with_payload(10), Registry::open());
    let lie = |request: &mut Request, real: &str| {
        request.forward(real).header("docker-content-digest", format!("sha256:{}", "0".repeat(64)))
    };
    push_through(&folder, &registry, lie).exits(4).says("in place of");
    assert!(registry.manifests_stored().iter().all(|name| name.starts_with("app:") && name != "app:moving"));
}

#[test]
fn locations_may_be_relative_or_elsewhere_and_credentials_stay_at_home() {
    for is_elsewhere in [false, true] {
        let (folder, registry) = (Folder::with_payload(1000), Registry::open());
        let (real, seen_elsewhere) = (registry.host.clone(), Arc::new(Mutex::new(Vec::new())));
        let seen = seen_elsewhere.clone();
        let other = serve(move |request| {
            seen.lock().unwrap().push(request.header("authorization").to_owned());
            request.forward(&real)
        });
        let ran = push_through(&folder, &registry, move |request, real| {
            if request.header("authorization").is_empty() {
                return Reply::status(401).header("www-authenticate", "Basic realm=\"tests\"");
            }
            if is_elsewhere && request.method == "HEAD" {
                return Reply::status(307).header("location", format!("http://{other}{}", request.target));
            }
            let mut reply = request.forward(real);
            if let Some(location) = reply.headers.get_mut("location") {
                let path = &location[location.find("/v2/").unwrap()..];
                *location = if is_elsewhere {
                    format!("http://{other}{path}")
                } else {
                    path.rsplit('/').next().unwrap().to_owned()
                };
            }
            reply
        });
        registry.assert_holds(&ran.exits(0).json());
        let seen = seen_elsewhere.lock().unwrap();
        assert!(seen.iter().all(String::is_empty) && seen.is_empty() != is_elsewhere);
    }
}

#[test]
fn a_push_that_was_killed_recovers() {
    let (folder, registry) = (Folder::with_payload(PAYLOAD_BYTES), Registry::open());
    let (real, uploads, was_killed) =
        (registry.host.clone(), Arc::new(AtomicUsize::new(0)), Arc::new(AtomicBool::new(false)));
    let (count, killed) = (uploads.clone(), was_killed.clone());
    let proxy = serve(move |request| {
        if is_large_upload(request) && count.fetch_add(1, SeqCst) == 0 {
            wait_until("topo is killed", || killed.load(SeqCst));
            return Reply::HANG_UP;
        }
        request.forward(&real)
    });
    let push = format!("topo push t.yml --registry {proxy}");
    let mut first = folder.command(&format!("echo $$ >pid; exec {push}")).stderr(Stdio::null()).spawn().unwrap();
    wait_until("the upload starts", || uploads.load(SeqCst) > 0);
    folder.ok("kill -9 $(<pid)");
    first.wait().unwrap();
    was_killed.store(true, SeqCst);
    assert_eq!(registry.manifests_stored(), [""; 0]);
    registry.assert_holds(&folder.json(&push));
}

#[test]
fn a_build_that_was_killed_recovers_and_concurrent_builds_share_a_cache() {
    let (folder, registry) = (Folder::with_payload(0), Registry::open());
    folder.write("payload", noise(2, 200 << 20));
    let scratch = folder.cache.join("topo-scratch");
    let scratch_files = || scratch.read_dir().map_or(0, Iterator::count);
    let mut first = std::process::Command::new(TOPO);
    first
        .args(["build", "t.yml", "--no-load", "--quiet"])
        .current_dir(&folder.path)
        .env("TOPO_CACHE_DIR", &folder.cache);
    let mut first = first.spawn().unwrap();
    wait_until("a layer is being written", || scratch_files() > 0);
    first.kill().unwrap();
    assert!(!first.wait().unwrap().success() && scratch_files() > 0);

    folder.ok("topo build t.yml --no-load --json >a.json & topo build t.yml --no-load --json >b.json; wait $!; cmp a.json b.json");
    registry.assert_holds(&folder.json(&format!("topo push --registry {}", registry.host)));
    assert_eq!(scratch_files(), 0);
}
