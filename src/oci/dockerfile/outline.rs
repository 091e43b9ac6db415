//! As much of a Dockerfile as topo needs to know without building it.

use std::collections::BTreeMap;

use super::DockerBuild;
use crate::base::variables::Variables;

/// The flags that the classic builder knows.
const CLASSIC_FLAGS: [&str; 3] = ["--chown", "--from", "--platform"];

#[derive(Debug, Default, PartialEq)]
pub struct Outline {
    /// The source and the target of each copy from the context into the image itself, not into a stage that is
    /// left behind. One that rests on a variable of the base image is missing.
    pub copies: Vec<(String, String)>,
    /// The `ARG`s of the image's own stages, whose values its history shows.
    pub arguments: Vec<String>,
    /// The images that it names.
    pub images: Vec<String>,
    /// The words of its own `ENTRYPOINT` and `CMD`.
    pub entrypoint: Vec<String>,
    pub command: Vec<String>,
    pub needs_buildkit: bool,
}

/// With all that it has from the stage that it starts from.
#[derive(Clone, Default)]
struct Stage {
    name: Option<String>,
    copies: Vec<(String, String)>,
    arguments: Vec<String>,
    entrypoint: Vec<String>,
    command: Vec<String>,
}

/// What BuildKit sets by itself, for an engine on `build` that builds for `target`. Each is `OS/ARCHITECTURE`.
pub fn platform_arguments(build: &str, target: &str) -> BTreeMap<String, String> {
    let mut arguments = BTreeMap::new();
    for (prefix, platform) in [("BUILD", build), ("TARGET", target)] {
        let (os, architecture) = platform.split_once('/').unwrap_or_default();
        for (name, value) in [("PLATFORM", platform), ("OS", os), ("ARCH", architecture), ("VARIANT", "")] {
            arguments.insert(format!("{prefix}{name}"), value.to_owned());
        }
    }
    arguments
}

impl Outline {
    pub(super) fn of(build: &DockerBuild) -> Self {
        let mut given = platform_arguments(build.platform(), build.platform());
        given.extend(build.arguments.clone());
        let mut variables = Variables::default();
        given.iter().for_each(|(name, value)| variables.set(name, value));

        let text = &build.dockerfile.text;
        let has_frontend = text.lines().next().is_some_and(|line| line.replace(' ', "").starts_with("#syntax="));
        let mut outline = Self { needs_buildkit: has_frontend, ..Self::default() };
        let mut stages: Vec<Stage> = Vec::new();
        for Instruction { keyword, flags, words, has_here_document } in instructions(text) {
            let is_classic = |flag: &String| CLASSIC_FLAGS.iter().any(|known| flag.starts_with(known));
            outline.needs_buildkit |= has_here_document || (keyword != "HEALTHCHECK" && !flags.iter().all(is_classic));
            let from = flags.iter().find_map(|flag| flag.strip_prefix("--from="));
            let named_image = if keyword == "FROM" { words.first().map(String::as_str) } else { from };
            let named_image = named_image.and_then(|name| variables.resolve(name));
            let base = stages
                .iter()
                .find(|stage| stage.name.is_some() && stage.name == named_image.as_deref().map(str::to_lowercase));
            outline.images.extend(named_image.filter(|_| base.is_none()));

            match (keyword.as_str(), words.split_last()) {
                ("FROM", _) => {
                    let name = words.get(2).map(|name| name.to_lowercase());
                    stages.push(Stage { name, ..base.cloned().unwrap_or_default() });
                }
                ("ENTRYPOINT", _) => {
                    stages.last_mut().into_iter().for_each(|stage| stage.entrypoint.clone_from(&words))
                }
                ("CMD", _) => stages.last_mut().into_iter().for_each(|stage| stage.command.clone_from(&words)),
                ("ARG" | "ENV", _) => {
                    if let Some(stage) = stages.last_mut().filter(|_| keyword == "ARG") {
                        stage.arguments.extend(words.iter().filter_map(|word| word.split('=').next()).map(Into::into));
                    }
                    for (name, value) in words.iter().filter_map(|word| word.split_once('=')) {
                        let is_given = keyword == "ARG" && given.contains_key(name);
                        if let Some(value) = variables.resolve(value).filter(|_| !is_given) {
                            variables.set(name, &value);
                        }
                    }
                }
                ("COPY" | "ADD", Some((target, sources))) if from.is_none() && !has_here_document => {
                    let target = variables.resolve(target).unwrap_or_default();
                    let sources = sources.iter().filter_map(|source| variables.resolve(source));
                    if let Some(stage) = stages.last_mut() {
                        stage.copies.extend(sources.map(|source| (source, target.clone())));
                    }
                }
                _ => {}
            }
        }
        let target = build.target.as_deref().map(str::to_lowercase);
        let built = stages.into_iter().rfind(|stage| target.is_none() || stage.name == target).unwrap_or_default();
        let Stage { copies, arguments, entrypoint, command, .. } = built;
        Self { copies, arguments, entrypoint, command, ..outline }
    }
}

