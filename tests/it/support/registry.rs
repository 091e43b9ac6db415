//! A real `docker-registry` on loopback.

use std::fs::{self, File};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::UNIX_EPOCH;

use base64::prelude::*;
use ring::signature::{RSA_PKCS1_SHA256, RsaKeyPair};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::server::{Reply, serve};
use super::{Folder, wait_until};

pub struct Registry {
    pub host: String,
    process: Child,
    folder: TempDir,
}

impl Registry {
    pub fn open() -> Self {
        Self::start(|_| {})
    }

    pub fn start(configure: impl FnOnce(&mut Value)) -> Self {
        let folder = TempDir::new().unwrap();
        let host = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
        let mut config = json!({
            "version": "0.1",
            "log": {"level": "error"},
            "storage": {"filesystem": {"rootdirectory": folder.path().join("data")}, "delete": {"enabled": true}},
            "http": {"addr": host},
        });
        configure(&mut config);
        fs::write(folder.path().join("config.yml"), config.to_string()).unwrap();
        let log = File::create(folder.path().join("log")).unwrap();
        let mut command = Command::new("docker-registry");
        command.arg("serve").arg(folder.path().join("config.yml")).stdout(log.try_clone().unwrap()).stderr(log);
        let registry = Self { host, process: command.spawn().expect("scripts/test installs docker-registry"), folder };
        wait_until("the registry listens", || TcpStream::connect(&registry.host).is_ok());
        registry
    }

    /// Over TLS, with `ca.pem` in `folder` as the root, for these users.
    pub fn with_passwords(folder: &Folder, users: &[(&str, &str)]) -> Self {
        folder.ok("new='openssl req -x509 -newkey rsa:2048 -nodes -days 2'
             $new -subj /CN=root -keyout ca.key -out ca.pem
             $new -subj /CN=registry -keyout tls.key -out tls.pem -CA ca.pem -CAkey ca.key \\
               -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE");
        for (user, password) in users {
            folder.ok(&format!("htpasswd -nbB {user} '{password}' >>htpasswd"));
        }
        Self::start(|config| {
            config["http"]["tls"] =
                json!({"certificate": folder.path.join("tls.pem"), "key": folder.path.join("tls.key")});
            config["auth"] = json!({"htpasswd": {"realm": "tests", "path": folder.path.join("htpasswd")}});
        })
    }

    /// With a token server that takes `user:secret` as a password, or `secret` as an identity token.
    /// `lifetime` gives the seconds that each token really lasts, by its number.
    pub fn with_tokens(folder: &Folder, secret: &'static str, lifetime: fn(usize) -> i64) -> Self {
        folder.ok(
            "openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=issuer -keyout issuer.key -out issuer.pem
             openssl x509 -in issuer.pem -outform der -out issuer.der
             openssl pkcs8 -topk8 -nocrypt -in issuer.key -outform der -out issuer.pk8",
        );
        let read = |name| fs::read(folder.path.join(name)).unwrap();
        let key = RsaKeyPair::from_pkcs8(&read("issuer.pk8")).unwrap();
        let header = json!({"typ": "JWT", "alg": "RS256", "x5c": [BASE64_STANDARD.encode(read("issuer.der"))]});
        let issued = AtomicUsize::new(0);
        let realm = serve(move |request| {
            let is_oauth = request.method == "POST";
            if is_oauth {
                request.target = format!("/?{}", String::from_utf8(request.read_body()).unwrap());
            }
            let password = format!("Basic {}", BASE64_STANDARD.encode(format!("user:{secret}")));
            if request.header("authorization") != password && request.query("refresh_token") != [secret] {
                return Reply::status(401);
            }
            let grant = |scope: &str| {
                let parts: Vec<&str> = scope.split(':').collect();
                json!({"type": parts[0], "name": parts[1], "actions": parts[2].split(',').collect::<Vec<_>>()})
            };
            let access: Vec<Value> = request.query("scope").join(" ").split_whitespace().map(grant).collect();
            let (now, number) = (UNIX_EPOCH.elapsed().unwrap().as_secs() as i64, issued.fetch_add(1, Ordering::SeqCst));
            let claims = json!({"iss": "issuer", "aud": "registry", "nbf": 0, "exp": now + lifetime(number), "jti": number.to_string(), "access": access});
            let message = [&header, &claims].map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
            let mut signature = vec![0; key.public().modulus_len()];
            key.sign(&RSA_PKCS1_SHA256, &ring::rand::SystemRandom::new(), message.as_bytes(), &mut signature).unwrap();
            let token = format!("{message}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature));
            Reply::json(200, &json!({if is_oauth { "access_token" } else { "token" }: token, "expires_in": 300}))
        });
        let bundle = folder.path.join("issuer.pem");
        let token = json!({"realm": format!("http://{realm}/token"), "service": "registry", "issuer": "issuer", "rootcertbundle": bundle});
        Self::start(|config| config["auth"] = json!({"token": token}))
    }

    /// Asserts that the registry holds each image of a push's result, whole and under its tag.
    #[track_caller]
    pub fn assert_holds(&self, pushed: &Value) {
        let storage = self.folder.path().join("data/docker/registry/v2");
        let blob = |repository: &str, kind: &str, digest: &str| {
            let hex = digest.trim_start_matches("sha256:");
            assert!(storage.join(format!("repositories/{repository}/{kind}/sha256/{hex}/link")).exists());
            let bytes = fs::read(storage.join(format!("blobs/sha256/{}/{hex}/data", &hex[..2]))).unwrap();
            assert_eq!(hex::encode(ring::digest::digest(&ring::digest::SHA256, &bytes)), hex);
            bytes
        };
        for image in pushed["images"].as_array().unwrap() {
            let [name, tag, digest] = ["name", "tag", "digest"].map(|key| image[key].as_str().unwrap());
            let tagged = storage.join(format!("repositories/{name}/_manifests/tags/{tag}/current/link"));
            assert_eq!(fs::read_to_string(tagged).unwrap(), digest);
            let manifest: Value = serde_json::from_slice(&blob(name, "_manifests/revisions", digest)).unwrap();
            for part in manifest["layers"].as_array().unwrap().iter().chain([&manifest["config"]]) {
                assert_eq!(blob(name, "_layers", part["digest"].as_str().unwrap()).len(), part["size"]);
            }
        }
    }

    /// `NAME:TAG` of each manifest that was stored, in order.
    pub fn manifests_stored(&self) -> Vec<String> {
        let stored = |request: &String| {
            request
                .strip_prefix("PUT /v2/")?
                .strip_suffix(" 201")?
                .split_once("/manifests/")
                .map(|(name, tag)| format!("{name}:{tag}"))
        };
        self.requests().iter().filter_map(stored).collect()
    }

    /// The requests so far, each as `METHOD PATH STATUS`.
    pub fn requests(&self) -> Vec<String> {
        let log = fs::read_to_string(self.folder.path().join("log")).unwrap();
        let request = |line: &str| {
            let (request, rest) = line.split_once("] \"")?.1.split_once(" HTTP/")?;
            Some(format!("{request} {}", rest.split(' ').nth(1)?))
        };
        log.lines().filter_map(request).collect()
    }

    pub fn blobs_uploaded(&self) -> usize {
        self.requests()
            .iter()
            .filter(|request| request.starts_with("PUT") && request.contains("/blobs/uploads/"))
            .count()
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
