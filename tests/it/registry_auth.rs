//! Pushing to real registries that ask who we are.

use base64::prelude::*;
use serde_json::json;

use crate::support::Folder;
use crate::support::registry::Registry;

pub fn log_in(folder: &Folder, host: &str, user_and_password: &str) {
    folder.write(
        "docker/config.json",
        json!({"auths": {host: {"auth": BASE64_STANDARD.encode(user_and_password)}}}).to_string(),
    );
}

#[test]
fn tls_with_a_password_from_docker_a_helper_or_a_key_file() {
    let folder = Folder::with_payload(1000);
    let key = r#"{"type": "service_account", "private_key": "k"}"#;
    let registry = Registry::with_passwords(&folder, &[("user", "pass:word"), ("_json_key", key)]);
    let push = format!("DOCKER_CONFIG=docker topo push t.yml --registry {}", registry.host);
    folder.run(&push).exits(4).says("certificate").says("--ca-file");
    let trusting = format!("{push} --ca-file ca.pem");
    folder.run(&trusting).exits(4).says("401").says("docker login");
    log_in(&folder, &registry.host, "user:wrong");
    folder.run(&trusting).exits(4).says("401");

    log_in(&folder, &registry.host, "user:pass:word");
    registry.assert_holds(&folder.json(&format!("SSL_CERT_FILE=ca.pem {push}")));

    folder
        .write("payload", "second")
        .write("docker/config.json", json!({"credHelpers": {&registry.host: "mine"}}).to_string());
    folder.run(&trusting).exits(4).says("cannot be run");
    folder.write_script(
        "bin/docker-credential-mine",
        "#!/bin/sh\ncat >asked\necho '{\"Username\": \"user\", \"Secret\": \"pass:word\"}'",
    );
    registry.assert_holds(&folder.json(&format!("PATH=$PWD/bin:$PATH {trusting}")));
    assert_eq!(folder.read("asked"), registry.host);

    folder.write("payload", "third").write("tenant.key.json", format!("\u{feff}{key}\r\n"));
    registry.assert_holds(&folder.json(&format!("{trusting} --key-file tenant.key.json")));

    folder
        .write("docker/config.json", "{}")
        .write("topo.yml", format!("key_file: tenant.key.json\nregistry: {}", registry.host));
    folder.ok(&trusting);
    folder.write("topo.yml", "key_file: tenant.key.json\nregistry: 127.0.0.1:9").run(&trusting).exits(4).says("401");
}

#[test]
fn tokens_are_fetched_by_password_or_identity_and_cover_a_mount() {
    let folder = Folder::with_payload(1000);
    let registry = Registry::with_tokens(&folder, "s3cret", |_| 300);
    let push = format!("DOCKER_CONFIG=docker topo push t.yml --registry {}", registry.host);
    folder.run(&push).exits(4).says("no token");

    log_in(&folder, &registry.host, "user:s3cret");
    registry.assert_holds(&folder.json(&push));
    assert!(registry.requests().iter().any(|request| request.contains("mount=") && request.ends_with("201")));

    folder
        .write("payload", "second")
        .write("docker/config.json", json!({"auths": {&registry.host: {"identitytoken": "s3cret"}}}).to_string());
    registry.assert_holds(&folder.json(&push));
}

#[test]
fn an_expired_token_is_renewed_but_not_for_ever() {
    let lifetimes: [fn(usize) -> i64; 2] = [|number| if number == 0 { -3600 } else { 300 }, |_| -3600];
    for (lifetime, code) in lifetimes.into_iter().zip([0, 4]) {
        let folder = Folder::with_payload(1000);
        let registry = Registry::with_tokens(&folder, "s3cret", lifetime);
        log_in(&folder, &registry.host, "user:s3cret");
        folder.ok("topo build t.yml --no-load");
        let ran = folder.run(&format!("DOCKER_CONFIG=docker topo push --json --registry {}", registry.host));
        if ran.exits(code).code == Some(0) {
            registry.assert_holds(&ran.json());
        } else {
            ran.says("401");
        }
    }
}