struct Instruction {
    keyword: String,
    flags: Vec<String>,
    words: Vec<String>,
    has_here_document: bool,
}

fn instructions(text: &str) -> Vec<Instruction> {
    let mut lines = text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
    let mut instructions = Vec::new();
    while let Some(first) = lines.next() {
        let mut whole = first.to_owned();
        while whole.ends_with('\\') {
            whole.pop();
            whole += &format!(" {}", lines.next().unwrap_or_default());
        }
        let (keyword, mut rest) = split_word(&whole);
        let mut flags = Vec::new();
        while rest.starts_with("--") {
            let (flag, after) = split_word(rest);
            flags.push(flag.to_owned());
            rest = after;
        }
        let words: Vec<String> = serde_json::from_str(rest).ok().or_else(|| shlex::split(rest)).unwrap_or_default();
        let markers = words.iter().filter_map(|word| Some(word.strip_prefix("<<")?.trim_start_matches('-')));
        let markers: Vec<&str> = markers.filter(|marker| marker.starts_with(char::is_alphabetic)).collect();
        for marker in &markers {
            lines.find(|line| line == marker);
        }
        let has_here_document = !markers.is_empty();
        instructions.push(Instruction { keyword: keyword.to_uppercase(), flags, words, has_here_document });
    }
    instructions
}

fn split_word(text: &str) -> (&str, &str) {
    text.split_once(char::is_whitespace).map_or((text, ""), |(word, rest)| (word, rest.trim_start()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::oci::dockerfile::Dockerfile;

    fn outline(text: &str, target: Option<&str>) -> Outline {
        let dockerfile = Dockerfile { path: None, text: text.into() };
        let arguments = [("HOST".to_owned(), "r.example".to_owned())].into();
        Outline::of(&DockerBuild { dockerfile, arguments, target: target.map(Into::into), ..DockerBuild::default() })
    }

    #[test]
    fn only_the_built_stage_and_its_bases_copy_into_the_image() {
        let text = "ARG HOST=docker.io\nFROM $HOST/go AS Builder\nCOPY . /src\n\
                    FROM scratch AS base\ncopy --chown=1 [\"a b\", \"/a/\"]\n\
                    FROM base\nCOPY dist/${TARGETARCH} \\\n  # note\n $UNKNOWN /d/\nCOPY --from=builder /out /\n";
        let pair = |source: &str, target: &str| (source.to_owned(), target.to_owned());
        let last = outline(text, None);
        assert_eq!(last.copies, [pair("a b", "/a/"), pair("dist/amd64", "/d/")]);
        assert_eq!((last.images, last.needs_buildkit), (vec!["r.example/go".into(), "scratch".into()], false));
        assert_eq!(outline(text, Some("builder")).copies, [pair(".", "/src")]);
    }

    #[test]
    fn buildkit_syntax_is_noticed_and_a_here_document_holds_no_instructions() {
        for line in ["COPY --chmod=755 a /a", "RUN --mount=type=cache,target=/c true", "RUN <<-'END'\nCOPY b /b\nEND"] {
            let outline = outline(&format!("FROM x\n{line}\n"), None);
            assert!(outline.needs_buildkit && outline.copies.iter().all(|(source, _)| source == "a"), "{line}");
        }
        assert!(!outline("FROM x\nHEALTHCHECK --interval=1s CMD true\nRUN echo $((1 <<2))", None).needs_buildkit);
    }
}
