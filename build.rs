//! Builds the checker that topo puts in images. It must run on linux/amd64 under any C library, so it is a static
//! program of its own, made from `src/checker/main.rs`.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

const EMBEDDED_FOLDERS: [&str; 5] = ["base_images", "evergreen", "templates", "test_composer", "topologies"];
const CHECKER_SOURCES: [&str; 7] = [
    "Cargo.lock",
    "src/base/error.rs",
    "src/base/files.rs",
    "src/base/verdict.rs",
    "src/check",
    "src/checker",
    "src/mongodb/logs",
];
const CHECKER_DEPENDENCIES: &str = "clap compact_str fastrand flate2 humantime indexmap memchr rustc-hash serde \
                                    serde_json strsim tempfile walkdir";
const GNU: &str = "x86_64-unknown-linux-gnu";
const MUSL: &str = "x86_64-unknown-linux-musl";

fn main() {
    for path in EMBEDDED_FOLDERS.into_iter().chain(CHECKER_SOURCES) {
        println!("cargo::rerun-if-changed={path}");
    }
    println!("cargo::rerun-if-env-changed=CLIPPY_ARGS");
    let out = PathBuf::from(variable("OUT_DIR"));
    let is_only_linted = env::var_os("CLIPPY_ARGS").is_some();
    let program = match checker_target().filter(|_| !is_only_linted).map(|target| build_checker(target, &out)) {
        Some(Ok(program)) => program,
        Some(Err(why)) => {
            why.lines().for_each(|line| println!("cargo::warning=cannot build the checker for images: {line}"));
            Vec::new()
        }
        None => Vec::new(),
    };
    fs::write(out.join("checker"), program).expect("the build folder is writable");
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("Cargo sets {name}"))
}

/// musl makes the smaller program, and the host's own target needs nothing installed.
fn checker_target() -> Option<&'static str> {
    let has_musl = || {
        let asked = Command::new(variable("RUSTC")).args(["--print", "target-libdir", "--target", MUSL]).output();
        asked.is_ok_and(|asked| Path::new(String::from_utf8_lossy(&asked.stdout).trim()).exists())
    };
    if has_musl() { Some(MUSL) } else { (variable("HOST") == GNU).then_some(GNU) }
}

fn build_checker(target: &str, out: &Path) -> Result<Vec<u8>, String> {
    let (root, package) = (PathBuf::from(variable("CARGO_MANIFEST_DIR")), out.join("package"));
    write_package(&root, &package).map_err(|error| error.to_string())?;

    // No path of this machine may reach an image's digest.
    let cargo_home = env::var_os("CARGO_HOME").map(PathBuf::from).or(env::home_dir().map(|home| home.join(".cargo")));
    let folders = [(cargo_home.unwrap_or_default(), "cargo"), (root.clone(), "topo")];
    let mut flags = folders.map(|(folder, name)| format!("--remap-path-prefix={}={name}", folder.display())).to_vec();
    flags.push(if target == MUSL { "-Clinker=rust-lld" } else { "-Ctarget-feature=+crt-static" }.into());

    let profile = if variable("PROFILE") == "release" { "release" } else { "quick" };
    let built = Command::new(variable("CARGO"))
        .args(["build", "--quiet", "--profile", profile, "--target", target, "--manifest-path"])
        .arg(package.join("Cargo.toml"))
        .envs(["CARGO_TARGET_DIR", "CARGO_BUILD_BUILD_DIR"].map(|name| (name, package.join("target"))))
        .env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"))
        .output()
        .map_err(|error| error.to_string())?;
    if !built.status.success() {
        return Err(String::from_utf8_lossy(&built.stderr).into());
    }
    fs::read(package.join(format!("target/{target}/{profile}/checker"))).map_err(|error| error.to_string())
}

/// Its dependencies are some of topo's, at the same versions.
fn write_package(root: &Path, package: &Path) -> Result<(), Box<dyn std::error::Error>> {
    let topo: toml::Table = fs::read_to_string(root.join("Cargo.toml"))?.parse()?;
    let dependency = |name: &str| (name.to_owned(), topo["dependencies"][name].clone());
    let dependencies: toml::Table = CHECKER_DEPENDENCIES.split(' ').map(dependency).collect();
    let main = root.join("src/checker/main.rs").to_string_lossy().into_owned();
    let manifest = toml::toml! {
        workspace = {}
        package = { name = "checker", edition = "2024" }
        bin = [{ name = "checker", path = main }]
        dependencies = dependencies
        profile.release = { lto = true, codegen-units = 1, panic = "abort", strip = true }
        profile.quick = { inherits = "release", lto = "off", codegen-units = 16, opt-level = 1 }
    };
    fs::create_dir_all(package)?;
    fs::write(package.join("Cargo.toml"), manifest.to_string())?;
    fs::copy(root.join("Cargo.lock"), package.join("Cargo.lock"))?;
    Ok(())
}
