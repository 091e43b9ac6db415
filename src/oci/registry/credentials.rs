//! Where registry credentials come from.

use std::path::Path;
use std::time::Duration;

use docker_credential::{CredentialRetrievalError as Problem, DockerCredential};
use secrecy::SecretString;

use crate::base::error::{Error, Result};
use crate::base::files;

const HELPER_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub enum Credentials {
    Password {
        user: String,
        password: SecretString,
    },
    /// Exchanged for access tokens through OAuth.
    IdentityToken(SecretString),
}

impl Credentials {
    /// The `TENANT.key.json` that Antithesis hands out: all of it is the password.
    pub fn from_key_file(path: &Path) -> Result<Self> {
        // The path is not echoed if it is plainly the key itself.
        if path.to_string_lossy().trim_start().starts_with('{') {
            return Err(Error::input("the key file setting holds a key")
                .help("write the key to a file, and give that file's path"));
        }
        let key = files::read_text(path)?;
        if !serde_json::from_str::<serde_json::Value>(&key).is_ok_and(|key| key.is_object()) {
            return Err(Error::input(format!("{} is not a JSON key file", files::shown(path))));
        }
        Ok(Self::Password { user: "_json_key".into(), password: key.trim().into() })
    }

    /// The name under which Docker keeps the credentials of `host`.
    pub fn docker_key(host: &str) -> String {
        if host == crate::oci::reference::DOCKER_HUB { "https://index.docker.io/v1/" } else { host }.to_owned()
    }

    /// What `docker login` stored for `host`, in Docker's configuration or a credential helper.
    pub async fn from_docker(host: &str) -> Result<Option<Self>> {
        let server = Self::docker_key(host);
        let (sender, answer) = tokio::sync::oneshot::channel();
        // A thread of its own, which can be abandoned if a helper waits forever.
        std::thread::spawn(move || sender.send(docker_credential::get_credential(&server)));
        let Ok(Ok(answer)) = tokio::time::timeout(HELPER_TIMEOUT, answer).await else {
            return Err(Error::environment(format!("Docker's credential helper gave no answer for {host}")));
        };
        // A helper's output is never repeated, since it may hold the secret.
        let problem = match answer {
            Ok(DockerCredential::UsernamePassword(user, password)) => {
                return Ok(Some(Self::Password { user, password: password.into() }));
            }
            Ok(DockerCredential::IdentityToken(token)) => return Ok(Some(Self::IdentityToken(token.into()))),
            Err(Problem::NoCredentialConfigured | Problem::ConfigNotFound) => return Ok(None),
            Err(Problem::ConfigReadError) if !has_docker_config() => return Ok(None),
            Err(Problem::HelperFailure { stdout, .. }) if stdout.contains("credentials not found") => return Ok(None),
            Err(Problem::HelperFailure { helper, .. }) => format!("{helper} failed"),
            Err(Problem::HelperCommunicationError) => "the credential helper that it names cannot be run".into(),
            Err(Problem::MalformedHelperResponse) => "its credential helper's answer is malformed".into(),
            Err(_) => "config.json is malformed".into(),
        };
        Err(Error::environment(format!("cannot get credentials for {host} from Docker's configuration: {problem}")))
    }
}

fn has_docker_config() -> bool {
    let folder =
        std::env::var_os("DOCKER_CONFIG").map(Into::into).or_else(|| Some(std::env::home_dir()?.join(".docker")));
    folder.is_some_and(|folder| folder.join("config.json").exists())
}
