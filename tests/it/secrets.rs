//! Every kind of secret is planted, repeated back by the servers, and looked for everywhere.

use base64::prelude::*;
use serde_json::json;

use crate::registry_auth::log_in;
use crate::support::Folder;
use crate::support::antithesis::{Launch, Mock};
use crate::support::registry::Registry;
use crate::support::server::{Reply, serve};

#[test]
fn no_secret_reaches_the_output_the_bundle_or_an_image() {
    let (folder, vault, registry, mock) = (Folder::with_payload(10), Folder::new(), Registry::open(), Mock::start());
    let key =
        json!({"type": "service_account", "private_key": "-----BEGIN\nplanted-private-key-line\n-----END"}).to_string();
    vault.write("key.json", &key).write_script(
        "docker-credential-leaky",
        "#!/bin/sh\necho planted-helper-out; echo planted-helper-err >&2; exit 1",
    );
    let echo = |request: &mut crate::support::server::Request| {
        let sent = request.header("authorization").to_owned();
        let decoded = BASE64_STANDARD.decode(sent.trim_start_matches("Basic ")).unwrap_or_default();
        let words =
            format!("{sent} {} {}", String::from_utf8_lossy(&decoded), String::from_utf8_lossy(&request.read_body()));
        Reply::json(403, &json!({"errors": [{"code": "DENIED", "message": words}], "message": words}))
            .header("warning", sent)
    };
    let (echoing, token_server) = (serve(echo), serve(|_| Reply::json(200, &json!({"token": "planted-bearer-token"}))));
    let challenges = [
        "Basic realm=x".to_owned(),
        format!("Bearer realm=\"http://{echoing}\""),
        format!("Bearer realm=\"http://{token_server}\""),
    ];
    let refusing = challenges.map(|challenge| {
        serve(move |request| {
            if request.target == "/v2/" {
                Reply::status(401).header("www-authenticate", &challenge)
            } else {
                echo(request)
            }
        })
    });

    let vault_path = vault.path.display();
    let variables = format!(
        "PATH='{vault_path}':$PATH DOCKER_CONFIG='{vault_path}/docker' {} ANTITHESIS_USERNAME=u ANTITHESIS_PASSWORD=planted-api-password HOOK=planted-hook-token",
        mock.variables()
    );
    let mut output = String::new();
    let mut run = |line: String, code| {
        for verbosity in ["", "--json", "--quiet"] {
            let ran = folder.run(&format!("{variables} RUST_LOG=trace RUST_BACKTRACE=full {line} {verbosity}"));
            output += &(ran.exits(code).stdout.clone() + &ran.stderr);
        }
    };
    for host in &refusing {
        log_in(&vault, host, "user:planted-registry-password");
        run(format!("topo push t.yml --registry {host}"), 4);
        run(format!("topo push --registry {host} --key-file '{vault_path}/key.json'"), 4);
        for config in [json!({"auths": {host: {"identitytoken": "planted-identity"}}}), json!({"credsStore": "leaky"})]
        {
            vault.write("docker/config.json", config.to_string());
            run(format!("topo push --registry {host}"), 4);
        }
    }
    let launch = format!(
        "topo push --registry {} --schedule-tests --param-from-env custom.hook=HOOK --param-from-env x.token=HOOK",
        registry.host
    );
    run(format!("{launch} --dry-run"), 0);
    run(format!("{launch} --wait --junit junit.xml"), 0);
    run(format!("ANTITHESIS_BASE_URL=http://{echoing} {launch}"), 4);
    run(format!("ANTITHESIS_BASE_URL=http://{echoing} ANTITHESIS_API_KEY= {launch}"), 4);
    mock.tenant().script = [Launch::Refuse(401); 3].into();
    run(launch, 4);
    assert_eq!(mock.tenant().runs[0]["x.token"], "planted-hook-token");
    run("topo runs show run-0".into(), 0);
    run("topo runs list".into(), 0);
    run("ANTITHESIS_API_KEY=planted-wrong-key topo runs list".into(), 4);
    run("topo doctor".into(), 0);
    run("topo push --registry user:planted-in-url@127.0.0.1:9".into(), 2);
    run(format!("TOPO_KEY_FILE='{key}' topo push --registry 127.0.0.1:9"), 2);

    let passwords = [
        "user:planted-registry-password",
        "u:planted-api-password",
        "<token>:planted-identity",
        &format!("_json_key:{key}"),
    ];
    for secret in passwords.map(|password| BASE64_STANDARD.encode(password)).into_iter().chain(["planted".into()]) {
        assert!(!output.contains(&secret), "{secret} in {:?}", output.lines().find(|line| line.contains(&secret)));
    }
    assert!(output.contains("[secret]"));
    assert_eq!(folder.ok("find .. -type f -exec zgrep -l planted {} + || true"), "");
}
