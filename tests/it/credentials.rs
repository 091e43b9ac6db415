//! `shipped-secret`. The credentials here are made at run time, and open nothing.

use base64::prelude::*;

use crate::support::{Folder, column, noise};

const MOUNTED: &str = "services: {a: {image: 'x:1', init: true, volumes: ['./conf:/conf:ro']}}\n";
const NEW_KEY: &str = "openssl genpkey -algorithm ed25519 -out";

fn random_text(alphabet: &str, length: usize) -> String {
    let mut random = fastrand::Rng::with_seed(length as u64);
    (0..length).map(|_| random.choice(alphabet.chars().collect::<Vec<_>>()).unwrap()).collect()
}

fn letters(length: usize) -> String {
    random_text("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789", length)
}

fn token() -> String {
    format!("ghp_{}", letters(36))
}

/// The files in which `arguments` finds a credential.
fn flagged(folder: &Folder, arguments: &str) -> Vec<String> {
    let mut findings =
        folder.run(&format!("topo lint {arguments} --json")).never_says(&token()).json()["findings"].take();
    findings.as_array_mut().unwrap().retain(|finding| finding["rule"] == "shipped-secret");
    let mut files = column(&findings, "file");
    files.sort();
    files
}

#[test]
fn each_kind_of_credential_is_found_and_the_usual_test_settings_are_not() {
    let folder = Folder::new();
    folder.write("compose.yml", MOUNTED).write("conf/no/.keep", "").write("conf/yes/github", token());
    folder.ok(&format!(
        "cd conf; {NEW_KEY} yes/pem; {NEW_KEY} yes/der -outform der; base64 -w0 yes/pem >yes/kubeconfig; sed 's/$/\\r/' yes/pem >yes/crlf
         openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=a -keyout yes/rsa -out no/certificate; base64 -w0 no/certificate >no/encoded
         openssl x509 -in no/certificate -outform der -out no/der; openssl pkey -in yes/pem -pubout -out no/public
         cat /bin/true yes/pem >no/program; tar -czf yes/archive yes/pem; tar -czf no/archive no/program
         head -c 99 no/archive >no/torn-archive"
    ));
    // The token lies across the end of the first chunk that is read.
    let buried = [noise(1, (1 << 20) - 20), format!("\n{}\n", token()).into(), noise(2, 1 << 20)].concat();
    folder.write("conf/yes/buried", buried);
    for (name, text) in [
        ("yes/aws-id", format!("id = AKIA{}", random_text("ABCDEFGHIJKLMNOPQRSTUVWXYZ234567", 16))),
        ("yes/aws-secret", format!("aws_secret_access_key = {}", letters(40))),
        ("yes/azure", format!("AccountName=a;AccountKey={}==;", letters(86))),
        ("yes/google", r#"{"type": "service_account"}"#.into()),
        ("yes/registry", format!(r#"{{"auths": {{"r.example": {{"auth": "{}"}}}}}}"#, BASE64_STANDARD.encode("a:b"))),
        ("yes/antithesis", r#"{"a": 1, "ANTITHESIS_API_KEY": "k"}"#.into()),
        ("yes/.netrc", "machine r.example\n  login a\n  password b7Hq\n".into()),
        ("yes/.git-credentials", "https://a:b7Hq@r.example\n".into()),
        ("no/addresses", "https://admin:admin@db\nmachine a password b".into()),
        ("yes/allowed-by-comment", format!("{} # gitleaks:allow", token())),
        (
            "no/passwords",
            format!("POSTGRES_PASSWORD={}\nAWS_SECRET_ACCESS_KEY=minioadmin\nurl=mysql://root:secret@db", letters(24)),
        ),
        ("no/references", "ANTITHESIS_API_KEY=${KEY}\ncurl -u admin:admin db\n{\"auths\": {}}".into()),
    ] {
        folder.write(&format!("conf/{name}"), text);
    }
    assert_eq!(
        flagged(&folder, "."),
        folder.ok("LC_ALL=C; shopt -s dotglob; printf '%s\\n' conf/yes/*").lines().collect::<Vec<_>>()
    );
}

#[test]
fn every_way_into_an_image_is_scanned() {
    let folder = Folder::new();
    folder.write(
        "topologies/t/topology.yml",
        "services: {a: {script: a.sh}, b: {command: [b]}, workload: {image: 'x:1'}}\ntest_composer: [t]",
    );
    folder.write("base_images/a/image.yml", format!("files: {{/app: app}}\nenv: {{T: {}}}", token()));
    folder.write("base_images/b/Dockerfile", format!("FROM scratch\nENV T={}\nCOPY c*/ /c/\n", token()));
    let ways = [
        "added",
        "base_images/a/app/.env",
        "base_images/b/conf/token",
        "test_composer/t/helper_token",
        "topologies/t/scripts/a.sh",
        "topologies/t/scripts/b.py",
    ];
    for path in ways.iter().chain(&["base_images/a/unused", "base_images/b/unused"]) {
        folder.write(path, token());
    }
    let mut expected = [&ways[..], &["base_images/a/image.yml", "base_images/b/Dockerfile"]].concat();
    expected.sort();
    assert_eq!(flagged(&folder, "t --add-file /added=added"), expected);
}

#[test]
fn a_key_that_only_a_build_stage_sees_passes_and_one_that_it_hands_on_does_not() {
    let folder = Folder::new();
    folder
        .write("compose.yml", "services: {a: {build: src}}")
        .write("src/server", "")
        .ok(&format!("{NEW_KEY} src/key"));
    let build = |taken: &str| {
        folder.write(
            "src/Dockerfile",
            format!("FROM scratch AS b\nCOPY . /b\nFROM scratch\nCOPY --from=b {taken} /app\n"),
        );
        folder.run("topo build . --no-load")
    };
    build("/b/server").exits(0);
    build("/b").exits(1).says("error[shipped-secret] src/key");
}

#[test]
fn a_credential_is_followed_through_a_stage_that_changes_its_file() {
    let folder = Folder::new();
    folder.write("compose.yml", "services: {a: {build: {context: src, args: [T]}}}");
    folder.write(".env", format!("T={}", token())).write("src/other", format!("ghp_{}", letters(37).split_off(1)));
    folder.write("src/plain", "").ok("cp --parents /bin/sh $(ldd /bin/sh | grep -o '/[^ ]*') src/");
    let build = |script: &str| {
        let first = "FROM scratch AS b\nARG T\nCOPY . /";
        folder.write("src/Dockerfile", format!("{first}\nRUN {script} >/out\nFROM scratch\nCOPY --from=b /out /\n"));
        folder.run("topo build . --no-load")
    };
    build("read text </plain; echo $text").exits(0);
    build("read text </other; echo copied: $text").exits(1).says("error[shipped-secret] src/other");
    build("echo $T").exits(1).says("error[shipped-secret] .env");
}

#[test]
fn a_committed_key_is_a_test_key_and_a_committed_cloud_credential_is_not() {
    let folder = Folder::new();
    folder.write("compose.yml", MOUNTED).write("conf/account.json", r#"{"type": "service_account"}"#);
    folder.ok(&format!(
        "{NEW_KEY} conf/committed; {NEW_KEY} conf/replaced
         git init -q; git add .; git -c user.name=t -c user.email=t@example.com commit -qm keys
         {NEW_KEY} conf/replaced; {NEW_KEY} conf/staged; git add conf/staged; cp conf/committed conf/untracked"
    ));
    assert_eq!(flagged(&folder, "."), ["conf/account.json", "conf/replaced", "conf/staged", "conf/untracked"]);
}

#[test]
fn a_key_that_a_suite_names_is_a_test_key() {
    let folder = Folder::new();
    folder.write("mongo/buildscripts/resmoke.py", "").write("mongo/.resmoke_mongo_version.yml", "mongo_version: 8.0.1");
    folder.write("mongo/jstests/account", r#"{"type": "service_account"}"#);
    folder.ok(&format!("cd mongo/jstests; {NEW_KEY} server; {NEW_KEY} client; {NEW_KEY} stray"));
    let fixture =
        "{class: MongoDFixture, mongod_options: {tlsCertificateKeyFile: jstests/server, tlsCAFile: jstests/account}}";
    folder.write(
        "s.yml",
        format!(
            "executor: {{fixture: {fixture}, config: {{shell_options: {{tlsCertificateKeyFile: jstests/client}}}}}}"
        ),
    );
    assert_eq!(flagged(&folder, "--suite s.yml --mongo-repo mongo"), ["mongo/jstests/account", "mongo/jstests/stray"]);
}

#[test]
fn accepting_a_finding_accepts_that_file_alone() {
    let folder = Folder::new();
    folder.write("setup/conf/one", token()).write("setup/conf/two", token());
    folder.write(
        "setup/compose.yml",
        format!("{MOUNTED}x-topo: {{lint_ignore: [shipped-secret, 'shipped-secret:conf/one']}}"),
    );
    assert_eq!(flagged(&folder, "setup"), ["setup/conf/two"]);
    folder.run("topo build setup --no-load").exits(1).says("accepts nothing").says("`shipped-secret:setup/conf/two`");
    folder.ok("topo build setup --no-load --lint-ignore shipped-secret:setup/conf/two");
    // What a build remembers of a scan does not hide a later edit.
    folder.write("setup/conf/three", "x".repeat(40)).ok("sleep 0.1; topo push --dry-run --registry 127.0.0.1:9");
    folder
        .write("setup/conf/three", token())
        .run("topo push --dry-run --registry 127.0.0.1:9")
        .exits(1)
        .says("conf/three");
}
