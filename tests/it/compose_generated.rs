//! Compose judges topo on generated setups. `TOPO_SETUPS=FIRST..LAST` chooses the seeds, and one alone is printed.

use std::path::Path;

use serde_json::{Value, json};
use topo::compose::{Project, files_in};

use crate::support::Folder;
use crate::support::setups::{PROJECT, setup};

/// They are about Antithesis, and Compose's `config` has no opinion on them.
const OTHER_RULES: &str = "port-clash";

#[derive(Debug, PartialEq)]
enum Outcome {
    Same,
    BothRefuse,
    Differs(String),
}

#[test]
fn a_bundle_means_to_compose_what_its_source_does() {
    let seeds: Vec<u64> = match std::env::var("TOPO_SETUPS").as_ref().map(|range| range.split_once("..").unwrap()) {
        Ok((first, last)) => (first.parse().unwrap()..last.parse().unwrap()).collect(),
        // The last two have a mount that is spelt two ways, and a bad size that a later file replaces.
        Err(_) => (0..120).chain([915, 1189]).collect(),
    };
    let outcomes: Vec<(u64, Outcome)> = std::thread::scope(|scope| {
        let halves = seeds.chunks(seeds.len().div_ceil(2));
        let work = |half: &[u64]| half.iter().map(|seed| (*seed, compare(*seed))).collect::<Vec<_>>();
        let threads: Vec<_> = halves.map(|half| scope.spawn(move || work(half))).collect();
        threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    });

    let count = |wanted: Outcome| outcomes.iter().filter(|(_, outcome)| *outcome == wanted).count();
    let (same, refused) = (count(Outcome::Same), count(Outcome::BothRefuse));
    for (seed, outcome) in &outcomes {
        if let Outcome::Differs(how) = outcome {
            println!("seed {seed}: {how}");
            let files = setup(*seed).files.into_iter().filter(|(path, _)| seeds.len() == 1 && path.ends_with("ml"));
            files.for_each(|(path, text)| println!("# {path}\n{text}"));
        }
    }
    println!("{same} the same, {refused} refused by both, {} differences", seeds.len() - same - refused);
    assert_eq!(same + refused, seeds.len());
    assert!(seeds.len() < 100 || (same > seeds.len() / 2 && refused > seeds.len() / 10));
}

fn compare(seed: u64) -> Outcome {
    let (folder, setup) = (Folder::new(), setup(seed));
    for (path, text) in &setup.files {
        folder.write(path, text);
    }
    let flags: String = setup.chosen.iter().map(|file| format!(" -f {file}")).collect();
    let source = config(&folder, PROJECT, &flags);
    let what = if flags.is_empty() { " ." } else { &flags };
    let built = folder.run(&format!(
        "cd {PROJECT}; topo build{what} --config-only --no-load --out ../out/{PROJECT} --lint-ignore {OTHER_RULES}"
    ));
    let source = match (source, built.code) {
        (Ok(source), Some(0)) => source,
        (Err(_), Some(1 | 2)) => return Outcome::BothRefuse,
        (Ok(_), _) => return Outcome::Differs(format!("only topo refuses: {}", built.stderr)),
        (Err(why), _) => return Outcome::Differs(format!("only Compose refuses: {why} {}", built.stderr)),
    };

    // A run gets the model with its variables replaced, and `root` for the user.
    write_resolved(&folder, &setup.chosen);
    let in_run = config(&folder, &format!("out/{PROJECT}"), " -f resolved.yml");
    folder.ok(&format!("rm -r {PROJECT} beside"));
    let bundle = config(&folder, &format!("out/{PROJECT}"), "");
    let as_root: Value = serde_json::from_str(&source.to_string().replace("someone", "root")).unwrap();
    for (name, wanted, found) in [("the bundle", &source, bundle), ("a run", &as_root, in_run)] {
        let found = found.unwrap_or_else(Value::from);
        let found = if name == "a run" {
            serde_json::from_str(&found.to_string().replace("someone", "root")).unwrap()
        } else {
            found
        };
        if let Some(difference) = first_difference(wanted, &found) {
            return Outcome::Differs(format!("in {name}{difference}"));
        }
    }
    Outcome::Same
}

fn write_resolved(folder: &Folder, chosen: &[&str]) {
    let project = folder.path.join(PROJECT);
    let files = if chosen.is_empty() {
        files_in(&project).unwrap()
    } else {
        chosen.iter().map(|file| project.join(file)).collect()
    };
    let Project { mut resolved, document, .. } = Project::load(&files, None).unwrap();
    for name in document.value["services"].as_object().unwrap().keys() {
        resolved["services"].as_object_mut().unwrap().entry(name).or_insert(json!({"image": "a", "profiles": ["off"]}));
    }
    folder.write(&format!("out/{PROJECT}/resolved.yml"), topo::base::yaml::emit(&resolved));
}

/// Without what topo says that it changes: `build` goes, and a file may move.
fn config(folder: &Folder, place: &str, flags: &str) -> Result<Value, String> {
    let ran = folder.run(&format!(
        "cd {place}; {} {flags} config --format json",
        crate::support::CLEAN_COMPOSE.replace("-i", "-i USER=someone PWD=\"$PWD\"")
    ));
    if ran.code != Some(0) {
        return Err(ran.stderr);
    }
    let mut config = ran.json();
    for service in config["services"].as_object_mut().unwrap().values_mut() {
        service.as_object_mut().unwrap().remove("build");
        let mounts = service.get_mut("volumes").and_then(Value::as_array_mut).into_iter().flatten();
        mounts.filter(|mount| mount["type"] == "bind").for_each(|mount| show_content(&mut mount["source"]));
        service.get_mut("label_file").and_then(Value::as_array_mut).into_iter().flatten().for_each(show_content);
        if service["security_opt"].to_string().contains("profile.json") {
            service["profile"] = folder.has(&format!("{place}/profile.json")).into();
        }
    }
    for section in ["configs", "secrets"] {
        let resources = config.get_mut(section).and_then(Value::as_object_mut).into_iter().flatten();
        resources.filter_map(|(_, resource)| resource.get_mut("file")).for_each(show_content);
    }
    Ok(config)
}

fn show_content(path: &mut Value) {
    let file = Path::new(path.as_str().unwrap());
    let file = if file.is_dir() { file.join("id") } else { file.to_owned() };
    *path = std::fs::read_to_string(file).unwrap_or("an empty folder".into()).into();
}

fn first_difference(wanted: &Value, found: &Value) -> Option<String> {
    let (Some(a), Some(b)) = (wanted.as_object(), found.as_object()) else {
        return (wanted != found).then(|| format!(": {found} should be {wanted}"));
    };
    a.keys().chain(b.keys()).find_map(|key| Some(format!(" {key}{}", first_difference(&wanted[key], &found[key])?)))
}
