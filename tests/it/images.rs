//! Building images: reproducibly, offline, and without an engine.

use crate::support::{Folder, TOPO, column, reference};

/// Leaves micromamba, and every other program, out of reach.
fn without_programs(arguments: &str) -> String {
    format!("PATH=/none '{TOPO}' {arguments}")
}

#[test]
fn another_folder_cache_and_umask_give_the_same_digests_and_then_no_network_is_needed() {
    let usual = Folder::new().json("umask 022; topo build sharded_cluster --no-load");
    assert_eq!(column(&usual["images"], "name"), ["mongo-binaries", "workload", "sharded_cluster"]);

    let other = Folder::with_own_cache();
    other.run(&without_programs("build sharded_cluster")).exits(4).says("micromamba").says("install it");
    let built = other.run("umask 077; DOCKER_HOST=unix:///none taskset -c 0 topo build sharded_cluster --json");
    assert_eq!(built.exits(0).says("built but not loaded").json(), usual);
    assert_eq!(other.json(&without_programs("build sharded_cluster --no-load")), usual);
    assert!(!other.has("base_images"), "the built-in locks cover the built-in topologies");
}

#[test]
fn another_version_leaves_the_first_images_alone_and_nothing_unneeded_is_in_them() {
    let folder = Folder::new();
    let first = reference(&folder.json("topo build sharded_cluster"), "mongo-binaries");
    let second = reference(&folder.json("topo build replica_set --mongo-version 7.0"), "mongo-binaries");
    let inside =
        |image: &str, line: &str| folder.ok(&format!("docker run --rm --network none {image} bash -c '{line}'"));
    assert!(inside(&first, "mongod --version; mongos --version").matches("version v8.0.23").count() == 2);
    assert!(inside(&second, "mongod --version").contains("version v7.0."));
    assert!(inside(&first, "mongo --version").contains("MongoDB shell"));
    assert_eq!(inside(&first, "shopt -s globstar nullglob; echo /opt/**/*.{a,h,hpp} /opt/*/share/man*"), "\n");
    assert_ne!(inside(&first, "grep -cF .symtab /opt/server/bin/mongod"), "0\n");
    assert!(inside(&first, "stat -Lc %s /opt/server/lib/libstdc++.so.6").trim().parse::<u32>().unwrap() < 5 << 20);
    assert_eq!(inside(&first, "realpath /opt/server/lib/libcrypto.so.3"), "/opt/shell/lib/libcrypto.so.3\n");
    assert_eq!(folder.ok(&format!("docker inspect -f '{{{{.Os}}}}/{{{{.Architecture}}}}' {first}")), "linux/amd64\n");
}

#[test]
fn own_binaries_bring_their_libraries_or_the_missing_ones_are_named() {
    let folder = Folder::new();
    folder.write("answer.c", "int answer(void) { return 42; }");
    folder
        .write("main.c", "#include <stdio.h>\nint answer(void); int main(void) { printf(\"mine %d\\n\", answer()); }");
    folder.ok("mkdir -p dist/bin dist/lib; cc -shared -fPIC answer.c -o libanswer.so; cc main.c -L. -lanswer -o dist/bin/mongod");

    folder.run("topo build sharded_cluster --mongo-bin dist").exits(2).says("there is no `mongos` in dist");
    folder
        .run("topo build replica_set --mongo-bin dist")
        .exits(2)
        .says("mongod needs what the image lacks: libanswer.so");
    for supply in ["--libvoidstar libanswer.so", ""] {
        if supply.is_empty() {
            folder.ok("mv libanswer.so dist/lib; cc main.c -Ldist/lib -lanswer -o dist/bin/mongod");
        } else {
            folder.ok("cp libanswer.so libvoidstar.so; cc main.c -L. -lvoidstar -o dist/bin/mongod");
        }
        let image =
            reference(&folder.json(&format!("topo build replica_set --mongo-bin dist/bin {supply}")), "mongo-binaries");
        assert_eq!(folder.ok(&format!("docker run --rm --network none {image} mongod")), "mine 42\n");
    }
    folder
        .write("dist/bin/mongod", "a Mach-O file")
        .run("topo build replica_set --mongo-bin dist")
        .exits(2)
        .says("not a linux/amd64 program");
}

#[test]
fn a_recipe_is_locked_without_urls_and_the_lock_is_enforced() {
    let folder = Folder::with_own_cache();
    folder.write("t.yml", "services: {a: {image: mine, command: [y]}}").write("base_images/mine/dist/hello", "hello");
    folder.write("base_images/mine/image.yml", "conda: [bash]\nfiles: {/opt/app: ./dist}\nenv: {GREETING: 1.10}\n");
    let image = reference(&folder.json("topo build t.yml"), "mine");
    assert_eq!(
        folder.ok(&format!("docker run --rm --network none {image} /bin/sh -c 'echo $(</opt/app/hello) $GREETING'")),
        "hello 1.10\n"
    );

    let lock = folder.read("base_images/mine/image.lock");
    assert!(lock.contains("bash: ") && !lock.contains("://"));
    folder.ok(&format!(r#"sed -i -E '/ bash: /s/[0-9a-f]{{64}}/{}/' base_images/mine/image.lock"#, "0".repeat(64)));
    folder.run("topo build t.yml").exits(4).says("but the lock says");
    folder.write("base_images/mine/image.lock", "version: 2\n").run("topo build t.yml").exits(2).says("upgrade topo");
}

#[test]
fn a_bad_recipe_names_the_place() {
    let folder = Folder::new();
    folder.write("t.yml", "services: {a: {image: mine, command: [y]}}");
    let cases = [
        (
            "conda:\n  a:\n    pakages: [x]\n",
            "image.yml:3: conda.a.pakages: unknown key `pakages`\n  help: did you mean `packages`?",
        ),
        ("conda: [--file=x]\n", "is not a conda-forge package"),
        ("conda: ['other::x']\n", "is not a conda-forge package"),
        ("conda: [bash=0.0.0]\n", "does not exist"),
        ("files:\n  /../a: b\n", "image.yml:2: files./../a: a path in the image must be absolute and stay inside it"),
        ("files:\n  /a: absent\n", "image.yml:2: files./a: cannot read base_images/mine/absent"),
        ("files: {/ls: /bin/ls}\n", "/ls needs what the image lacks: /lib64/ld-linux-x86-64.so.2, libc.so.6"),
    ];
    for (recipe, message) in cases {
        folder.write("base_images/mine/image.yml", recipe).run("topo build t.yml --no-load").exits(2).says(message);
    }
}
