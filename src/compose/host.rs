//! The variables that Antithesis and Compose set. Their values are known only there, so each is
//! carried through a setup as one private-use character, and is written out as a variable again.

use crate::base::variables::{Variables, escape};

pub const PROJECT_VARIABLE: &str = "COMPOSE_PROJECT_NAME";

/// Each with what a local run has in its place.
pub const HOST_VARIABLES: [(&str, &str); 11] = [
    ("PWD", "/config"),
    (PROJECT_VARIABLE, ""),
    ("ANTITHESIS_OUTPUT_DIR", "/tmp/antithesis"),
    ("DOCKER_HOST", "unix:///var/run/docker.sock"),
    ("HOME", "/root"),
    ("LANG", "C.UTF-8"),
    ("LOGNAME", "root"),
    ("PATH", "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"),
    ("SHELL", "/bin/sh"),
    ("TMPDIR", "/tmp"),
    ("USER", "root"),
];
pub const PWD_MARK: char = '\u{10ff00}';
pub const PROJECT_MARK: char = '\u{10ff01}';

/// All but the project's name, which an env file may set.
pub fn variables() -> Variables {
    let mut variables = Variables::default();
    for (mark, (name, _)) in (PWD_MARK..).zip(HOST_VARIABLES).filter(|(mark, _)| *mark != PROJECT_MARK) {
        variables.set(name, &mark.to_string());
    }
    variables
}

/// `text` in Compose's syntax.
pub fn template(text: &str) -> String {
    replace_marks(&escape(text), |name, _| format!("${{{name}}}"))
}

/// `text` as a local run of `project` has it.
pub fn local(text: &str, project: &str) -> String {
    replace_marks(text, |name, value| if name == PROJECT_VARIABLE { project } else { value }.to_owned())
}

pub fn is_absolute(path: &str) -> bool {
    local(path, "project").starts_with(['/', '~'])
}

fn replace_marks(text: &str, replacement: impl Fn(&str, &str) -> String) -> String {
    let mut replaced = String::with_capacity(text.len());
    for character in text.chars() {
        let index = u32::from(character).checked_sub(PWD_MARK.into());
        match index.and_then(|index| HOST_VARIABLES.get(index as usize)) {
            Some((name, value)) => replaced += &replacement(name, value),
            None => replaced.push(character),
        }
    }
    replaced
}
